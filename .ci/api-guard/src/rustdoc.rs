//! Stands in for rustdoc under `cargo doc`, and writes a crate's JSON once for each set of its features.
//!
//! Asking cargo for each set would check the dependencies anew each time. And `RUSTC_BOOTSTRAP`, which
//! JSON output needs, makes cargo rebuild them unless only rustdoc sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const JOB_VARIABLE: &str = "API_GUARD_JOB";

/// One way to compile a crate.
#[derive(Serialize, Deserialize)]
pub(crate) struct Build {
    pub(crate) features: BTreeSet<String>,
    /// Where its JSON goes.
    pub(crate) folder: PathBuf,
}

/// The builds to document, by package.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Job(pub(crate) BTreeMap<String, Vec<Build>>);

impl Job {
    /// Makes this `cargo doc` command call this program for the job.
    pub(crate) fn hand_to(&self, cargo_doc: &mut Command) -> Result<()> {
        cargo_doc.env("RUSTDOC", env::current_exe()?).env(JOB_VARIABLE, serde_json::to_string(self)?);
        Ok(())
    }

    pub(crate) fn from_env() -> Result<Option<Self>> {
        let Ok(job) = env::var(JOB_VARIABLE) else { return Ok(None) };
        Ok(Some(serde_json::from_str(&job)?))
    }

    pub(crate) fn run(&self) -> Result<()> {
        let arguments: Vec<_> = env::args().skip(1).collect();
        if !arguments.iter().any(|argument| argument == "--crate-name") {
            // cargo asks for the version.
            ensure!(Command::new("rustdoc").args(arguments).status()?.success(), "rustdoc failed");
            return Ok(());
        }
        let shared_arguments = without_features_and_output(arguments);
        for build in self.0.get(&env::var("CARGO_PKG_NAME")?).into_iter().flatten() {
            let mut rustdoc = Command::new("rustdoc");
            rustdoc.env("RUSTC_BOOTSTRAP", "1").args(&shared_arguments);
            rustdoc.args(["-Zunstable-options", "--output-format=json", "--cap-lints=allow"]);
            rustdoc.arg("-o").arg(&build.folder);
            rustdoc.args(build.features.iter().map(|feature| format!("--cfg=feature=\"{feature}\"")));
            ensure!(rustdoc.status()?.success(), "rustdoc failed with the features {:?}", build.features);
        }
        Ok(())
    }
}

fn without_features_and_output(arguments: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    let mut arguments = arguments.into_iter().peekable();
    while let Some(argument) = arguments.next() {
        let sets_feature =
            argument == "--cfg" && arguments.peek().is_some_and(|cfg| cfg.starts_with("feature="));
        if sets_feature || argument == "-o" {
            arguments.next();
        } else {
            kept.push(argument);
        }
    }
    kept
}
