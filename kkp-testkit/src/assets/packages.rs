//! The pinned packages that have the binaries.

/// A conda-forge package for linux-64, with its static binaries in `bin/`.
pub(crate) struct Package {
    pub(crate) file: &'static str,
    pub(crate) sha256: &'static str,
}

pub(crate) const KUBERNETES: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
};
pub(crate) const KUBECTL: Package = Package {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
};
pub(crate) const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
pub(crate) const MINIO: Package = Package {
    file: "minio-server-2025.01.20.14.49.07-hbcca054_1.conda",
    sha256: "64ec235861580506d91aea596e7459afe2587322567246a35b247318606db43b",
};
