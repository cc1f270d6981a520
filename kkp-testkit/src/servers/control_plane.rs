//! A real Kubernetes control plane.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::access::Access;
use super::authority::{Authority, token_signing_key};
use super::crds::{self, Crds};
use super::kubectl;
use super::process::{Scratch, Server, free_port, retry_on_port_conflict};
use crate::assets::packages::{ETCD, KUBERNETES};
use crate::error::{Context, Error, Result};

/// A real etcd, kube-apiserver and kube-controller-manager, with RBAC on.
///
/// The controller manager runs the namespace, service-account, token, garbage-collection and disruption controllers.
///
/// ```no_run
/// use kkp_testkit::{ControlPlane, Crds};
///
/// # async fn test() -> kkp_testkit::Result<()> {
/// let plane = ControlPlane::start().await?;
/// plane.install(&[Crds::Kkp]).await?;
/// plane.create_namespace("kubermatic").await?;
/// let client = plane.client()?;
/// # Ok(()) }
/// ```
///
/// Starting fails if a binary is not found, or with the end of a server's log if that server exits.
#[derive(Debug)]
pub struct ControlPlane {
    // Dropped in this order: the servers before their folder.
    manager: Option<Server>,
    api_server: Option<Server>,
    _etcd: Server,
    dir: Scratch,
    api_binary: PathBuf,
    api_flags: Vec<String>,
    pub(crate) authority: Authority,
    access: Access,
}

impl ControlPlane {
    /// Starts a control plane of its own, in about five seconds. It has no CRDs until
    /// [`install`](Self::install).
    pub async fn start() -> Result<Self> {
        Self::start_with_flags(&[]).await
    }

    /// Like [`start`](Self::start), with further flags for kube-apiserver, such as `--max-requests-inflight=10`.
    pub async fn start_with_flags(api_server_flags: &[&str]) -> Result<Self> {
        retry_on_port_conflict(|| Self::launch(api_server_flags)).await
    }

    /// The one control plane that this process's tests share, with all current CRDs installed.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
        let start = async || {
            let plane = Self::start().await?;
            plane.install(&[Crds::Kkp, Crds::Kubevirt, Crds::KubevirtVm, Crds::Machine, Crds::Kops]).await?;
            Ok(plane)
        };
        SHARED.get_or_try_init(start).await
    }

    async fn launch(further_flags: &[&str]) -> Result<Self> {
        let etcd_binary = ETCD.binary("etcd").await?;
        let api_binary = KUBERNETES.binary("kube-apiserver").await?;
        let manager_binary = KUBERNETES.binary("kube-controller-manager").await?;

        let dir = Scratch::new()?;
        let authority = Authority::new()?;
        let etcd_url = format!("http://127.0.0.1:{}", free_port()?);
        let peer_url = format!("http://127.0.0.1:{}", free_port()?);
        let port = free_port()?;
        let access = Access {
            url: format!("https://127.0.0.1:{port}").parse().to("form the server's URL")?,
            authority: authority.pem(),
            token: format!("admin-{:016x}", RandomState::new().hash_one(port)),
        };
        write_credentials(&dir, &authority, &access)?;

        let etcd = Server::spawn(&etcd_binary, &etcd_flags(&etcd_url, &peer_url), &[], &dir)?;
        let etcd = etcd.logged("ready to serve client requests").await?;
        let mut api_flags = api_server_flags(&etcd_url, port);
        api_flags.extend(further_flags.iter().map(ToString::to_string));
        let mut plane = Self {
            manager: None,
            api_server: None,
            _etcd: etcd,
            dir,
            api_binary,
            api_flags,
            authority,
            access,
        };
        plane.restart().await?;
        plane.manager = Some(plane.start_controller_manager(&manager_binary).await?);
        Ok(plane)
    }

    /// It is ready once it has made the `default` ServiceAccount.
    async fn start_controller_manager(&self, binary: &Path) -> Result<Server> {
        let manager_flags = flags(
            "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --root-ca-file=ca.crt \
             --service-account-private-key-file=sa.key --kube-api-qps=1000 --kube-api-burst=1000 \
             --controllers=namespace,serviceaccount,serviceaccount-token,garbagecollector,disruption",
        );
        let accounts = Api::<ServiceAccount>::namespaced(self.client()?, "default");
        let manager = Server::spawn(binary, &manager_flags, &[], &self.dir)?;
        manager.ready(async || accounts.get("default").await.is_ok()).await
    }

    /// Kills the API server and starts it again on the same port, with the same data.
    pub async fn restart(&mut self) -> Result<()> {
        self.api_server = None;
        let client = self.client()?;
        let server = Server::spawn(&self.api_binary, &self.api_flags, &[], &self.dir)?;
        let ready = async || {
            let Ok(request) = http::Request::get("/readyz").body(Vec::new()) else { return false };
            client.request_text(request).await.is_ok()
        };
        self.api_server = Some(server.ready(ready).await?);
        Ok(())
    }

    /// Direct access as a cluster administrator.
    pub fn access(&self) -> Access {
        self.access.clone()
    }

    /// An administrator's client; see [`Access::client`].
    pub fn client(&self) -> Result<Client> {
        self.access.client()
    }

    /// An administrator's kubeconfig that signs in with a client certificate instead of a token.
    pub fn certificate_kubeconfig(&self) -> Result<String> {
        let identity = self.authority.issue()?;
        let certificate = BASE64_STANDARD.encode(identity.certificate);
        let key = BASE64_STANDARD.encode(identity.key);
        let user = format!("client-certificate-data: {certificate}\n    client-key-data: {key}");
        Ok(self.access().with_token("").kubeconfig().replace("token: \"\"", &user))
    }

    /// Installs sets of CRDs and waits until they are served.
    pub async fn install(&self, sets: &[Crds]) -> Result<()> {
        crds::install(self.client()?, sets).await
    }

    /// Runs the real kubectl as an administrator, with `input` as its standard input, and returns its
    /// standard output.
    pub async fn kubectl(&self, args: &[&str], input: impl AsRef<[u8]>) -> Result<String> {
        self.kubectl_with_env(&[], args, input).await
    }

    /// Like [`kubectl`](Self::kubectl), with these environment variables, such as another `KUBECONFIG`.
    pub async fn kubectl_with_env(
        &self,
        variables: &[(&str, &str)],
        args: &[&str],
        input: impl AsRef<[u8]>,
    ) -> Result<String> {
        kubectl::run(self.dir.path(), variables, args, input.as_ref()).await
    }

    /// Restarts the API server so that it also takes client certificates from this authority, given in PEM.
    pub async fn trust_client_authority(&mut self, authority: &str) -> Result<()> {
        self.dir.write("client-ca.crt", &format!("{}\n{authority}", self.access.authority))?;
        self.restart().await
    }

    /// Creates a namespace, unless it exists.
    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        let namespace = Namespace { metadata, ..Namespace::default() };
        match Api::all(self.client()?).create(&PostParams::default(), &namespace).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            outcome => outcome.map(drop).to(format!("create namespace {name}")),
        }
    }

    /// Applies every document of a YAML manifest, server-side. Plurals are guessed from the kinds.
    pub async fn apply(&self, manifest: &str) -> Result<()> {
        let client = self.client()?;
        for document in serde_saphyr::from_multiple::<Value>(manifest).to("read the manifest")? {
            let object: DynamicObject = serde_json::from_value(document).to("read the manifest")?;
            let (Some(types), Some(name)) = (&object.types, &object.metadata.name) else {
                return Err(Error::new("a manifest document lacks apiVersion, kind or metadata.name"));
            };
            let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(types).to("read the manifest")?);
            let api = match &object.metadata.namespace {
                Some(namespace) => {
                    Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource)
                }
                None => Api::all_with(client.clone(), &resource),
            };
            let params = PatchParams::apply("kkp-testkit").force();
            api.patch(name, &params, &Patch::Apply(&object))
                .await
                .to(format!("apply {} {name}", types.kind))?;
        }
        Ok(())
    }
}

/// Writes the certificates, keys and tokens that the servers' flags name.
fn write_credentials(dir: &Scratch, authority: &Authority, access: &Access) -> Result<()> {
    let serving = authority.issue()?;
    dir.write("ca.crt", &access.authority)?;
    dir.write("client-ca.crt", &access.authority)?;
    dir.write("tls.crt", &serving.certificate)?;
    dir.write("tls.key", &serving.key)?;
    dir.write("sa.key", token_signing_key()?)?;
    dir.write("tokens.csv", &format!("{},admin,admin,system:masters\n", access.token))?;
    dir.write("kubeconfig", &access.kubeconfig())
}

fn etcd_flags(etcd_url: &str, peer_url: &str) -> Vec<String> {
    flags(&format!(
        "--data-dir=etcd --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} \
         --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} \
         --initial-cluster=default={peer_url}"
    ))
}

fn api_server_flags(etcd_url: &str, port: u16) -> Vec<String> {
    flags(&format!(
        "--etcd-servers={etcd_url} --secure-port={port} --bind-address=127.0.0.1 \
         --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --tls-cert-file=tls.crt \
         --tls-private-key-file=tls.key --client-ca-file=client-ca.crt --token-auth-file=tokens.csv \
         --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 \
         --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
         --service-account-issuer=https://kubernetes.default.svc"
    ))
}

fn flags(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}
