//! The credentials of each provider. Values are neither trimmed nor decoded.

mod logins;

use kkp_core::{Error, Result};
pub use logins::{
    CloudDirectorCredentials, CloudDirectorLogin, NutanixCredentials, OpenstackCredentials, OpenstackLogin,
    UserPassword, VsphereCredentials,
};
use secrecy::SecretString;

use crate::table::{Field, Provider, Rule};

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
                Ok(Credentials::$variant($type { $($field: lookup.required(field($pointer, $secret_key))?,)* }))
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

const fn field(pointer: &'static str, key: &'static str) -> Field {
    Field { pointer, key, rule: Rule::Always }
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
        CloudDirector(CloudDirectorCredentials) = logins::CLOUD_DIRECTOR,
        /// Nutanix.
        Nutanix(NutanixCredentials) = logins::NUTANIX,
        /// OpenStack.
        Openstack(OpenstackCredentials) = logins::OPENSTACK,
        /// vSphere.
        Vsphere(VsphereCredentials) = logins::VSPHERE,
    }
    without_credentials { "bringyourown", "edge", "fake" }
}
