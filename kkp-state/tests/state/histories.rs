//! Racing writers under faults. Each `modify` appends its own mark to one list, which is then checked against their history.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::join_all;
use kkp_state::vfs::{Entry, File, Version, Vfs, VfsPath, WriteOptions};
use kkp_state::{Clientset, Error, ErrorKind, InstanceGroup, Result, VfsContext};
use kkp_testkit::{ControlPlane, Fault, Proxy, Request, Rule};
use kube::ResourceExt;

use crate::fixture::{Folder, manifest_of, minio, proxied, rest};

const WRITERS: u64 = 5;
const CALLS_EACH: usize = 12;
const MARKS: &str = "example.com/marks";

#[derive(Debug)]
struct Call {
    mark: String,
    began: Instant,
    /// `None` for a call that failed or was dropped, and so may have been applied.
    acknowledged: Option<Instant>,
}

/// What the list, in its final state, shows to be wrong.
fn violation(history: &[Call], marks: &[&str]) -> Option<String> {
    let place = |call: &Call| marks.iter().position(|mark| *mark == call.mark);
    for call in history {
        let count = marks.iter().filter(|mark| **mark == call.mark).count();
        if count > 1 || (count == 0 && call.acknowledged.is_some()) {
            return Some(format!("{} is applied {count} times", call.mark));
        }
        let Some(ended) = call.acknowledged else { continue };
        let overtakes =
            |later: &&Call| later.began > ended && place(later).is_some() && place(later) < place(call);
        if let Some(later) = history.iter().find(overtakes) {
            return Some(format!("{} comes before {}, which had ended", later.mark, call.mark));
        }
    }
    None
}

/// One call in six is dropped within 20 ms.
async fn write(store: &Clientset, cluster: &str, writer: u64) -> Vec<Call> {
    let groups = store.instance_groups(cluster).unwrap();
    let mut dice = Rng::with_seed(writer);
    let mut calls = Vec::new();
    for number in 0..CALLS_EACH {
        let mark = format!("{writer}.{number}");
        let append = |group: &mut InstanceGroup| {
            group.annotations_mut().entry(MARKS.into()).or_default().extend([" ", &mark]);
            Ok(())
        };
        let patience = Duration::from_millis(if dice.u8(..6) == 0 { dice.u64(..20) } else { 90_000 });
        let began = Instant::now();
        let outcome = tokio::time::timeout(patience, groups.modify("nodes", append)).await;
        calls.push(Call { mark, began, acknowledged: matches!(outcome, Ok(Ok(_))).then(Instant::now) });
    }
    calls
}

async fn race(faulty: &Clientset, direct: &Clientset, cluster: &str) {
    direct.create_manifest(&manifest_of(cluster)).await.unwrap();
    let histories = join_all((0..WRITERS).map(|writer| write(faulty, cluster, writer))).await;
    let history: Vec<_> = histories.into_iter().flatten().collect();

    let group = direct.instance_groups(cluster).unwrap().get("nodes").await.unwrap();
    let marks: Vec<_> = group.annotations()[MARKS].split_whitespace().collect();
    assert_eq!(violation(&history, &marks), None, "{marks:?}");
    let acknowledged = history.iter().filter(|call| call.acknowledged.is_some()).count();
    assert!(acknowledged > history.len() / 4 && acknowledged < history.len(), "{acknowledged}");
}

fn disturb_writes(proxy: &Proxy) {
    for (seed, fault) in
        [(1, Fault::LoseReply), (2, Fault::status(503)), (3, Fault::LagReply(Duration::from_millis(30)))]
    {
        let dice = Mutex::new(Rng::with_seed(seed));
        let is_chosen = move |request: &Request| request.is_write() && dice.lock().unwrap().u8(..8) == 0;
        proxy.inject(Rule::new(fault).matching(is_chosen).times(usize::MAX));
    }
}

/// A folder whose writes fail now and then, before or after they are made.
struct FaultyFolder {
    root: VfsPath,
    dice: Mutex<Rng>,
}

#[kkp_state::async_trait]
impl Vfs for FaultyFolder {
    async fn read(&self, key: &str, _size_limit: usize) -> Result<Option<File>> {
        self.root.join(key)?.read().await
    }

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        let failure = Err(Error::new(ErrorKind::Unavailable, "the disk does not answer"));
        let roll = self.dice.lock().unwrap().u8(..8);
        if roll == 0 {
            return failure;
        }
        let written = self.root.join(key)?.write(content, options.condition.clone()).await;
        if roll == 1 { failure } else { written }
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        self.root.join(folder)?.list().await
    }

    async fn remove(&self, key: &str) -> Result<()> {
        self.root.join(key)?.remove().await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_folder() {
    let folder = Folder::new().await;
    let root = VfsContext::new().path(&folder.url("")).unwrap();
    let disk = Arc::new(FaultyFolder { root, dice: Mutex::new(Rng::with_seed(1)) });
    let context = VfsContext::new().with_scheme("faulty", move |_| Ok(disk.clone()));
    let faulty = Clientset::from_path(context.path("faulty://disk").unwrap(), &context);
    race(&faulty, &folder.store, "raced.example.com").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_minio() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let (_direct_proxy, direct) = proxied(minio().await, &[]).await;
    let faulty = Clientset::open("s3://state/raced", &context).await.unwrap();
    disturb_writes(&proxy);
    race(&faulty, &Clientset::open("s3://state/raced", &direct).await.unwrap(), "raced.example.com").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_the_kubernetes_api() {
    let (proxy, access) = ControlPlane::shared().await.unwrap().proxy().await.unwrap();
    disturb_writes(&proxy);
    let context = VfsContext::new();
    race(
        &Clientset::from_client(access.client().unwrap(), &context),
        &rest(&context).await,
        "raced.example.com",
    )
    .await;
}

#[test]
fn the_check_sees_a_lost_a_doubled_and_a_reordered_change() {
    let start = Instant::now();
    let at = |second| start + Duration::from_secs(second);
    let call = |mark: &str, began, acknowledged: Option<u64>| Call {
        mark: mark.into(),
        began: at(began),
        acknowledged: acknowledged.map(at),
    };
    let history = [call("a", 0, Some(1)), call("b", 2, Some(3)), call("unclear", 0, None)];
    for (marks, is_right) in
        [("a b", true), ("a b unclear", true), ("a", false), ("a unclear b unclear", false), ("b a", false)]
    {
        assert_eq!(violation(&history, &marks.split(' ').collect::<Vec<_>>()).is_none(), is_right, "{marks}");
    }
}
