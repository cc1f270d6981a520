//! What the example programs share: logging, and one clear message on failure.

use std::io::IsTerminal;
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

/// Runs a program with logs on standard error, at the level in `RUST_LOG` (default `info`).
pub fn run(program: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    run_logging("info,object_store=warn", program)
}

/// Like [`run`], with another default for `RUST_LOG`.
pub fn run_logging(default: &str, program: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    // kube logs replies that can quote credentials, so it stays off unless `RUST_LOG` names it.
    let asked = std::env::var("RUST_LOG").ok().filter(|asked| !asked.trim().is_empty());
    let filter = EnvFilter::new(format!("kube_client=off,{}", asked.as_deref().map_or(default, str::trim)));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    logs.with_ansi(std::io::stderr().is_terminal()).init();
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(Box::pin(program));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// The result of a step, or an error that says what the step waits for.
pub fn done<T>(progress: kkp_core::Progress<T>) -> anyhow::Result<T> {
    match progress {
        kkp_core::Progress::Done(value) => Ok(value),
        kkp_core::Progress::Waiting { on, .. } => anyhow::bail!("waiting for {on}; run this again then"),
    }
}

/// A future that resolves on SIGTERM or Ctrl-C. The handlers are in place once this returns.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("shutting down");
    })
}

/// Makes doctests of the snippets in the README and the manual.
#[cfg(doctest)]
mod snippets {
    macro_rules! pages {
        ($($name:ident $path:literal)*) => {$(#[doc = include_str!($path)] mod $name {})*};
    }
    pages! {
        readme "../README.md"
        admission "../docs/admission.md"
        architecture "../docs/architecture.md"
        beside_go "../docs/beside-go.md"
        connections "../docs/connections.md"
        controllers "../docs/controllers.md"
        contributing "../docs/contributing.md"
        credentials "../docs/credentials.md"
        examples "../docs/examples.md"
        kops "../docs/kops.md"
        kubevirt "../docs/kubevirt.md"
        machines "../docs/machines.md"
        performance "../docs/performance.md"
        security "../docs/security.md"
        state_stores "../docs/state-stores.md"
        testing "../docs/testing.md"
    }
}
