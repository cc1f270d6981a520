//! The operator's command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

/// Runs the credentials, cloud and machine controllers in the cluster that KUBECONFIG names.
#[derive(Clone, Parser)]
pub(crate) struct Args {
    /// The controllers to run
    #[arg(long, value_delimiter = ',', default_value = "credentials,cloud,machine")]
    controllers: Vec<Controller>,
    /// The namespace of the Seed, credential Secrets and the Lease
    #[arg(long, default_value = "kubermatic")]
    pub(crate) namespace: String,
    /// The Seed's name
    #[arg(long, default_value = "seed")]
    pub(crate) seed: String,
    /// Take only Clusters with this worker-name label
    #[arg(long, default_value = "")]
    pub(crate) worker_name: String,
    /// How many objects each controller reconciles at once
    #[arg(long, default_value = "16")]
    pub(crate) workers: NonZeroUsize,
    /// Work only while holding the Lease kkp-operator, or kkp-operator-WORKER_NAME
    #[arg(long)]
    pub(crate) leader_election: bool,
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:8085 or :8085
    #[arg(long, value_name = "ADDR")]
    pub(crate) metrics_addr: Option<String>,
    /// Serve /mutate-cluster and /validate-cluster here over TLS, such as :9443
    #[arg(long, value_name = "ADDR", requires = "webhook_certs")]
    pub(crate) webhook_addr: Option<String>,
    /// The folder with the webhook's tls.crt and tls.key. A renewal is picked up
    #[arg(long, value_name = "DIR", requires = "webhook_addr")]
    pub(crate) webhook_certs: Option<PathBuf>,
    /// Rotate KubeVirt CSI tokens at this age
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    pub(crate) csi_token_max_age: Option<Duration>,
    /// Keep a rotated CSI token valid for at least this long
    #[arg(long, value_name = "D", default_value = "5m", value_parser = humantime::parse_duration)]
    pub(crate) csi_token_overlap: Duration,
    /// Take only Machines with this machine.k8s.io/controller label. Never share it with a Go controller
    #[arg(long, default_value = "kkp")]
    pub(crate) machine_controller_name: String,
    /// Link, drain and delete Nodes. Without --user-data, take it from operating-system-manager's Secret
    #[arg(long)]
    manage_nodes: bool,
    /// Serve the Machines in each Cluster's own user cluster. Implies --manage-nodes
    #[arg(long)]
    pub(crate) user_clusters: bool,
    /// The infra namespace of KubeVirt Machines, without --user-clusters
    #[arg(long, value_name = "NS", conflicts_with = "user_clusters")]
    pub(crate) kubevirt_namespace: Option<String>,
    /// The Anexia Engine to use instead of the live one
    #[arg(long, value_name = "URL")]
    pub(crate) anexia_url: Option<url::Url>,
    /// The user data of new VMs, sent byte for byte
    #[arg(long, value_name = "FILE")]
    pub(crate) user_data: Option<PathBuf>,
    /// How often to look at a VM that is being built or deleted
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    pub(crate) poll_interval: Duration,
    /// How long to search for a VM after an unclear provision call
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    pub(crate) adoption_grace: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Controller {
    Credentials,
    Cloud,
    Machine,
}

impl Args {
    pub(crate) fn runs(&self, controller: Controller) -> bool {
        self.controllers.contains(&controller)
    }

    pub(crate) fn manages_nodes(&self) -> bool {
        self.manage_nodes || self.user_clusters
    }

    /// Each shard elects its own leader.
    pub(crate) fn lease(&self) -> String {
        format!("kkp-operator-{}", self.worker_name.to_lowercase().replace('_', "-"))
            .trim_end_matches('-')
            .into()
    }
}
