//! The DataVolumes of a VM, and how they are attached.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::surroundings::Surroundings;
use crate::machine::spec::settings::{Disk, KubevirtSpec, PrimaryDisk};
use crate::machine::spec::vars::text;

pub(super) struct Storage {
    pub(super) templates: Vec<Value>,
    pub(super) volumes: Vec<Value>,
}

pub(crate) fn user_data_secret(vm: &str) -> String {
    format!("userdata-{vm}")
}

/// The Secret from which CDI takes whole header lines.
pub(crate) fn header_secret(vm: &str) -> String {
    format!("headers-{vm}")
}

pub(super) fn storage(
    vm: &str,
    spec: &KubevirtSpec,
    surroundings: &Surroundings,
    annotations: &BTreeMap<String, String>,
) -> Storage {
    let primary = &spec.primary_disk;
    let target = if text(&primary.storage_target) == "pvc" { "pvc" } else { "storage" };
    let source = image_source(vm, primary, &surroundings.namespace);
    let mut boot = json!({"metadata": {"name": vm}, "spec": {"source": source, target: claim(&primary.disk, surroundings)}});
    if !annotations.is_empty() {
        boot["metadata"]["annotations"] = json!(annotations);
    }
    let mut storage = Storage {
        templates: vec![boot],
        volumes: vec![
            json!({"name": "datavolumedisk", "dataVolume": {"name": vm}}),
            json!({"name": "cloudinitdisk", "cloudInitNoCloud": {"secretRef": {"name": user_data_secret(vm)}}}),
        ],
    };
    for (index, disk) in spec.secondary_disks.iter().enumerate() {
        let name = format!("{vm}-secondarydisk{index}");
        let content = json!({"source": {"blank": {}}, "pvc": claim(disk, surroundings)});
        storage.templates.push(json!({"metadata": {"name": name}, "spec": content}));
        storage.volumes.push(json!({"name": name, "dataVolume": {"name": name}}));
    }
    storage
}

fn claim(disk: &Disk, surroundings: &Surroundings) -> Value {
    let class = text(&disk.storage_class);
    let mode = match text(&disk.access_mode) {
        "" if surroundings.shareable_classes.contains(class) => "ReadWriteMany",
        "" => "ReadWriteOnce",
        given => given,
    };
    let mut claim = json!({"accessModes": [mode], "resources": {"requests": {"storage": text(&disk.size)}}});
    if !class.is_empty() {
        claim["storageClassName"] = class.into();
    }
    claim
}

fn image_source(vm: &str, primary: &PrimaryDisk, namespace: &str) -> Value {
    let image = text(&primary.image);
    let source = match text(&primary.source) {
        "" if image.starts_with("docker://") || image.starts_with("oci-archive://") => "registry",
        "" if image.contains("://") || image.starts_with('/') => "http",
        given => given,
    };
    match source {
        "http" => json!({"http": download(vm, primary)}),
        "registry" => {
            let method =
                Some(text(&primary.pull_method)).filter(|method| !method.is_empty()).unwrap_or("node");
            json!({"registry": {"url": image, "pullMethod": method}})
        }
        _ => {
            let (namespace, name) = image.split_once('/').unwrap_or((namespace, image));
            json!({"pvc": {"namespace": namespace, "name": name}})
        }
    }
}

fn download(vm: &str, primary: &PrimaryDisk) -> Value {
    let mut http = json!({"url": text(&primary.image)});
    if !primary.extra_headers.is_empty() {
        http["extraHeaders"] = json!(primary.extra_headers);
    }
    if !text(&primary.extra_headers_secret).is_empty() {
        http["secretExtraHeaders"] = json!([header_secret(vm)]);
    }
    if !text(&primary.credentials_secret).is_empty() {
        http["secretRef"] = text(&primary.credentials_secret).into();
    }
    http
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_image_tells_its_source_unless_that_is_given() {
        for (source, image, expected) in [
            ("", "https://a/b", json!({"http": {"url": "https://a/b"}})),
            ("", "docker://a/b", json!({"registry": {"url": "docker://a/b", "pullMethod": "node"}})),
            ("", "golden", json!({"pvc": {"namespace": "ns", "name": "golden"}})),
            ("", "images/golden", json!({"pvc": {"namespace": "images", "name": "golden"}})),
            ("http", "a/b", json!({"http": {"url": "a/b"}})),
        ] {
            let primary = PrimaryDisk { source: source.into(), ..PrimaryDisk::new(image, "1Gi", "fast") };
            assert_eq!(image_source("vm", &primary, "ns"), expected);
        }
    }
}
