//! A Cargo workspace, as it is now or as a commit has it, and the APIs of its published crates.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use crate::api::{Api, Apis};
use crate::rustdoc::{Build, Job};

/// The dependencies whose features users can observe, because they are in our signatures.
const PUBLIC_DEPENDENCIES: [&str; 4] = ["kkp-", "kube/", "k8s-openapi/", "object_store/"];

pub(crate) struct Workspace {
    metadata: Metadata,
    /// The folder of a released commit. The working tree has none.
    checkout: Option<TempDir>,
}

#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    target_directory: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    /// Absent for a crate that may be published.
    publish: Option<Vec<String>>,
    features: BTreeMap<String, Vec<String>>,
}

impl Package {
    /// No feature, and each public one alone.
    fn feature_choices(&self) -> impl Iterator<Item = &str> {
        let public = self.features.keys().filter(|name| !name.starts_with("__"));
        public.map(String::as_str).chain([""])
    }

    /// A feature with all that it turns on, in this crate and in its dependencies.
    fn enabled_by(&self, feature: &str) -> BTreeSet<String> {
        let implied = self.features.get(feature).into_iter().flatten();
        implied.flat_map(|implied| self.enabled_by(implied)).chain([feature.to_owned()]).collect()
    }
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{} failed", command.get_program().display());
    Ok(output.stdout)
}

fn metadata(folder: &std::path::Path) -> Result<Metadata> {
    let mut cargo = Command::new("cargo");
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(folder);
    Ok(serde_json::from_slice(&output_of(&mut cargo)?)?)
}

impl Workspace {
    pub(crate) fn current() -> Result<Self> {
        Ok(Self { metadata: metadata(".".as_ref())?, checkout: None })
    }

    pub(crate) fn releases(&self) -> Result<Vec<String>> {
        let list = fs::read_to_string(self.metadata.workspace_root.join(".ci/releases"))?;
        let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let commits: Vec<_> = lines.map(String::from).collect();
        ensure!(!commits.is_empty(), ".ci/releases names no commit");
        Ok(commits)
    }

    /// The workspace at a commit. It shares the build folder, so that dependencies are checked once.
    pub(crate) fn checkout(&self, commit: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        let archive = folder.path().join("release.tar");
        let mut git = Command::new("git");
        git.current_dir(&self.metadata.workspace_root)
            .arg("archive")
            .arg("--output")
            .arg(&archive)
            .arg(commit);
        output_of(&mut git).with_context(|| format!("cannot read {commit}: fetch the whole history"))?;
        // With the commit's own times, cargo could take another release's build for this one's.
        output_of(
            Command::new("tar").current_dir(&folder).args(["--extract", "--touch", "--file"]).arg(&archive),
        )?;
        let target_directory = self.metadata.target_directory.clone();
        Ok(Self {
            metadata: Metadata { target_directory, ..metadata(folder.path())? },
            checkout: Some(folder),
        })
    }

    pub(crate) fn apis(&self) -> Result<Apis> {
        let output = TempDir::new()?;
        let folder =
            |package: &Package, feature: &str| output.path().join(format!("{}[{feature}]", package.name));
        let published = || self.metadata.packages.iter().filter(|package| package.publish.is_none());

        let mut job = Job::default();
        for package in published() {
            for feature in package.feature_choices() {
                let mut features = package.enabled_by(feature);
                features.retain(|name| package.features.contains_key(name));
                let build = Build { features, folder: folder(package, feature) };
                job.0.entry(package.name.clone()).or_default().push(build);
            }
        }
        self.document(&job)?;

        let mut apis = Apis::new();
        for package in published() {
            for feature in package.feature_choices() {
                let file = format!("{}.json", package.name.replace('-', "_"));
                let mut api = Api::read(&folder(package, feature).join(file))?;
                let mut forwarded = package.enabled_by(feature);
                forwarded.retain(|name| PUBLIC_DEPENDENCIES.iter().any(|prefix| name.starts_with(prefix)));
                api.offers.extend(forwarded.iter().map(|name| format!("turns on {name}")));
                apis.insert(format!("{}[{feature}]", package.name), api);
            }
        }
        ensure!(!apis.is_empty(), "the workspace has no crate that may be published");
        Ok(apis)
    }

    fn document(&self, job: &Job) -> Result<()> {
        // cargo skips a crate whose pages it finds.
        let pages = self.metadata.target_directory.join("doc");
        if pages.exists() {
            fs::remove_dir_all(pages)?;
        }
        let mut cargo = Command::new("cargo");
        cargo.args(["doc", "--quiet", "--no-deps", "--all-features", "--workspace", "--lib"]);
        cargo
            .current_dir(&self.metadata.workspace_root)
            .env("CARGO_TARGET_DIR", &self.metadata.target_directory);
        if self.checkout.is_some() {
            // cargo keeps what is built through a wrapper apart from the working tree's own crates.
            cargo.env("RUSTC_WORKSPACE_WRAPPER", "env");
        }
        job.hand_to(&mut cargo)?;
        output_of(&mut cargo).map(drop)
    }
}
