//! Mirrors of Secrets that only the user's own store has.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kkp_credentials::{
    Error, ErrorKind, MIRROR_NAME, MemorySecrets, Result, SecretChanges, SecretData, SecretSource,
    async_trait,
};
use serde_json::json;

use crate::fixture::Shard;

#[derive(Default)]
struct Vault {
    secrets: MemorySecrets,
    is_down: AtomicBool,
}

#[async_trait]
impl SecretSource for Vault {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        if self.is_down.load(Relaxed) {
            return Err(Error::new(ErrorKind::Unavailable, "the vault is sealed"));
        }
        self.secrets.secret(namespace, name).await
    }

    fn changes(&self) -> Option<SecretChanges> {
        self.secrets.changes()
    }
}

#[tokio::test]
async fn a_rotation_in_the_source_is_mirrored_and_an_outage_keeps_the_mirror() {
    let shard = Shard::new("vault").await;
    let vault = Arc::new(Vault::default());
    let _running = shard.start_with(|controller| controller.with_source(vault.clone())).await;
    shard.add("vaulted", "hetzner", shard.reference("keys")).await;
    shard.add("vault-inline", "hetzner", json!({"token": "inline"})).await;
    for token in ["first", "second"] {
        vault.secrets.insert("vault", "keys", [("token", token)]);
        shard.mirrored("vaulted", &json!({"token": token})).await;
    }
    shard.mirrored("vault-inline", &json!({"token": "inline"})).await;
    assert!(shard.data("vault", "keys").await.is_null());

    vault.is_down.store(true, Relaxed);
    vault.secrets.insert("vault", "keys", [("token", "third")]);
    shard.plane.event("vaulted", "the vault is sealed").await.unwrap();
    assert_eq!(shard.data("cluster-vaulted", MIRROR_NAME).await, json!({"token": "second"}));
    vault.is_down.store(false, Relaxed);
    shard.mirrored("vaulted", &json!({"token": "third"})).await;
}

#[tokio::test]
async fn inline_credentials_are_not_moved_to_where_the_source_would_hide_them() {
    let shard = Shard::new("hidden").await;
    let vault = MemorySecrets::new();
    vault.insert("hidden", "credential-hetzner-hidden", [("token", "old")]);
    let cluster = shard.add("hidden", "hetzner", json!({"token": "new"})).await;
    assert_eq!(
        shard.manager.clone().with_source(vault).migrate(&cluster).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(shard.cloud("hidden").await["hetzner"]["token"], "new");
}
