//! The types of whole objects. Of their metadata, these have only what users edit.

use super::field_type::FieldType::{self, Map, Object, Text};
use super::table::{CLUSTER_SPEC, INSTANCE_GROUP_SPEC};

const METADATA: FieldType = Object(&[("annotations", Map(&Text)), ("labels", Map(&Text))]);

pub(crate) const CLUSTER: FieldType = Object(&[("metadata", METADATA), ("spec", CLUSTER_SPEC)]);

pub(crate) const INSTANCE_GROUP: FieldType = Object(&[("metadata", METADATA), ("spec", INSTANCE_GROUP_SPEC)]);
