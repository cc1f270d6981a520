//! The list of what a deletion removes and keeps, and of what blocks it.

use std::collections::BTreeSet;
use std::fmt;

use kkp_core::{Error, Result};

use crate::vfs::VfsPath;

/// What to spare when a cluster's state is deleted.
#[derive(Clone, Debug, Default)]
pub struct DeleteOptions {
    pub(super) keeps_backups: bool,
}

impl DeleteOptions {
    /// Nothing: etcd's backups go too, as with kOps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps everything under `backups/`.
    #[must_use]
    pub fn keeping_backups(mut self) -> Self {
        self.keeps_backups = true;
        self
    }
}

/// What deleting a cluster's state would remove, and what stands in the way. It displays as a list.
#[derive(Clone, Debug)]
#[must_use = "nothing is deleted until the plan is given to `Clientset::delete_cluster`"]
pub struct DeletePlan {
    pub(super) cluster: String,
    pub(super) version: Option<String>,
    pub(super) options: DeleteOptions,
    pub(super) targets: Vec<Target>,
    pub(super) kept: Vec<String>,
    pub(super) blockers: Vec<String>,
}

/// One thing to remove.
#[derive(Clone, Debug)]
pub(super) enum Target {
    File(VfsPath),
    Backup(VfsPath),
    /// A `config`. It goes after all else, so that an interrupted deletion can be repeated.
    Last(VfsPath),
    Object(Kind, String),
}

/// The kind of an object on the REST back end. Plans print the names of these variants.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Keyset,
    InstanceGroup,
    SshCredential,
    Cluster,
    Namespace,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(file) | Self::Backup(file) | Self::Last(file) => file.fmt(f),
            Self::Object(kind, name) => write!(f, "{kind:?} {name}"),
        }
    }
}

impl Target {
    /// Whether it must outlast all others, since a repeated deletion starts from it.
    pub(super) fn goes_last(&self) -> bool {
        matches!(self, Self::Last(_) | Self::Object(Kind::Cluster | Kind::Namespace, _))
    }
}

impl DeletePlan {
    /// The file at a listed key. One that cannot be addressed, as with `//` or a tab in it, is noted as kept.
    pub(super) fn addressable(&mut self, folder: &VfsPath, relative: &str) -> Option<VfsPath> {
        let file = folder.join(relative).ok();
        if file.is_none() {
            self.kept.push(format!("{folder}/{}", relative.escape_debug()));
        }
        file
    }

    pub(super) fn removals_but_backups(&self) -> BTreeSet<String> {
        self.targets
            .iter()
            .filter(|target| !matches!(target, Target::Backup(_)))
            .map(Target::to_string)
            .collect()
    }

    pub(super) fn removes_file(&self, file: &VfsPath) -> bool {
        self.targets.iter().any(|target| matches!(target, Target::File(planned) if planned.is_same(file)))
    }

    /// Whether this plan is for another version of the cluster than `agreed`, or removes more, backups apart.
    pub(super) fn goes_beyond(&self, agreed: &Self) -> bool {
        let removals = agreed.removals_but_backups();
        let is_new =
            |target: &Target| !matches!(target, Target::Backup(_)) && !removals.contains(&target.to_string());
        let is_changed = self.version.is_some() && self.version != agreed.version;
        is_changed || self.targets.iter().any(is_new)
    }

    /// The URLs of the files and the names of the objects that would go. An absent cluster has none.
    pub fn removals(&self) -> Vec<String> {
        self.targets.iter().map(Target::to_string).collect()
    }

    /// The URLs of the files in the cluster's places that would stay, also because their keys cannot be addressed.
    pub fn kept(&self) -> &[String] {
        &self.kept
    }

    /// Why the plan cannot be applied, such as a file that is not kOps'.
    pub fn blockers(&self) -> &[String] {
        &self.blockers
    }

    /// An error that names the blockers, if there are any.
    pub fn check(&self) -> Result<()> {
        if self.blockers.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "refusing to delete cluster {}: {}",
            self.cluster,
            self.blockers.join("; ")
        )))
    }
}

impl fmt::Display for DeletePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.targets.iter().try_for_each(|target| writeln!(f, "delete  {target}"))?;
        self.kept.iter().try_for_each(|file| writeln!(f, "keep    {file}"))?;
        self.blockers.iter().try_for_each(|cause| writeln!(f, "blocked {cause}"))
    }
}
