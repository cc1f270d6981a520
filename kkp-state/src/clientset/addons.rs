//! A cluster's further Kubernetes objects.

use std::fmt;

use kkp_core::__private::api::retry_on_conflict;
use kkp_core::__private::error::Violations;
use kkp_core::__private::syntax::yaml;
use kkp_core::Result;
use kube::ResourceExt;
use serde_json::Value;

use super::paths::{DurabilityGuard, no_config_base};
use super::store::Clientset;
use crate::backend::storage::WRITE_RETRIES;
use crate::model::{Cluster, to_yaml_documents};
use crate::vfs::{Condition, VfsPath};

/// The further Kubernetes objects of one cluster, kept as one list in `clusteraddons/default`.
///
/// kOps' REST clientset cannot hold any. On that back end they are kept below the config base.
#[derive(Clone)]
pub struct Addons {
    cluster: String,
    file: VfsPath,
    durability: DurabilityGuard,
}

impl fmt::Debug for Addons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Addons({})", self.cluster)
    }
}

impl Clientset {
    /// The addons of a cluster. On the REST back end it needs a `configBase`. This makes no request.
    pub fn addons(&self, cluster: &Cluster) -> Result<Addons> {
        let folder = match self.folder(&cluster.name_any())? {
            Some(folder) => folder,
            None => self.config_base(cluster)?.ok_or_else(|| no_config_base(cluster))?,
        };
        Ok(Addons {
            cluster: cluster.name_any(),
            file: folder.join("clusteraddons/default")?,
            durability: self.durability(&folder),
        })
    }
}

/// The list as it was read.
pub(super) struct StoredAddons {
    pub(super) objects: Vec<Value>,
    /// Makes a write fail if the file has changed since.
    pub(super) condition: Condition,
}

pub(super) fn check_objects(objects: &[Value]) -> Result<()> {
    let mut found = Violations::default();
    for (index, object) in objects.iter().enumerate() {
        for key in ["apiVersion", "kind"] {
            found.require(
                format!("[{index}].{key}"),
                object[key].as_str().is_some_and(|text| !text.is_empty()),
            );
        }
        if object["kind"] == "KubeSchedulerConfiguration"
            && !object["clientConnection"]["kubeconfig"].is_null()
        {
            found.forbidden(format!("[{index}].clientConnection.kubeconfig"), "is set by kOps itself");
        }
    }
    found.finish("the list of addons")
}

impl Addons {
    pub(super) async fn read(&self) -> Result<StoredAddons> {
        let Some(file) = self.file.read().await? else {
            return Ok(StoredAddons { objects: Vec::new(), condition: Condition::Absent });
        };
        let documents = yaml::read(&file.content, self.file.settings.limits)
            .map_err(|error| error.with_context(format_args!("cannot read {}", self.file)))?;
        let objects = documents.into_iter().map(|document| document.value).filter(|object| !object.is_null());
        Ok(StoredAddons { objects: objects.collect(), condition: Condition::Unchanged(file.version) })
    }

    pub(super) fn check(&self, objects: &[Value]) -> Result<()> {
        self.durability.check()?;
        check_objects(objects)
    }

    /// The objects, in order.
    pub async fn list(&self) -> Result<Vec<Value>> {
        Ok(self.read().await?.objects)
    }

    /// Overwrites the whole list.
    pub async fn replace(&self, objects: &[Value]) -> Result<()> {
        self.write(objects, Condition::Always).await
    }

    pub(super) async fn write(&self, objects: &[Value], condition: Condition) -> Result<()> {
        self.check(objects)?;
        self.file.write(to_yaml_documents(objects).as_bytes(), condition).await.map(drop)
    }

    /// Reads, changes and writes the list, and starts again if another writer came in between.
    pub async fn modify(
        &self,
        mut change: impl FnMut(&mut Vec<Value>) -> Result<()> + Send,
    ) -> Result<Vec<Value>> {
        retry_on_conflict!(WRITE_RETRIES, async {
            let StoredAddons { objects: before, condition } = self.read().await?;
            let mut objects = before.clone();
            change(&mut objects)?;
            if objects == before {
                return Ok(objects);
            }
            self.write(&objects, condition).await?;
            Ok(objects)
        })
    }
}
