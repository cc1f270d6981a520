//! The one description of the providers, which drives resolution, migration and scrubbing.

use kkp_core::{Error, Result};
use secrecy::SecretString;

use super::field::{Field, Login, field};
use super::logins::{
    self, CloudDirectorCredentials, NutanixCredentials, OpenstackCredentials, VsphereCredentials,
};
use super::lookup::Lookup;

/// One row of [`PROVIDERS`].
pub(crate) struct Provider {
    /// The key in `spec.cloud`.
    pub(crate) key: &'static str,
    /// The provider's part of the derived Secret's name.
    pub(crate) secret_infix: &'static str,
    pub(crate) fields: &'static [Field],
    /// The ways to log in, which exclude one another.
    pub(crate) logins: &'static [Login],
    /// Whether a migration that leaves no complete login is refused.
    pub(crate) needs_login: bool,
    pub(crate) resolve: fn(&Lookup<'_>) -> Result<Credentials>,
}

impl Provider {
    pub(crate) const fn new(
        key: &'static str,
        fields: &'static [Field],
        resolve: fn(&Lookup<'_>) -> Result<Credentials>,
    ) -> Self {
        Self { key, secret_infix: key, fields, logins: &[], needs_login: false, resolve }
    }

    pub(crate) const fn without_credentials(key: &'static str) -> Self {
        Self::new(key, &[], |_| Ok(Credentials::None))
    }

    pub(crate) fn has_credentials(&self) -> bool {
        !self.fields.is_empty()
    }

    /// The name of the derived Secret: the one that a Cluster's inline credentials are moved to.
    pub(crate) fn secret_name(&self, cluster: &str) -> String {
        format!("credential-{}-{cluster}", self.secret_infix)
    }
}

/// Makes [`Credentials`], a struct for each plain provider, and [`PROVIDERS`].
///
/// A plain provider needs all its fields. Each reads `name: "pointer into the block" => "key in the Secret"`.
macro_rules! providers {
    (
        plain { $($(#[$doc:meta])* $variant:ident($type:ident) = $key:literal {
            $($(#[$field_doc:meta])* $field:ident: $pointer:literal => $secret_key:literal,)*
        })* }
        with_exceptions { $($(#[$special_doc:meta])* $special:ident($special_type:ident) = $row:expr,)* }
        without_credentials { $($bare:literal),* }
    ) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug)]
            #[non_exhaustive]
            pub struct $type { $($(#[$field_doc])* pub $field: SecretString,)* }
            providers!(@convert $variant $type);
        )*
        $(providers!(@convert $special $special_type);)*

        /// The credentials of whichever provider a Cluster has. Each variant's content converts with
        /// `try_into`, for callers that expect one provider.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum Credentials {
            $($(#[$doc])* $variant($type),)*
            $($(#[$special_doc])* $special($special_type),)*
            /// The provider (`bringyourown`, `edge` or `fake`) has none.
            None,
        }

        pub(crate) static PROVIDERS: &[Provider] = &[
            $(Provider::new($key, &[$(field($pointer, $secret_key)),*], |lookup| {
                Ok(Credentials::$variant($type {
                    $($field: lookup.required(field($pointer, $secret_key))?,)*
                }))
            }),)*
            $($row,)*
            $(Provider::without_credentials($bare),)*
        ];
    };
    (@convert $variant:ident $type:ident) => {
        impl TryFrom<Credentials> for $type {
            type Error = Error;

            fn try_from(credentials: Credentials) -> Result<Self> {
                match credentials {
                    Credentials::$variant(credentials) => Ok(credentials),
                    _ => Err(Error::invalid(concat!("the Cluster's provider is not ", stringify!($variant)))),
                }
            }
        }
    };
}

providers! {
    plain {
        /// Alibaba Cloud.
        Alibaba(AlibabaCredentials) = "alibaba" {
            /// The access key's ID.
            access_key_id: "/accessKeyID" => "accessKeyId",
            /// The access key's secret.
            access_key_secret: "/accessKeySecret" => "accessKeySecret",
        }
        /// Anexia.
        Anexia(AnexiaCredentials) = "anexia" {
            /// The Engine token.
            token: "/token" => "token",
        }
        /// AWS. A role to assume is no credential: it stays in the Cluster.
        Aws(AwsCredentials) = "aws" {
            /// The access key's ID.
            access_key_id: "/accessKeyID" => "accessKeyId",
            /// The access key's secret.
            secret_access_key: "/secretAccessKey" => "secretAccessKey",
        }
        /// Azure.
        Azure(AzureCredentials) = "azure" {
            /// The tenant.
            tenant_id: "/tenantID" => "tenantID",
            /// The subscription.
            subscription_id: "/subscriptionID" => "subscriptionID",
            /// The service principal.
            client_id: "/clientID" => "clientID",
            /// The service principal's secret.
            client_secret: "/clientSecret" => "clientSecret",
        }
        /// Bare metal, through Tinkerbell.
        Baremetal(BaremetalCredentials) = "baremetal" {
            /// The Tinkerbell cluster's kubeconfig.
            kubeconfig: "/tinkerbell/kubeconfig" => "kubeConfig",
        }
        /// DigitalOcean.
        Digitalocean(DigitaloceanCredentials) = "digitalocean" {
            /// The API token.
            token: "/token" => "token",
        }
        /// Google Cloud.
        Gcp(GcpCredentials) = "gcp" {
            /// The service account's JSON key, in base64.
            service_account: "/serviceAccount" => "serviceAccount",
        }
        /// Hetzner Cloud.
        Hetzner(HetznerCredentials) = "hetzner" {
            /// The API token.
            token: "/token" => "token",
        }
        /// KubeVirt.
        Kubevirt(KubevirtCredentials) = "kubevirt" {
            /// The infra cluster's kubeconfig, in base64 or plain.
            kubeconfig: "/kubeconfig" => "kubeConfig",
        }
        /// Packet (Equinix Metal), which KKP had before 2.29.
        Packet(PacketCredentials) = "packet" {
            /// The API key.
            api_key: "/apiKey" => "apiKey",
            /// The project.
            project_id: "/projectID" => "projectID",
        }
    }
    with_exceptions {
        /// VMware Cloud Director.
        CloudDirector(CloudDirectorCredentials) = CLOUD_DIRECTOR,
        /// Nutanix.
        Nutanix(NutanixCredentials) = NUTANIX,
        /// OpenStack.
        Openstack(OpenstackCredentials) = OPENSTACK,
        /// vSphere.
        Vsphere(VsphereCredentials) = VSPHERE,
    }
    without_credentials { "bringyourown", "edge", "fake" }
}

const CLOUD_DIRECTOR: Provider = Provider {
    secret_infix: "vmware-cloud-director",
    logins: logins::CLOUD_DIRECTOR_LOGINS,
    ..Provider::new("vmwareclouddirector", logins::CLOUD_DIRECTOR_FIELDS, |lookup| {
        logins::cloud_director(lookup).map(Credentials::CloudDirector)
    })
};

const NUTANIX: Provider = Provider::new("nutanix", logins::NUTANIX_FIELDS, |lookup| {
    logins::nutanix(lookup).map(Credentials::Nutanix)
});

const OPENSTACK: Provider = Provider {
    logins: logins::OPENSTACK_LOGINS,
    needs_login: true,
    ..Provider::new("openstack", logins::OPENSTACK_FIELDS, |lookup| {
        logins::openstack(lookup).map(Credentials::Openstack)
    })
};

const VSPHERE: Provider = Provider::new("vsphere", logins::VSPHERE_FIELDS, |lookup| {
    logins::vsphere(lookup).map(Credentials::Vsphere)
});
