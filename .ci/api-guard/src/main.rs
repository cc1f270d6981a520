//! Fails if the working tree breaks the public API of a commit in `.ci/releases`.
//!
//! A release's API is read from Git on each run, so there is no listing that a change could rewrite.

mod api;
mod rustdoc;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use workspace::Workspace;

fn main() -> Result<ExitCode> {
    if let Some(job) = rustdoc::Job::from_env()? {
        job.run()?;
        return Ok(ExitCode::SUCCESS);
    }
    let workspace = Workspace::current()?;
    let current = workspace.apis()?;
    let mut verdict = ExitCode::SUCCESS;
    for commit in workspace.releases()? {
        let released = workspace.checkout(&commit)?.apis()?;
        let breaks = api::breaks(&released, &current);
        println!("{} breaking changes against {commit}", breaks.len());
        for (change, builds) in breaks {
            println!("  {change}\n    in {}", builds.join(", "));
            verdict = ExitCode::FAILURE;
        }
    }
    Ok(verdict)
}
