//! What a plan does with the objects that a manifest and the store do not share.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mode {
    Create,
    #[default]
    Replace,
    CreateOrReplace,
}

/// How to plan a manifest.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    pub(super) mode: Mode,
    pub(super) prunes: bool,
}

impl PlanOptions {
    /// Replaces stored objects, as `kops replace -f` does. One that is missing is `NotFound`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also creates the objects that are missing.
    #[must_use]
    pub fn creating_missing(mut self) -> Self {
        self.mode = Mode::CreateOrReplace;
        self
    }

    /// Also deletes the groups that the manifest lacks, in each cluster of which it has the Cluster or a group.
    ///
    /// A group that etcd names is never deleted, nor the last of the control plane. Only the store is
    /// changed: the group's cloud instances keep running.
    #[must_use]
    pub fn pruning(mut self) -> Self {
        self.prunes = true;
        self
    }
}
