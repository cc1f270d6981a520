//! Leader election on a real API server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kkp_core::runtime::LeaderElection;
use kkp_testkit::{ControlPlane, Fault, Rule, eventually};
use kube::{Api, Client};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

type Journal = Arc<Mutex<Vec<String>>>;

struct Term(Journal, &'static str);

impl Drop for Term {
    fn drop(&mut self) {
        self.0.lock().unwrap().push(format!("{} stops", self.1));
    }
}

fn replica(
    client: Client,
    lease: &str,
    name: &'static str,
    journal: &Journal,
    renew_deadline: Duration,
) -> (oneshot::Sender<()>, JoinHandle<kkp_core::Result<()>>) {
    let ((stop, stopped), journal) = (oneshot::channel(), journal.clone());

    let election = LeaderElection::new(client, "default", lease).with_identity(name).with_timing(
        renew_deadline * 3 / 2,
        renew_deadline,
        Duration::from_millis(200),
    );
    let work = move |shutdown| {
        journal.lock().unwrap().push(format!("{name} starts"));
        let term = Term(journal.clone(), name);
        async move {
            let () = shutdown.await;
            drop(term);
            Ok(())
        }
    };
    (stop, tokio::spawn(async move { election.run(async { stopped.await.unwrap_or_default() }, work).await }))
}

async fn entries(journal: &Journal, count: usize) -> Vec<String> {
    eventually("the journal", async || {
        Some(journal.lock().unwrap().clone()).filter(|entries| entries.len() >= count)
    })
    .await
    .unwrap()
}

#[tokio::test]
async fn a_cut_off_leader_stops_before_the_other_starts_and_later_leads_again() {
    let (plane, journal) = (ControlPlane::shared().await.unwrap(), Journal::default());
    let (proxy, access) = plane.proxy().await.unwrap();
    let deadline = Duration::from_secs(10);
    let _a = replica(access.client().unwrap(), "cut-off", "a", &journal, deadline);
    entries(&journal, 1).await;
    let (stop_b, b) = replica(plane.client().unwrap(), "cut-off", "b", &journal, deadline);
    let outage = proxy.inject(Rule::new(Fault::Hang).times(usize::MAX));
    assert_eq!(entries(&journal, 3).await, ["a starts", "a stops", "b starts"]);

    outage.release();
    stop_b.send(()).unwrap();
    b.await.unwrap().unwrap();
    assert_eq!(entries(&journal, 5).await[3..], ["b stops", "a starts"]);
    let lease = Api::<Lease>::namespaced(plane.client().unwrap(), "default")
        .get("cut-off")
        .await
        .unwrap()
        .spec
        .unwrap();
    assert_eq!(
        (lease.holder_identity.as_deref(), lease.lease_transitions, lease.lease_duration_seconds),
        (Some("a"), Some(2), Some(15))
    );
}

#[tokio::test]
async fn a_lost_renewal_reply_does_not_end_the_term() {
    let (plane, journal) = (ControlPlane::shared().await.unwrap(), Journal::default());
    let (proxy, access) = plane.proxy().await.unwrap();
    let _a = replica(access.client().unwrap(), "lossy", "a", &journal, Duration::from_secs(120));
    entries(&journal, 1).await;
    proxy.inject(Rule::new(Fault::LoseReply)).hit().await.unwrap();
    proxy.take_requests();
    eventually("further renewals", async || (proxy.requests().writes().len() > 4).then_some(()))
        .await
        .unwrap();
    assert_eq!(entries(&journal, 1).await, ["a starts"]);
}
