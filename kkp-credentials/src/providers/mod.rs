//! The credentials of each provider. Values are neither trimmed nor decoded.

pub(crate) mod block;
pub(crate) mod field;
mod logins;
pub(crate) mod lookup;
pub(crate) mod options;
pub(crate) mod table;

pub use logins::{
    CloudDirectorCredentials, CloudDirectorLogin, NutanixCredentials, OpenstackCredentials, OpenstackLogin,
    UserPassword, VsphereCredentials,
};
pub use table::{
    AlibabaCredentials, AnexiaCredentials, AwsCredentials, AzureCredentials, BaremetalCredentials,
    Credentials, DigitaloceanCredentials, GcpCredentials, HetznerCredentials, KubevirtCredentials,
    PacketCredentials,
};
