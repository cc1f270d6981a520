//! Where an S3 bucket is, and with which credentials.

use std::sync::Arc;

use kkp_core::__private::syntax::{encoding, names, size};
use kkp_core::{Error, ErrorKind, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::HttpRequestBody;

use super::common::{no_credentials, retry};
use super::crypto::Crypto;
use super::transport::Transport;
use crate::vfs::settings::Settings;

pub(super) struct BucketEndpoint {
    /// Has the credentials and the address.
    pub(super) builder: AmazonS3Builder,
    pub(super) url: String,
    pub(super) region: String,
    /// Whether it is something else than AWS itself.
    pub(super) is_custom: bool,
}

pub(super) async fn locate(
    scheme: &str,
    bucket: &str,
    settings: &Arc<Settings>,
    transport: &Transport,
) -> Result<BucketEndpoint> {
    let builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_http_connector(transport.clone())
        .with_crypto_provider(Crypto::shared())
        .with_retry(retry())
        .with_disable_bulk_delete(true)
        .with_virtual_hosted_style_request(true);
    if let Some(endpoint) = settings.endpoint("S3_ENDPOINT")? {
        let required = |name| {
            settings.header_value(name)?.ok_or_else(|| {
                Error::new(ErrorKind::Denied, format!("no credentials: with S3_ENDPOINT, {name} is required"))
            })
        };
        let builder = builder
            .with_access_key_id(required("S3_ACCESS_KEY_ID")?)
            .with_secret_access_key(required("S3_SECRET_ACCESS_KEY")?);
        let url = format!("{endpoint}/{bucket}");
        let region = region(settings, &["S3_REGION"])?.to_owned();
        let builder = builder.with_endpoint(&url).with_region(&region);
        return Ok(BucketEndpoint { builder, url, region, is_custom: true });
    }
    if scheme != "s3" {
        return Err(Error::invalid(format!("{scheme}:// needs S3_ENDPOINT")));
    }

    let own_region = region(settings, &["AWS_REGION", "AWS_DEFAULT_REGION"])?;
    let builder = with_aws_credentials(builder, settings, transport, own_region).await?;
    let endpoint = settings.endpoint("AWS_ENDPOINT_URL_S3")?.or(settings.endpoint("AWS_ENDPOINT_URL")?);
    let url_in = |region: &str| match &endpoint {
        Some(endpoint) => format!("{endpoint}/{bucket}"),
        None => aws_url(bucket, region),
    };
    let region = bucket_region(transport, &url_in(own_region)).await?.unwrap_or_else(|| own_region.into());
    let url = url_in(&region);
    let builder = builder.with_endpoint(&url).with_region(&region);
    Ok(BucketEndpoint { builder, url, region, is_custom: endpoint.is_some() })
}

/// The certificates in the file that `AWS_CA_BUNDLE` names.
pub(super) fn authorities(settings: &Settings) -> Result<Option<Vec<reqwest::Certificate>>> {
    let Some(file) = settings.variable("AWS_CA_BUNDLE") else { return Ok(None) };
    let unusable = |error: Error| error.with_kind(ErrorKind::Invalid).with_context("AWS_CA_BUNDLE");
    let bytes = size::read_file(file.as_ref(), settings.limits.size).map_err(unusable)?;
    match reqwest::Certificate::from_pem_bundle(encoding::decode(&bytes).map_err(unusable)?.as_bytes()) {
        Ok(certificates) if !certificates.is_empty() => Ok(Some(certificates)),
        _ => Err(unusable(Error::invalid(format!("{file} has no certificate in PEM")))),
    }
}

fn is_region(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn region<'a>(settings: &'a Settings, variables: &[&str]) -> Result<&'a str> {
    match variables.iter().find_map(|name| Some((name, settings.variable(name)?))) {
        Some((name, region)) if !is_region(region) => {
            Err(Error::invalid(format!("{name} is not the name of a region")))
        }
        given => Ok(given.map_or("us-east-1", |(_, region)| region)),
    }
}

/// A name with dots does not fit the wildcard certificate, and goes into the path.
fn aws_url(bucket: &str, region: &str) -> String {
    let host =
        format!("s3.dualstack.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
    if names::is_label(bucket) {
        format!("https://{bucket}.{host}")
    } else {
        format!("https://{host}/{bucket}")
    }
}

/// S3 names the region in its answer to this unsigned request, even when it refuses or redirects.
async fn bucket_region(transport: &Transport, url: &str) -> Result<Option<String>> {
    let request = http::Request::head(url)
        .body(HttpRequestBody::empty())
        .map_err(|_| Error::invalid("the bucket's name is not fit for a URL"))?;
    let unreachable = |cause| {
        Error::new(ErrorKind::Unavailable, "the bucket's region cannot be looked up").with_source(cause)
    };
    let reply = transport.call_patiently(&request).await.map_err(unreachable)?;
    match reply
        .headers()
        .get("x-amz-bucket-region")
        .and_then(|region| region.to_str().ok())
        .filter(|region| is_region(region))
    {
        None if reply.status().is_server_error() => {
            Err(Error::from_http_status(reply.status().as_u16(), "the bucket's region cannot be looked up"))
        }
        region => Ok(region.map(String::from)),
    }
}

/// One way to get AWS credentials: its variables, each with the setting that it fills.
struct CredentialSource {
    required: &'static [(&'static str, Key)],
    optional: &'static [(&'static str, Key)],
}

const STATIC_KEYS: CredentialSource = CredentialSource {
    required: &[("AWS_ACCESS_KEY_ID", Key::AccessKeyId), ("AWS_SECRET_ACCESS_KEY", Key::SecretAccessKey)],
    optional: &[("AWS_SESSION_TOKEN", Key::Token)],
};
const WEB_IDENTITY: CredentialSource = CredentialSource {
    required: &[("AWS_WEB_IDENTITY_TOKEN_FILE", Key::WebIdentityTokenFile), ("AWS_ROLE_ARN", Key::RoleArn)],
    optional: &[("AWS_ROLE_SESSION_NAME", Key::RoleSessionName), ("AWS_ENDPOINT_URL_STS", Key::StsEndpoint)],
};
const ECS_TASK: CredentialSource = CredentialSource {
    required: &[("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", Key::ContainerCredentialsRelativeUri)],
    optional: &[],
};
const POD_IDENTITY: CredentialSource = CredentialSource {
    required: &[
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", Key::ContainerCredentialsFullUri),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", Key::ContainerAuthorizationTokenFile),
    ],
    optional: &[],
};
const INSTANCE: CredentialSource = CredentialSource {
    required: &[],
    optional: &[("AWS_EC2_METADATA_SERVICE_ENDPOINT", Key::MetadataEndpoint)],
};

impl CredentialSource {
    fn variables(&self) -> impl Iterator<Item = &(&'static str, Key)> {
        self.required.iter().chain(self.optional)
    }

    fn is_set(&self, settings: &Settings) -> bool {
        self.required.iter().all(|(name, _)| settings.variable(name).is_some())
    }

    fn configure(&self, mut builder: AmazonS3Builder, settings: &Settings) -> AmazonS3Builder {
        for (name, key) in self.variables() {
            if let Some(value) = settings.variable(name) {
                builder = builder.with_config(*key, value);
            }
        }
        builder
    }
}

/// The order of AWS's own chain: keys, web identity, a profile, the container, the instance.
#[cfg_attr(
    not(feature = "aws-config"),
    expect(unused_variables, clippy::unused_async, reason = "only profiles need them")
)]
async fn with_aws_credentials(
    builder: AmazonS3Builder,
    settings: &Arc<Settings>,
    transport: &Transport,
    region: &str,
) -> Result<AmazonS3Builder> {
    for (name, _) in STATIC_KEYS.variables() {
        settings.header_value(name)?;
    }
    for source in [STATIC_KEYS, WEB_IDENTITY] {
        if source.is_set(settings) {
            return Ok(source.configure(builder, settings));
        }
    }
    #[cfg(feature = "aws-config")]
    if let Some(profile) = Box::pin(super::aws_profile::Profile::load(settings, transport, region)).await? {
        return Ok(builder.with_credentials(Arc::new(profile)));
    }
    if !cfg!(feature = "aws-config") && settings.variable("AWS_PROFILE").is_some() {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "AWS_PROFILE is set, and profiles need the feature `aws-config` of kkp-state",
        ));
    }
    for source in [ECS_TASK, POD_IDENTITY] {
        if source.is_set(settings) {
            return Ok(source.configure(builder, settings));
        }
    }
    if settings.instance_metadata {
        return Ok(INSTANCE.configure(builder, settings));
    }
    let ways = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or S3_ENDPOINT with its keys, or use a profile (feature `aws-config`)";
    Err(no_credentials("AWS", ways))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(variables: &[(&'static str, &'static str)]) -> Settings {
        Settings { environment: variables.iter().copied().collect(), ..Settings::default() }
    }

    #[test]
    fn the_first_region_that_is_set_counts() {
        for (variables, expected) in [
            (vec![], Ok("us-east-1")),
            (vec![("FIRST", "eu-west-1\n"), ("SECOND", "fra1")], Ok("eu-west-1")),
            (vec![("FIRST", " "), ("SECOND", "fra1")], Ok("fra1")),
            (vec![("FIRST", "eu/west"), ("SECOND", "fra1")], Err(ErrorKind::Invalid)),
        ] {
            let settings = settings(&variables);
            let found = region(&settings, &["FIRST", "SECOND"]).map_err(|error| error.kind());
            assert_eq!(found, expected, "{variables:?}");
        }
    }

    #[test]
    fn static_keys_need_both_halves_and_no_token() {
        let id = ("AWS_ACCESS_KEY_ID", "id");
        for (variables, expected) in [
            ([id, ("AWS_SECRET_ACCESS_KEY", "key")], true),
            ([id, ("AWS_SECRET_ACCESS_KEY", "")], false),
            ([id, ("AWS_SESSION_TOKEN", "token")], false),
        ] {
            assert_eq!(STATIC_KEYS.is_set(&settings(&variables)), expected, "{variables:?}");
        }
    }

    #[test]
    fn aws_is_reached_over_dual_stack_endpoints() {
        assert_eq!(aws_url("state", "eu-west-1"), "https://state.s3.dualstack.eu-west-1.amazonaws.com");
        assert_eq!(aws_url("a.b", "cn-north-1"), "https://s3.dualstack.cn-north-1.amazonaws.com.cn/a.b");
    }
}
