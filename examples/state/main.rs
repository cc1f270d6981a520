//! A small command line for a kOps state store.

mod args;
mod change;
mod show;

use std::io::{Write, stdout};
use std::process::ExitCode;

use clap::Parser;
use kkp_state::secrecy::ExposeSecret;
use kkp_state::{Clientset, CopyOptions, KubeconfigOptions, Manifest, VfsContext};

use crate::args::{Args, Command};

fn main() -> ExitCode {
    let args = Args::parse();
    kkp_examples::run(Box::pin(execute(args)))
}

async fn open(url: Option<&str>, context: &VfsContext, strict: bool) -> anyhow::Result<Clientset> {
    let store = match url {
        Some(url) => Clientset::open(url, context).await?,
        None => Clientset::open_default(context).await?,
    };
    let store = store.with_warning_handler(change::warn);
    Ok(if strict { store.with_strict_validation() } else { store })
}

async fn execute(args: Args) -> anyhow::Result<()> {
    let mut context = VfsContext::from_env();
    if args.instance_metadata {
        context = context.allow_instance_metadata();
    }
    if args.unconditional_writes {
        context = context.allow_unconditional_writes();
    }
    let store = open(args.state.as_deref(), &context, args.strict);

    match args.command {
        Command::List => show::list(&store.await?).await,
        Command::Get { name, output } => show::get(&store.await?, &name, &output).await,
        Command::Certificates { name, expiring_within } => {
            show::certificates(&store.await?, name, expiring_within).await
        }
        Command::Kubeconfig { name, ttl, server } => {
            let options = server
                .into_iter()
                .fold(KubeconfigOptions::new().with_ttl(ttl), KubeconfigOptions::with_server);
            let kubeconfig = store.await?.admin_kubeconfig(&name, &options).await?;
            Ok(write!(stdout(), "{}", kubeconfig.expose_secret())?)
        }
        Command::Validate { filename } => {
            change::validate(&Manifest::from_file(filename, &context)?, args.strict)
        }
        Command::Create { filename } => {
            let report = store.await?.create_manifest(&Manifest::from_file(filename, &context)?).await?;
            Ok(write!(stdout(), "{report}")?)
        }
        Command::Replace(replace) => {
            change::replace(&store.await?, &Manifest::from_file(&replace.filename, &context)?, &replace).await
        }
        Command::Set(set) => change::set(&store.await?, &set).await,
        Command::Scale { name, group, by } => change::scale(&store.await?, &name, &group, by).await,
        Command::Delete { name, yes, keep_backups } => {
            change::delete(&store.await?, &name, yes, keep_backups).await
        }
        Command::Copy { name, to, config_base } => {
            let options = config_base.into_iter().fold(CopyOptions::new(), CopyOptions::with_config_base);
            let to = open(Some(&to), &context, args.strict).await?;
            let report = store.await?.copy_cluster(&name, &to, &options).await?;
            Ok(write!(stdout(), "{report}")?)
        }
    }
}
