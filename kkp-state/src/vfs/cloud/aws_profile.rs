//! Credentials from an AWS profile: keys, SSO, a role or a process.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use http_body_util::{BodyExt, Limited};
use kkp_core::__private::syntax::{encoding, size};
use kkp_core::{Error, ErrorKind, Result};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::transport::Transport;
use crate::vfs::settings::Settings;

pub(super) struct Profile {
    provider: ProfileFileCredentialsProvider,
    current: Mutex<Credentials>,
}

/// Stands in for the metadata service, which a profile can name as its source.
#[derive(Debug)]
struct NotAllowed;

impl ProvideCredentials for NotAllowed {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::ready(Err(CredentialsError::invalid_configuration(
            "instance metadata is not allowed",
        )))
    }
}

impl Profile {
    /// `None` if no profile is named and the default one has no credentials.
    pub(super) async fn load(
        settings: &Settings,
        transport: &Transport,
        region: &str,
    ) -> Result<Option<Self>> {
        let mut files = EnvConfigFiles::builder().with_contents(EnvConfigFileKind::Config, "");
        for (kind, variable, name) in [
            (EnvConfigFileKind::Config, "AWS_CONFIG_FILE", "config"),
            (EnvConfigFileKind::Credentials, "AWS_SHARED_CREDENTIALS_FILE", "credentials"),
        ] {
            let in_home = || Some(PathBuf::from(settings.variable("HOME")?).join(".aws").join(name));
            if let Some(path) =
                settings.variable(variable).map(PathBuf::from).or_else(in_home).filter(|path| path.exists())
            {
                let bytes = size::read_file(&path, settings.limits.size)?;
                files = files.with_contents(kind, encoding::decode(&bytes)?);
            }
        }
        let connector = SharedHttpConnector::new(transport.clone());
        let named = settings.variable("AWS_PROFILE");
        let config = ProviderConfig::without_region()
            .with_region(Some(Region::new(region.to_owned())))
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_http_client(http_client_fn(move |_, _| connector.clone()));
        let mut builder = ProfileFileCredentialsProvider::builder()
            .configure(&config)
            .profile_files(files.build())
            .profile_name(named.unwrap_or("default"));
        if !settings.instance_metadata {
            builder = builder.with_custom_provider("Ec2InstanceMetadata", NotAllowed);
        }
        let provider = builder.build();
        match provider.provide_credentials().await {
            Ok(current) => Ok(Some(Self { provider, current: Mutex::new(current) })),
            Err(CredentialsError::CredentialsNotLoaded(_)) if named.is_none() => Ok(None),
            Err(_) => Err(unusable_profile(named.unwrap_or("default"))),
        }
    }
}

/// The library's error is dropped, since it can quote a line of the credentials file.
fn unusable_profile(profile: &str) -> Error {
    let advice = "check it, run `aws sso login`, or, if its source is the instance, call `VfsContext::allow_instance_metadata`";
    Error::new(ErrorKind::Denied, format!("the AWS profile {profile} gives no credentials: {advice}"))
}

#[async_trait]
impl CredentialProvider for Profile {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let denied = || object_store::Error::Unauthenticated {
            path: String::new(),
            source: unusable_profile("in use").into(),
        };
        let mut current = self.current.lock().await;
        if current.expiry().is_some_and(|expiry| expiry < SystemTime::now() + Duration::from_secs(120)) {
            *current = self.provider.provide_credentials().await.map_err(|_| denied())?;
        }
        let key_id = current.access_key_id().to_owned();
        let token = current.session_token().map(String::from);
        if !token.iter().chain([&key_id]).all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(denied());
        }
        Ok(Arc::new(AwsCredential { key_id, secret_key: current.secret_access_key().into(), token }))
    }
}

impl std::fmt::Debug for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Profile").finish_non_exhaustive()
    }
}

// The library's own client would bring a second crypto provider.
impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let transport = self.clone();
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|cause| ConnectorError::user(cause.into()))?;
            let request = request.map(|body| body.bytes().unwrap_or_default().to_vec().into());
            let response = transport.send(request).await.map_err(|cause| ConnectorError::io(cause.into()))?;
            let (head, body) = http::Response::<reqwest::Body>::from(response).into_parts();
            let body = Limited::new(body, 1 << 20).collect().await.map_err(ConnectorError::io)?.to_bytes();
            HttpResponse::try_from(http::Response::from_parts(head, SdkBody::from(body)))
                .map_err(|cause| ConnectorError::io(cause.into()))
        })
    }
}
