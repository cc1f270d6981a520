//! The `custom_controller` program.

use k8s_openapi::api::core::v1::ConfigMap;
use kkp_testkit::{ControlPlane, eventually};
use kube::Api;
use kube::api::DeleteParams;

use crate::fixture::Process;

#[tokio::test]
async fn a_greeting_gets_its_config_map_and_gets_it_back() {
    let plane = ControlPlane::shared().await.unwrap();
    let mut program = Process::start("custom_controller", &plane.access().kubeconfig(), "");
    let greeting = "{apiVersion: example.com/v1, kind: Greeting, metadata: {name: hi, namespace: default}, \
                    spec: {recipient: fleet}}";
    eventually("the CRD", async || plane.apply(greeting).await.ok()).await.unwrap();
    let maps = Api::<ConfigMap>::namespaced(plane.client().unwrap(), "default");
    for _ in 0..2 {
        let data = eventually("the ConfigMap", async || maps.get("hi").await.ok()?.data).await.unwrap();
        assert_eq!(data["message"], "Hello, fleet!");
        maps.delete("hi", &DeleteParams::default()).await.unwrap();
    }
    program.terminate().await;
}
