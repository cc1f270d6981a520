//! Where in the infra cluster a Cluster lives: where it was built, whatever the settings ask for since.
//!
//! The record is an annotation, which a tenant may be able to edit. So a namespace of the Cluster's own must
//! have the Cluster's name, and a shared one must show that it is shared before anything is written to it.

use std::fmt;

use kkp_core::__private::syntax::names;
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Cluster, Warning};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::spec::read::shared_namespace;

/// The Cluster's annotation that holds a [`Place`].
pub(crate) const RECORD: &str = "kkp-sdk/kubevirt-place";
/// The annotation of the CSI Role and RoleBinding in a namespace that a datacenter's Clusters share.
pub(crate) const SHARED_MARK: &str = "kkp-sdk/shared-namespace";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) datacenter: String,
    pub(crate) namespace: String,
    pub(crate) shared: bool,
}

impl Place {
    /// Where the settings would put the Cluster today.
    pub(crate) fn asked(datacenter: &KubevirtDatacenter, cluster: &Cluster) -> Self {
        let shared = shared_namespace(datacenter);
        Self {
            datacenter: cluster.spec.cloud.dc.clone(),
            namespace: shared.unwrap_or(&cluster.status.namespace_name).into(),
            shared: shared.is_some(),
        }
    }

    /// A record that cannot be this Cluster's counts as none.
    pub(crate) fn recorded(cluster: &Cluster) -> Option<Self> {
        let place: Self = serde_json::from_str(cluster.annotations().get(RECORD)?).ok()?;
        let is_own = place.namespace == cluster.status.namespace_name
            || place.namespace == format!("cluster-{}", cluster.name_any());
        (names::is_label(&place.namespace) && (place.shared || is_own)).then_some(place)
    }

    pub(crate) fn write_to(&self, cluster: &mut Cluster) {
        cluster.annotations_mut().insert(RECORD.into(), serde_json::json!(self).to_string());
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shared = if self.shared { "shared " } else { "" };
        write!(f, "the {shared}infra namespace {} of datacenter {}", self.namespace, self.datacenter)
    }
}

#[derive(Clone)]
pub(crate) struct Placement {
    /// Where the Cluster is served.
    pub(crate) place: Place,
    /// Where the settings would put it, if that is elsewhere.
    pub(crate) asked_instead: Option<Place>,
}

impl Placement {
    pub(crate) fn of(datacenter: &KubevirtDatacenter, cluster: &Cluster) -> Self {
        let asked = Place::asked(datacenter, cluster);
        match Place::recorded(cluster) {
            Some(built) if built.namespace != asked.namespace || built.shared != asked.shared => {
                Self { place: built, asked_instead: Some(asked) }
            }
            _ => Self { place: asked, asked_instead: None },
        }
    }

    /// The datacenter's settings as they apply in this place.
    pub(crate) fn settings(&self, datacenter: &KubevirtDatacenter) -> KubevirtDatacenter {
        let mut settings = datacenter.clone();
        settings.namespaced_mode.enabled = self.place.shared;
        settings.namespaced_mode.name.clone_from(&self.place.namespace);
        settings
    }

    /// Whether the namespace is shared, and belongs to another datacenter than the Cluster now does.
    pub(crate) fn is_guest(&self) -> bool {
        let is_other = |asked: &Place| asked.datacenter != self.place.datacenter;
        self.place.shared && self.asked_instead.as_ref().is_some_and(is_other)
    }

    pub(crate) fn warning(&self) -> Option<Warning> {
        let message = format!(
            "the Cluster was built in {} and stays there, although its settings now ask for {}",
            self.place,
            self.asked_instead.as_ref()?
        );
        Some(Warning::new("PlaceChanged", message))
    }
}

#[cfg(test)]
mod tests {
    use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};

    use super::*;

    #[test]
    fn a_cluster_stays_where_it_was_built_unless_that_is_anothers_place() {
        for (recorded, asks_shared, expected, is_changed) in [
            (None, false, "own", false),
            (None, true, "kubevirt-workload", false),
            (Some(("own", false)), false, "own", false),
            (Some(("own", false)), true, "own", true),
            (Some(("cluster-demo", false)), false, "cluster-demo", true),
            (Some(("pool", true)), false, "pool", true),
            (Some(("victim", false)), false, "own", false),
            (Some(("../x", true)), false, "own", false),
        ] {
            let mut cluster =
                Cluster::new("demo", "1.34.3", CloudSpec::kubevirt("dc", KubevirtCloudSpec::default()));
            cluster.status.namespace_name = "own".into();
            if let Some((namespace, shared)) = recorded {
                Place { datacenter: "dc".into(), namespace: namespace.into(), shared }.write_to(&mut cluster);
            }
            let mut datacenter = KubevirtDatacenter::default();
            datacenter.namespaced_mode.enabled = asks_shared;
            let placement = Placement::of(&datacenter, &cluster);
            assert_eq!(placement.place.namespace, expected, "{recorded:?}");
            assert_eq!(placement.warning().is_some(), is_changed, "{recorded:?}");
        }
    }
}
