//! The Clusters or Machines of one provider, each with the client and the watches that are kept open for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use kkp_core::__private::sync::lock;
use kkp_core::{WakeHandle, Wakeup};
use secrecy::SecretString;

use super::clients::{Infra, fingerprint};
use super::watches::{Interest, Subscription};

struct User {
    infra: Arc<Infra>,
    subscription: Option<Arc<Subscription>>,
}

#[derive(Default)]
pub(crate) struct Users(Mutex<HashMap<Wakeup, User>>);

impl Users {
    /// Keeps the client open for `user`, and watches nothing for it.
    pub(crate) fn keep(&self, user: Wakeup, infra: &Arc<Infra>) {
        lock(&self.0).insert(user, User { infra: infra.clone(), subscription: None });
    }

    /// Keeps the client open for `user`, and wakes it when something of interest changes.
    pub(crate) fn watch(
        &self,
        user: Wakeup,
        infra: &Arc<Infra>,
        handle: &WakeHandle,
        interests: Vec<Interest>,
    ) -> Arc<Subscription> {
        let mut users = lock(&self.0);
        let known = users.get(&user).filter(|known| Arc::ptr_eq(&known.infra, infra));
        if let Some(subscription) = known.and_then(|known| known.subscription.as_ref())
            && subscription.is_for(handle, &interests)
        {
            return subscription.clone();
        }
        let subscription = infra.watches.subscribe(&user, handle.clone(), interests);
        users.insert(user, User { infra: infra.clone(), subscription: Some(subscription.clone()) });
        subscription
    }

    pub(crate) fn forget(&self, user: &Wakeup) {
        lock(&self.0).remove(user);
    }

    pub(crate) fn forget_if_rotated(&self, user: &Wakeup, kubeconfig: &SecretString) {
        let mut users = lock(&self.0);
        if users.get(user).is_some_and(|kept| kept.infra.fingerprint != fingerprint(kubeconfig)) {
            users.remove(user);
        }
    }
}
