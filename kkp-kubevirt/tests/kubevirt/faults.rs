//! Each request fails in turn, before and after the server acts.

use futures::{StreamExt, stream};
use kkp_core::{Recovery, finalizers};
use kkp_kubevirt::FINALIZER;
use kkp_testkit::{Fault, Proxy, Request, Rule, eventually};
use kube::api::DeleteParams;
use serde_json::json;

use crate::fixture::{Fixture, written};

#[derive(Clone, Copy, Debug)]
struct Case {
    at_seed: bool,
    after_acting: bool,
    index: usize,
}

impl Case {
    fn all(clean_run: &Fixture) -> Vec<Self> {
        let sides =
            [(true, clean_run.seed_proxy.requests().len()), (false, clean_run.infra_proxy.requests().len())];
        let requests =
            sides.into_iter().flat_map(|(at_seed, count)| (0..count).map(move |index| (at_seed, index)));
        requests
            .flat_map(|(at_seed, index)| {
                [false, true].map(|after_acting| Self { at_seed, after_acting, index })
            })
            .collect()
    }

    fn name(self, prefix: &str) -> String {
        format!("{prefix}-{}-{}-{}", self.at_seed, self.after_acting, self.index)
    }

    fn arm(self, f: &Fixture) {
        let proxy: &Proxy = if self.at_seed { &f.seed_proxy } else { &f.infra_proxy };
        proxy.inject(
            Rule::new(if self.after_acting { Fault::LoseReply } else { Fault::status(503) })
                .after(self.index),
        );
    }
}

#[tokio::test]
async fn a_failed_reconcile_converges_on_the_next_pass() {
    let clean = Fixture::new("clean").await;
    clean.reconcile().await;
    let expected = &clean.objects().await;
    // A trial of the token that came too early has been repeated.
    let mut cases = Case::all(&clean);
    cases.retain(|case| case.index < 15);
    assert_eq!(cases.len(), 36);
    let check = async |case: Case| {
        let f = Fixture::new(&case.name("r")).await;
        case.arm(&f);
        match f.try_pass().await {
            Err(error) => assert!(matches!(error.recovery(), Recovery::Retry { .. }), "{case:?}: {error}"),
            // Only the trial of the token may fail without failing the pass.
            Ok(done) => {
                assert!(done.warnings.iter().any(|warning| warning.reason == "TokenNotAccepted"), "{case:?}");
            }
        }
        assert!(!f.namespace_lives().await || finalizers::has(&f.cluster().await, FINALIZER), "{case:?}");
        f.reconcile().await;
        assert_eq!(&f.objects().await, expected, "{case:?}");
        assert!(f.csi_kubeconfig().await.unwrap().contains("token: ey"), "{case:?}");
        assert_eq!(written(&f.reconcile().await), [""; 0], "{case:?}");
    };
    stream::iter(cases).for_each_concurrent(4, check).await;
}

#[tokio::test]
async fn a_failed_clean_up_finishes_on_the_next_pass() {
    let built = async |name: &str| {
        let f = Fixture::new(name).await;
        f.reconcile().await;
        f.seed_proxy.take_requests();
        f.infra_proxy.take_requests();
        f
    };
    let clean = built("cleaned").await;
    clean.clean_up().await.unwrap();
    // All later infra requests only look whether the namespace has gone.
    let mut cases = Case::all(&clean);
    cases.retain(|case| case.at_seed || case.index < 3);
    assert_eq!(cases.len(), 16);
    let check = async |case: Case| {
        let f = built(&case.name("c")).await;
        let is_gone = async || !f.namespace_lives().await && f.csi_kubeconfig().await.is_none();
        case.arm(&f);
        f.clean_up().await.unwrap_err();
        assert!(finalizers::has(&f.cluster().await, FINALIZER) || is_gone().await, "{case:?}");
        f.clean_up().await.unwrap();
        assert!(!finalizers::has(&f.cluster().await, FINALIZER) && is_gone().await, "{case:?}");
    };
    stream::iter(cases).for_each_concurrent(7, check).await;
}

#[tokio::test]
async fn an_object_deleted_between_its_read_and_its_repair_is_made_anew() {
    let (f, kind) = (Fixture::new("vanishes").await, "VirtualMachineInstancetype");
    f.reconcile().await;
    f.edit(kind, "standard-2", json!({"spec": {"cpu": {"guest": 64}}})).await;
    let repair = f.infra_proxy.inject(Rule::new(Fault::Hang).matching(Request::is_write));
    let delete = async {
        repair.hit().await.unwrap();
        f.api(kind).delete("standard-2", &DeleteParams::default()).await.unwrap();
        repair.release();
    };
    assert_eq!(written(&tokio::join!(f.reconcile(), delete).0), [format!("Created {kind}/standard-2")]);
}

#[tokio::test]
async fn a_first_pass_connects_but_sends_nothing_while_its_finalizer_is_being_saved() {
    let f = Fixture::new("connects-ahead").await;
    let finalizer_write = f.seed_proxy.inject(Rule::new(Fault::Hang).matching(Request::is_write));
    let meanwhile = async {
        finalizer_write.hit().await.unwrap();
        let connected = async || (f.infra_proxy.accepted_connections() > 0).then_some(());
        eventually("a connection", connected).await.unwrap();
        assert_eq!(f.infra_proxy.requests().len(), 0);
        finalizer_write.release();
    };
    futures::join!(f.reconcile(), meanwhile);
    assert_eq!(f.infra_proxy.accepted_connections(), 1);
}
