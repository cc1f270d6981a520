//! The providers with optional credentials or several ways to log in.

use kkp_core::Result;
use secrecy::{ExposeSecret, SecretString};

use super::{Credentials, field};
use crate::lookup::Lookup;
use crate::table::{Field, Login, Provider, Rule};

const USERNAME: Field = field("/username", "username");
const PASSWORD: Field = field("/password", "password");

/// A user name with its password.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UserPassword {
    /// The user name.
    pub username: SecretString,
    /// The password.
    pub password: SecretString,
}

fn user(lookup: &Lookup<'_>, username: Field, password: Field) -> Result<UserPassword> {
    Ok(UserPassword { username: lookup.required(username)?, password: lookup.required(password)? })
}

/// VMware Cloud Director.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CloudDirectorCredentials {
    /// The organization.
    pub organization: SecretString,
    /// The virtual datacenter.
    pub vdc: SecretString,
    /// How to log in.
    pub login: CloudDirectorLogin,
}

/// A way to log in to Cloud Director.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CloudDirectorLogin {
    /// An API token, which wins over a password.
    ApiToken(SecretString),
    /// A user name and password.
    Password(UserPassword),
}

const ORGANIZATION: Field = field("/organization", "organization");
const VDC: Field = field("/vdc", "vdc");
const API_TOKEN: Field = field("/apiToken", "apiToken");

pub(super) const CLOUD_DIRECTOR: Provider = Provider {
    secret_infix: "vmware-cloud-director",
    logins: &[
        Login { keys: &[API_TOKEN.key], with: &[] },
        Login { keys: &[USERNAME.key, PASSWORD.key], with: &[] },
    ],
    ..Provider::new("vmwareclouddirector", &[ORGANIZATION, VDC, API_TOKEN, USERNAME, PASSWORD], |lookup| {
        let login = match lookup.optional(API_TOKEN)? {
            Some(token) => CloudDirectorLogin::ApiToken(token),
            None => CloudDirectorLogin::Password(user(lookup, USERNAME, PASSWORD)?),
        };
        let (organization, vdc) = (lookup.required(ORGANIZATION)?, lookup.required(VDC)?);
        Ok(Credentials::CloudDirector(CloudDirectorCredentials { organization, vdc, login }))
    })
};

/// Nutanix.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NutanixCredentials {
    /// The Prism Central user.
    pub user: UserPassword,
    /// The Prism Element user, if the Cluster has a `csi` block.
    pub csi_user: Option<UserPassword>,
    /// A proxy, whose URL may hold a password.
    pub proxy_url: Option<SecretString>,
}

const CSI_USERNAME: Field = Field { rule: Rule::WithParent, ..field("/csi/username", "csiUsername") };
const CSI_PASSWORD: Field = Field { rule: Rule::WithParent, ..field("/csi/password", "csiPassword") };
const PROXY_URL: Field = Field { rule: Rule::IfSet, ..field("/proxyURL", "proxyURL") };

pub(super) const NUTANIX: Provider =
    Provider::new("nutanix", &[USERNAME, PASSWORD, CSI_USERNAME, CSI_PASSWORD, PROXY_URL], |lookup| {
        let has_csi = CSI_USERNAME.has_parent(&lookup.block.json);
        Ok(Credentials::Nutanix(NutanixCredentials {
            user: user(lookup, USERNAME, PASSWORD)?,
            csi_user: has_csi.then(|| user(lookup, CSI_USERNAME, CSI_PASSWORD)).transpose()?,
            proxy_url: lookup.optional(PROXY_URL)?,
        }))
    });

/// OpenStack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenstackCredentials {
    /// How to log in.
    pub login: OpenstackLogin,
    /// The domain, which an application credential does not need for API calls.
    pub domain: Option<SecretString>,
    /// The project's name, for a login by password.
    pub project: Option<SecretString>,
    /// The project's ID, for a login by password.
    pub project_id: Option<SecretString>,
}

/// A way to log in to OpenStack, in order of precedence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum OpenstackLogin {
    /// An application credential.
    ApplicationCredential {
        /// Its ID.
        id: SecretString,
        /// Its secret.
        secret: SecretString,
    },
    /// A token. Generated configuration never uses one.
    Token(SecretString),
    /// A user name and password.
    Password(UserPassword),
}

const APPLICATION_ID: Field = field("/applicationCredentialID", "applicationCredentialID");
const APPLICATION_SECRET: Field = field("/applicationCredentialSecret", "applicationCredentialSecret");
const TOKEN: Field = Field { rule: Rule::Flagged("/useToken"), ..field("/token", "token") };
const DOMAIN: Field = field("/domain", "domain");
const PROJECT: Field = Field { rule: Rule::Formerly("tenant"), ..field("/project", "project") };
const PROJECT_ID: Field = Field { rule: Rule::Formerly("tenantID"), ..field("/projectID", "projectID") };

pub(super) const OPENSTACK: Provider = Provider {
    logins: &[
        Login { keys: &[APPLICATION_ID.key, APPLICATION_SECRET.key], with: &[] },
        Login { keys: &[TOKEN.key], with: &[DOMAIN.key] },
        Login { keys: &[USERNAME.key, PASSWORD.key], with: &[DOMAIN.key] },
    ],
    needs_login: true,
    ..Provider::new(
        "openstack",
        &[APPLICATION_ID, APPLICATION_SECRET, TOKEN, USERNAME, PASSWORD, DOMAIN, PROJECT, PROJECT_ID],
        |lookup| openstack(lookup).map(Credentials::Openstack),
    )
};

fn openstack(lookup: &Lookup<'_>) -> Result<OpenstackCredentials> {
    let filled = |value: SecretString| Some(value).filter(|value| !value.expose_secret().is_empty());
    let scopeless =
        |login, domain| Ok(OpenstackCredentials { login, domain, project: None, project_id: None });
    let for_config = lookup.options.generated_config;
    if let Some(id) = lookup.optional(APPLICATION_ID)? {
        let login =
            OpenstackLogin::ApplicationCredential { id, secret: lookup.required(APPLICATION_SECRET)? };
        return scopeless(login, if for_config { filled(lookup.required(DOMAIN)?) } else { None });
    }
    let domain = filled(lookup.required(DOMAIN)?);
    let token = match (for_config, TOKEN.is_flagged_on(&lookup.block.json)) {
        (true, _) => None,
        (false, true) => lookup.inline(TOKEN),
        (false, false) => lookup.stored(TOKEN)?,
    };
    if let Some(token) = token {
        return scopeless(OpenstackLogin::Token(token), domain);
    }
    let scope = |field| match lookup.block.reference {
        Some(_) => lookup.required(field).map(filled),
        None => Ok(lookup.inline(field)),
    };
    let login = OpenstackLogin::Password(user(lookup, USERNAME, PASSWORD)?);
    Ok(OpenstackCredentials { login, domain, project: scope(PROJECT)?, project_id: scope(PROJECT_ID)? })
}

/// vSphere.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VsphereCredentials {
    /// For API calls the management user, if there is one; for generated configuration the ordinary one.
    pub user: UserPassword,
}

const MANAGER_USERNAME: Field = field("/infraManagementUser/username", "infraManagementUserUsername");
const MANAGER_PASSWORD: Field = field("/infraManagementUser/password", "infraManagementUserPassword");

pub(super) const VSPHERE: Provider =
    Provider::new("vsphere", &[USERNAME, PASSWORD, MANAGER_USERNAME, MANAGER_PASSWORD], |lookup| {
        vsphere(lookup).map(|user| Credentials::Vsphere(VsphereCredentials { user }))
    });

fn vsphere(lookup: &Lookup<'_>) -> Result<UserPassword> {
    let for_config = lookup.options.generated_config;
    let datacenter = lookup.options.datacenter.as_ref().filter(|_| !for_config);
    if let Some(block) = datacenter.and_then(|datacenter| datacenter.spec.extra.get("vsphere"))
        && let (Some(username), Some(password)) = (MANAGER_USERNAME.text(block), MANAGER_PASSWORD.text(block))
    {
        return Ok(UserPassword { username: username.into(), password: password.into() });
    }
    let pick = |ordinary: Field, manager: Field| {
        let (inline, stored) = (false, true);
        let order = if for_config {
            [(ordinary, inline), (ordinary, stored), (manager, inline), (manager, stored)]
        } else {
            [(manager, inline), (ordinary, inline), (manager, stored), (ordinary, stored)]
        };
        let mut found = order.into_iter().filter_map(|(field, is_stored)| {
            if is_stored { lookup.stored(field).transpose() } else { lookup.inline(field).map(Ok) }
        });
        found.next().unwrap_or_else(|| Err(lookup.missing(ordinary)))
    };
    Ok(UserPassword {
        username: pick(USERNAME, MANAGER_USERNAME)?,
        password: pick(PASSWORD, MANAGER_PASSWORD)?,
    })
}
