//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand, ValueEnum};

/// Reads and edits a kOps state store: a folder, a bucket, or k8s:// for the cluster that KUBECONFIG names.
#[derive(Parser)]
pub(crate) struct Args {
    /// The store. Without it, `KOPS_STATE_STORE`
    #[arg(long, global = true, value_name = "URL")]
    pub(crate) state: Option<String>,
    /// Let the cloud's instance metadata service be asked for credentials
    #[arg(long, global = true)]
    pub(crate) instance_metadata: bool,
    /// Go on with a store that cannot do conditional writes
    #[arg(long, global = true)]
    pub(crate) unconditional_writes: bool,
    /// Make warnings errors
    #[arg(long, global = true)]
    pub(crate) strict: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Lists the clusters, each with its cloud and Kubernetes version
    List,
    /// Prints a cluster and its instance groups
    Get {
        name: String,
        #[arg(short, long, default_value = "yaml")]
        output: Format,
    },
    /// Checks a manifest, without a store
    Validate {
        #[arg(short, long)]
        filename: PathBuf,
    },
    /// Creates the objects of a manifest, if all of them are valid and new
    Create {
        #[arg(short, long)]
        filename: PathBuf,
    },
    /// Overwrites stored objects with those of a manifest
    Replace(Replace),
    /// Sets or unsets fields, as in spec.kubelet.maxPods=90
    #[command(override_usage = "state set [OPTIONS] <NAME|--all> [PATH=VALUE]...")]
    Set(Set),
    /// Prints an administrator's kubeconfig
    Kubeconfig {
        name: String,
        /// How long its certificate lasts
        #[arg(long, default_value = "18h", value_parser = humantime::parse_duration)]
        ttl: Duration,
        /// The API server's address, if only the cloud knows it
        #[arg(long, value_name = "URL")]
        server: Option<String>,
    },
    /// Lists the certificates of a cluster, or of all, the first to expire first
    Certificates {
        name: Option<String>,
        /// Only trusted ones that expire within this time, such as 90d
        #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
        expiring_within: Option<Duration>,
    },
    /// Shows what deleting a cluster's state would remove
    Delete {
        name: String,
        /// Remove it
        #[arg(long)]
        yes: bool,
        /// Spare etcd's backups
        #[arg(long)]
        keep_backups: bool,
    },
    /// Copies a cluster to another store
    Copy {
        name: String,
        #[arg(long, value_name = "URL")]
        to: String,
        /// The copy's configBase. On k8s://, addons are carried only with one
        #[arg(long, value_name = "URL")]
        config_base: Option<String>,
    },
    /// Adds to an instance group's maxSize, safely beside other writers
    Scale {
        name: String,
        group: String,
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        by: i32,
    },
}

#[derive(Clone, ValueEnum)]
pub(crate) enum Format {
    Yaml,
    Json,
}

#[derive(clap::Args)]
pub(crate) struct Replace {
    #[arg(short, long)]
    pub(crate) filename: PathBuf,
    /// Also create those that are missing, as after an interrupted create
    #[arg(long)]
    pub(crate) force: bool,
    /// Also delete the groups that the manifest lacks, but not their cloud instances
    #[arg(long)]
    pub(crate) prune: bool,
    /// Only print the fields that would change
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(clap::Args)]
pub(crate) struct Set {
    /// The cluster's name, unless --all is given, and then the fields to set
    #[arg(value_name = "NAME PATH=VALUE")]
    pub(crate) words: Vec<String>,
    /// Every cluster of the store
    #[arg(long)]
    pub(crate) all: bool,
    /// Edit this instance group, and not the cluster
    #[arg(long)]
    pub(crate) group: Option<String>,
    /// A field to remove
    #[arg(long, value_name = "PATH")]
    pub(crate) unset: Vec<String>,
    /// Only print the fields that would change
    #[arg(long)]
    pub(crate) dry_run: bool,
}
