//! A small command line for a kOps state store.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::{Parser, Subcommand, ValueEnum};
use kkp_state::model::to_yaml;
use kkp_state::{
    Clientset, CopyOptions, DeleteOptions, Error, InstanceGroup, Manifest, Selector, VfsContext,
};
use kube::ResourceExt;
use serde_json::{Value, json};

/// Reads and edits a kOps state store: a folder, a bucket, or k8s:// for the cluster that KUBECONFIG names.
#[derive(Parser)]
struct Args {
    /// The store. Without it, `KOPS_STATE_STORE`
    #[arg(long, global = true, value_name = "URL")]
    state: Option<String>,
    /// Let the cloud's instance metadata service be asked for credentials
    #[arg(long, global = true)]
    instance_metadata: bool,
    /// Go on with a store that cannot do conditional writes
    #[arg(long, global = true)]
    unconditional_writes: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Lists the clusters, each with its cloud and Kubernetes version
    List,
    /// Prints a cluster and its instance groups
    Get {
        name: String,
        #[arg(short, long, default_value = "yaml")]
        output: Format,
    },
    /// Creates the objects of a manifest, if all of them are valid and new
    Create {
        #[arg(short, long)]
        filename: PathBuf,
    },
    /// Overwrites stored objects with those of a manifest
    Replace {
        #[arg(short, long)]
        filename: PathBuf,
        /// Also create those that are missing, as after an interrupted create
        #[arg(long)]
        force: bool,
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
enum Format {
    Yaml,
    Json,
}

fn main() -> ExitCode {
    let args = Args::parse();
    kkp_examples::run(async move {
        let mut context = VfsContext::from_env();
        if args.instance_metadata {
            context = context.allow_instance_metadata();
        }
        if args.unconditional_writes {
            context = context.allow_unconditional_writes();
        }
        let store = match &args.state {
            Some(url) => Clientset::open(url, &context).await?,
            None => Clientset::open_default(&context).await?,
        };
        execute(args.command, &store, &context, &mut std::io::stdout()).await
    })
}

async fn execute(
    command: Command,
    store: &Clientset,
    context: &VfsContext,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    match command {
        Command::List => {
            let listing = store.list_clusters(&Selector::default()).await?;
            for cluster in listing.items {
                writeln!(
                    out,
                    "{}\t{}\t{}",
                    cluster.name_any(),
                    cluster.spec.cloud_provider,
                    cluster.spec.kubernetes_version
                )?;
            }
            listing
                .broken
                .iter()
                .for_each(|broken| eprintln!("warning: skipped {}: {:#}", broken.name, broken.error));
        }
        Command::Get { name, output } => {
            let (cluster, groups) = (
                store.get_cluster(&name).await?,
                store.instance_groups(&name)?.list(&Selector::default()).await?,
            );
            let objects: Vec<_> = [json!(cluster)]
                .into_iter()
                .chain(groups.items.iter().map(|group| json!(group)))
                .map(as_manifest)
                .collect();
            match output {
                Format::Yaml => {
                    write!(
                        out,
                        "{}",
                        objects.iter().map(to_yaml).collect::<Result<Vec<_>, _>>()?.join("\n---\n\n")
                    )?;
                }
                Format::Json => writeln!(out, "{:#}", Value::from(objects))?,
            }
            let faults: Vec<_> = groups.broken.iter().map(|broken| format!("{:#}", broken.error)).collect();
            ensure!(faults.is_empty(), "groups are missing above: {}", faults.join("; "));
        }
        Command::Create { filename } => {
            write!(out, "{}", store.create_manifest(&Manifest::from_file(filename, context)?).await?)?;
        }
        Command::Replace { filename, force: true } => {
            write!(out, "{}", store.apply_manifest(&Manifest::from_file(filename, context)?).await?)?;
        }
        Command::Replace { filename, force: false } => {
            write!(out, "{}", store.replace_manifest(&Manifest::from_file(filename, context)?).await?)?;
        }
        Command::Delete { name, yes, keep_backups } => {
            let options =
                if keep_backups { DeleteOptions::new().keeping_backups() } else { DeleteOptions::new() };
            let plan = store.plan_delete(&name, &options).await?;
            write!(out, "{plan}")?;
            plan.check()?;
            if plan.removals().is_empty() {
                writeln!(out, "there is no cluster {name}: nothing to delete")?;
            } else if yes {
                store.delete_cluster(&plan).await?;
                writeln!(out, "deleted {name}")?;
            } else {
                writeln!(out, "nothing was deleted: add --yes")?;
            }
        }
        Command::Copy { name, to, config_base } => {
            let options = config_base.into_iter().fold(CopyOptions::new(), CopyOptions::with_config_base);
            write!(
                out,
                "{}",
                store.copy_cluster(&name, &Clientset::open(&to, context).await?, &options).await?
            )?;
        }
        Command::Scale { name, group, by } => {
            let grow = |group: &mut InstanceGroup| {
                let size = group
                    .spec
                    .max_size
                    .or(group.spec.min_size)
                    .unwrap_or(0)
                    .checked_add(by)
                    .filter(|size| *size >= 0);
                group.spec.max_size =
                    Some(size.ok_or_else(|| Error::invalid("maxSize would be negative or too large"))?);
                Ok(())
            };
            let scaled = store.instance_groups(&name)?.modify(&group, grow).await?;
            writeln!(out, "{group}: maxSize is {}", scaled.spec.max_size.unwrap_or(0))?;
        }
    }
    Ok(())
}

/// Without what belongs to the store, so that the output can be given to `replace` or to kOps.
fn as_manifest(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| {
            !["resourceVersion", "uid", "namespace", "managedFields"].contains(&key.as_str())
        });
    }
    object
}
