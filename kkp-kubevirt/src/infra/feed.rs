//! One watch of one kind, in one namespace or in all, and the objects that it has seen.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kkp_core::__private::api::{Seen, Source, Standing, Told, within};
use kkp_core::__private::sync::lock;
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::kinds::Kind;

/// What a feed tells its owner.
pub(super) enum News<'a> {
    Changed {
        namespace: &'a str,
        name: &'a str,
    },
    /// The watch has begun or ceased to work, so what was decided earlier may be wrong.
    StandingChanged,
}

/// What a feed knows of a namespace.
pub(crate) enum Cached {
    Objects(Vec<DynamicObject>),
    KindMissing,
    /// The server has to be asked.
    Unknown,
}

/// It stops when it is dropped.
pub(super) struct Feed {
    content: Arc<Content>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Content {
    /// In JSON, by namespace and name.
    objects: Mutex<Objects>,
    /// `None` while it starts.
    standing: watch::Sender<Option<Standing>>,
    /// Whether a pass went ahead without it while it started.
    was_missed: AtomicBool,
}

type Objects = HashMap<String, BTreeMap<String, Box<str>>>;

struct Entry {
    namespace: String,
    name: String,
    /// `None` if the object is of no interest.
    json: Option<Box<str>>,
}

impl Entry {
    fn of(kind: Kind, object: Value) -> Self {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&name).to_owned();
        Self { namespace, name, json: kind.essence(object).map(|essence| essence.to_string().into()) }
    }
}

impl Feed {
    pub(super) fn start(
        client: Client,
        kind: Kind,
        namespace: Option<&str>,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let api = match namespace.filter(|_| kind != Kind::Namespace) {
            Some(namespace) => Api::<DynamicObject>::namespaced_with(client, namespace, &kind.resource()),
            None => Api::all_with(client, &kind.resource()),
        };
        let source = Source::new(api, kind.label_selector(), kind.field_selector(namespace)).optional();
        let mut told = source.follow_with_standing(move |object| Entry::of(kind, object));
        let content = Arc::new(Content::default());
        let filled = content.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Some(told) = told.next().await {
                filled.take_in(told, &tell);
            }
        });
        Arc::new(Self { content, _task: task })
    }

    pub(super) fn standing(&self) -> Option<Standing> {
        *self.content.standing.borrow()
    }

    /// Makes sure that the owner hears when the feed has started.
    pub(super) fn go_ahead_without(&self) {
        self.content.was_missed.store(true, Ordering::SeqCst);
    }

    /// The object of this name, or all in the namespace. It waits up to `patience` for a feed that is starting.
    pub(super) async fn read(&self, namespace: &str, name: Option<&str>, patience: Duration) -> Cached {
        let mut standing = self.content.standing.subscribe();
        if within(patience, standing.wait_for(Option::is_some)).await.is_err() {
            self.go_ahead_without();
        }
        match self.standing() {
            Some(Standing::Working) => {
                let objects = lock(&self.content.objects);
                let is_wanted = |(own, _): &(&String, _)| name.is_none_or(|name| *own == name);
                let in_namespace =
                    objects.get(namespace).into_iter().flatten().filter(is_wanted).map(|(_, json)| json);
                Cached::Objects(in_namespace.filter_map(|json| serde_json::from_str(json).ok()).collect())
            }
            Some(Standing::KindMissing) => Cached::KindMissing,
            _ => Cached::Unknown,
        }
    }
}

impl Content {
    fn take_in(&self, told: Told<Entry>, tell: &impl Fn(News)) {
        match told {
            Told::Standing(standing) => {
                let is_news = match self.standing.send_replace(Some(standing)) {
                    Some(earlier) => earlier != standing,
                    None => self.was_missed.load(Ordering::SeqCst),
                };
                if is_news {
                    tell(News::StandingChanged);
                }
            }
            Told::Seen(seen) => {
                let changed = apply(&mut lock(&self.objects), seen);
                if self.standing.borrow().is_some() {
                    for (namespace, name) in &changed {
                        tell(News::Changed { namespace, name });
                    }
                }
            }
        }
    }
}

/// Returns the namespace and name of each object that is now different.
fn apply(objects: &mut Objects, seen: Seen<Entry>) -> Vec<(String, String)> {
    let entries = match seen {
        Seen::Applied(entry) => vec![entry],
        Seen::Deleted(entry) => vec![Entry { json: None, ..entry }],
        Seen::All(mut listed) => {
            let present: HashSet<_> = listed.iter().map(|entry| (&entry.namespace, &entry.name)).collect();
            let mut gone = Vec::new();
            for (namespace, named) in &*objects {
                let names = named.keys().filter(|name| !present.contains(&(namespace, *name)));
                gone.extend(names.map(|name| Entry {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    json: None,
                }));
            }
            listed.extend(gone);
            listed
        }
    };
    let mut changed = Vec::new();
    for Entry { namespace, name, json } in entries {
        let named = objects.entry(namespace.clone()).or_default();
        let is_different = named.get(&name) != json.as_ref();
        match json {
            Some(json) => named.insert(name.clone(), json),
            None => named.remove(&name),
        };
        if named.is_empty() {
            objects.remove(&namespace);
        }
        if is_different {
            changed.push((namespace, name));
        }
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_differences_count_and_a_list_shows_what_has_gone() {
        let entry = |name: &str, json: Option<&str>| Entry {
            namespace: "ns".into(),
            name: name.into(),
            json: json.map(Box::from),
        };
        let mut objects = Objects::new();
        for (seen, expected) in [
            (
                Seen::All(vec![entry("a", Some("1")), entry("b", Some("1")), entry("theirs", None)]),
                &["a", "b"][..],
            ),
            (Seen::Applied(entry("a", Some("1"))), &[]),
            (Seen::Applied(entry("a", Some("2"))), &["a"]),
            (Seen::All(vec![entry("a", Some("2"))]), &["b"]),
            (Seen::Deleted(entry("a", Some("2"))), &["a"]),
        ] {
            let names: Vec<_> = apply(&mut objects, seen).into_iter().map(|(_, name)| name).collect();
            assert_eq!(names, expected);
        }
        assert!(objects.is_empty());
    }
}
