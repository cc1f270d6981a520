//! What a Preset copies into a Cluster's block of each provider, under the same names.

pub(super) struct Copied {
    pub(super) provider: &'static str,
    /// The credentials. Where the Preset has none, the Cluster's is removed.
    pub(super) credentials: &'static [&'static str],
    /// Settings that are text. Where the Preset has none the Cluster's is emptied, since the CRD requires many.
    pub(super) texts: &'static [&'static str],
    /// Settings that are lists. Where the Preset has none, the Cluster's is removed.
    pub(super) lists: &'static [&'static str],
}

const fn row(
    provider: &'static str,
    credentials: &'static [&'static str],
    texts: &'static [&'static str],
) -> Copied {
    Copied { provider, credentials, texts, lists: &[] }
}

pub(super) const COPIED: [Copied; 14] = [
    row("alibaba", &["accessKeyID", "accessKeySecret"], &[]),
    row("anexia", &["token"], &[]),
    row(
        "aws",
        &["accessKeyID", "secretAccessKey"],
        &[
            "assumeRoleARN",
            "assumeRoleExternalID",
            "vpcID",
            "routeTableID",
            "instanceProfileName",
            "securityGroupID",
            "roleARN",
        ],
    ),
    row(
        "azure",
        &["tenantID", "subscriptionID", "clientID", "clientSecret"],
        &[
            "loadBalancerSKU",
            "resourceGroup",
            "vnetResourceGroup",
            "vnet",
            "subnet",
            "routeTable",
            "securityGroup",
        ],
    ),
    row("baremetal", &[], &[]),
    row("digitalocean", &["token"], &[]),
    row("fake", &["token"], &[]),
    row("gcp", &["serviceAccount"], &["network", "subnetwork"]),
    row("hetzner", &["token"], &["network"]),
    row("kubevirt", &["kubeconfig"], &["vpcName", "subnetName"]),
    row("nutanix", &["username", "password"], &[]),
    row(
        "openstack",
        &[
            "username",
            "password",
            "domain",
            "project",
            "projectID",
            "applicationCredentialID",
            "applicationCredentialSecret",
            "useToken",
        ],
        &["network", "subnetID", "routerID", "floatingIPPool", "securityGroups"],
    ),
    Copied {
        lists: &["ovdcNetworks"],
        ..row("vmwareclouddirector", &["organization", "vdc", "username", "password", "apiToken"], &[])
    },
    Copied {
        lists: &["networks"],
        ..row(
            "vsphere",
            &["username", "password"],
            &["vmNetName", "datastore", "datastoreCluster", "resourcePool", "basePath"],
        )
    },
];
