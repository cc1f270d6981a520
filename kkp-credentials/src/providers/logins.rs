//! The providers with optional credentials or several ways to log in.

use kkp_core::Result;
use secrecy::{ExposeSecret, SecretString};

use super::field::{Field, Login, Rule, field};
use super::lookup::Lookup;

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

pub(super) const CLOUD_DIRECTOR_FIELDS: &[Field] = &[ORGANIZATION, VDC, API_TOKEN, USERNAME, PASSWORD];
pub(super) const CLOUD_DIRECTOR_LOGINS: &[Login] = &[
    Login { keys: &[API_TOKEN.key], shared_keys: &[] },
    Login { keys: &[USERNAME.key, PASSWORD.key], shared_keys: &[] },
];

pub(super) fn cloud_director(lookup: &Lookup<'_>) -> Result<CloudDirectorCredentials> {
    let login = match lookup.optional(API_TOKEN)? {
        Some(token) => CloudDirectorLogin::ApiToken(token),
        None => CloudDirectorLogin::Password(user(lookup, USERNAME, PASSWORD)?),
    };
    Ok(CloudDirectorCredentials {
        organization: lookup.required(ORGANIZATION)?,
        vdc: lookup.required(VDC)?,
        login,
    })
}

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

pub(super) const NUTANIX_FIELDS: &[Field] = &[USERNAME, PASSWORD, CSI_USERNAME, CSI_PASSWORD, PROXY_URL];

pub(super) fn nutanix(lookup: &Lookup<'_>) -> Result<NutanixCredentials> {
    let has_csi = CSI_USERNAME.has_parent(lookup.block);
    Ok(NutanixCredentials {
        user: user(lookup, USERNAME, PASSWORD)?,
        csi_user: if has_csi { Some(user(lookup, CSI_USERNAME, CSI_PASSWORD)?) } else { None },
        proxy_url: lookup.optional(PROXY_URL)?,
    })
}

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

pub(super) const OPENSTACK_FIELDS: &[Field] =
    &[APPLICATION_ID, APPLICATION_SECRET, TOKEN, USERNAME, PASSWORD, DOMAIN, PROJECT, PROJECT_ID];
pub(super) const OPENSTACK_LOGINS: &[Login] = &[
    Login { keys: &[APPLICATION_ID.key, APPLICATION_SECRET.key], shared_keys: &[] },
    Login { keys: &[TOKEN.key], shared_keys: &[DOMAIN.key] },
    Login { keys: &[USERNAME.key, PASSWORD.key], shared_keys: &[DOMAIN.key] },
];

pub(super) fn openstack(lookup: &Lookup<'_>) -> Result<OpenstackCredentials> {
    let without_project =
        |login, domain| OpenstackCredentials { login, domain, project: None, project_id: None };
    let for_config = lookup.options.generated_config;
    if let Some(id) = lookup.optional(APPLICATION_ID)? {
        let secret = lookup.required(APPLICATION_SECRET)?;
        let domain = if for_config { non_empty(lookup.required(DOMAIN)?) } else { None };
        return Ok(without_project(OpenstackLogin::ApplicationCredential { id, secret }, domain));
    }
    let domain = non_empty(lookup.required(DOMAIN)?);
    let token = if for_config {
        None
    } else if TOKEN.is_flagged_on(lookup.block) {
        lookup.inline(TOKEN)
    } else {
        lookup.stored(TOKEN)?
    };
    if let Some(token) = token {
        return Ok(without_project(OpenstackLogin::Token(token), domain));
    }
    let project_field = |field| match lookup.reference {
        Some(_) => lookup.required(field).map(non_empty),
        None => Ok(lookup.inline(field)),
    };
    let login = OpenstackLogin::Password(user(lookup, USERNAME, PASSWORD)?);
    Ok(OpenstackCredentials {
        login,
        domain,
        project: project_field(PROJECT)?,
        project_id: project_field(PROJECT_ID)?,
    })
}

fn non_empty(value: SecretString) -> Option<SecretString> {
    if value.expose_secret().is_empty() { None } else { Some(value) }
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

pub(super) const VSPHERE_FIELDS: &[Field] = &[USERNAME, PASSWORD, MANAGER_USERNAME, MANAGER_PASSWORD];

pub(super) fn vsphere(lookup: &Lookup<'_>) -> Result<VsphereCredentials> {
    if !lookup.options.generated_config
        && let Some(user) = datacenter_manager(lookup)
    {
        return Ok(VsphereCredentials { user });
    }
    let username = vsphere_value(lookup, USERNAME, MANAGER_USERNAME)?;
    let password = vsphere_value(lookup, PASSWORD, MANAGER_PASSWORD)?;
    Ok(VsphereCredentials { user: UserPassword { username, password } })
}

/// The datacenter's own management user, if it has a complete one.
fn datacenter_manager(lookup: &Lookup<'_>) -> Option<UserPassword> {
    let block = lookup.options.datacenter.as_ref()?.spec.extra.get("vsphere")?;
    Some(UserPassword {
        username: MANAGER_USERNAME.text(block)?.into(),
        password: MANAGER_PASSWORD.text(block)?.into(),
    })
}

/// The first value that is set, of the ordinary user's and the management user's.
fn vsphere_value(lookup: &Lookup<'_>, ordinary: Field, manager: Field) -> Result<SecretString> {
    enum Place {
        Inline(Field),
        Stored(Field),
    }
    use Place::{Inline, Stored};

    let order = if lookup.options.generated_config {
        [Inline(ordinary), Stored(ordinary), Inline(manager), Stored(manager)]
    } else {
        [Inline(manager), Inline(ordinary), Stored(manager), Stored(ordinary)]
    };
    for place in order {
        let value = match place {
            Inline(field) => lookup.inline(field),
            Stored(field) => lookup.stored(field)?,
        };
        if let Some(value) = value {
            return Ok(value);
        }
    }
    Err(lookup.missing(ordinary))
}
