//! A kind, a reconciler that does what each object's spec says, and a namespace to run them in.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kkp_core::runtime::prometheus_client::{encoding::text, registry::Registry};
use kkp_core::runtime::{Controller, ControllerOptions, Metrics, Next, Pass, Readiness, Reconciler};
use kkp_core::{Error, KubeUpdater, Result, Warning, async_trait};
use kkp_testkit::{ControlPlane, Proxy, eventually};
use kube::{Api, Client, CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinSet;

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Widget",
    namespaced,
    status = "Value",
    schema = "disabled"
)]
pub(super) struct WidgetSpec {
    then: Then,
    #[serde(default)]
    domain: String,
}

/// What a pass does.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Then {
    Rest,
    Repeat,
    Wait,
    Warn,
    Fail,
    Hang,
    WriteStatus,
}

#[derive(Clone)]
pub(super) struct Obedient {
    client: Client,
    calls: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Reconciler for Obedient {
    type Object = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass) -> Result<Next> {
        self.calls.lock().unwrap().push(widget.name_any());
        match widget.spec.then {
            Then::Rest => {}
            Then::Repeat => return Ok(Next::After(Duration::from_millis(50))),
            Then::Wait => return Ok(Next::waiting("the paint to dry", Duration::from_millis(50))),
            Then::Warn => pass.warn(Warning::new("Rusty", "it is rusty")),
            Then::Fail => return Err(Error::invalid("it is broken")),
            Then::Hang => pending().await,
            Then::WriteStatus => {
                let updater = KubeUpdater::new(self.client.clone());
                updater.update_status(widget, |live| live.status = Some(json!({"seen": true}))).await?;
            }
        }
        Ok(Next::Idle)
    }

    async fn failure_domain(&self, widget: &Widget) -> String {
        if widget.spec.domain == "unknowable" {
            self.calls.lock().unwrap().push("look up".into());
            pending::<()>().await;
        }
        widget.spec.domain.clone()
    }

    fn forget(&self, _namespace: Option<&str>, name: &str) {
        self.calls.lock().unwrap().push(format!("forget {name}"));
    }
}

pub(super) struct Shop {
    pub(super) namespace: &'static str,
    pub(super) plane: &'static ControlPlane,
    pub(super) proxy: Proxy,
    pub(super) widgets: Api<Widget>,
    pub(super) readiness: Readiness,
    pub(super) options: ControllerOptions,
    reconciler: Obedient,
    registry: Registry,
    running: JoinSet<Result<()>>,
}

impl Shop {
    pub(super) async fn new(namespace: &'static str) -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        plane.apply(CRD).await.unwrap();
        plane.create_namespace(namespace).await.unwrap();
        let widgets = Api::<Widget>::namespaced(plane.client().unwrap(), namespace);
        eventually("the kind", async || widgets.list(&kube::api::ListParams::default()).await.ok())
            .await
            .unwrap();
        let (proxy, access) = plane.proxy().await.unwrap();
        let mut registry = Registry::default();
        let readiness = Readiness::new();
        let options = ControllerOptions::new()
            .with_readiness(readiness.clone())
            .with_metrics(Metrics::register(&mut registry));
        let reconciler = Obedient { client: access.client().unwrap(), calls: Arc::default() };
        Self {
            namespace,
            plane,
            proxy,
            widgets,
            readiness,
            options,
            reconciler,
            registry,
            running: JoinSet::new(),
        }
    }

    /// Its client is kube's own, and goes through the proxy.
    pub(super) fn controller(&self) -> Controller<Obedient> {
        let api = Api::namespaced(self.reconciler.client.clone(), self.namespace);
        Controller::new("shop", api, self.reconciler.clone()).with_options(self.options.clone())
    }

    pub(super) async fn run(&mut self, controller: Controller<Obedient>) {
        self.running.spawn(controller.run(pending()));
        eventually("readiness", async || self.readiness.is_ready().then_some(())).await.unwrap();
    }

    pub(super) async fn start(&mut self) {
        self.run(self.controller()).await;
    }

    pub(super) async fn put(&self, name: &str, then: &str) {
        self.put_spec(name, json!({"then": then})).await;
    }

    pub(super) async fn put_spec(&self, name: &str, spec: Value) {
        let metadata = json!({"name": name, "namespace": self.namespace});
        let widget =
            json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": spec});
        self.plane.apply(&widget.to_string()).await.unwrap();
    }

    /// How often the reconciler has noted this. A pass is noted by its object's name.
    pub(super) fn count(&self, call: &str) -> usize {
        self.reconciler.calls.lock().unwrap().iter().filter(|made| *made == call).count()
    }

    pub(super) async fn reaches(&self, call: &str, times: usize) {
        let what = format!("{call} to be noted {times} times");
        eventually(&what, async || (self.count(call) >= times).then_some(())).await.unwrap();
    }

    pub(super) fn metrics(&self) -> String {
        let mut encoded = String::new();
        text::encode(&mut encoded, &self.registry).unwrap();
        encoded
    }

    pub(super) async fn shows(&self, metric: &str) {
        eventually(metric, async || self.metrics().contains(metric).then_some(())).await.unwrap();
    }
}
