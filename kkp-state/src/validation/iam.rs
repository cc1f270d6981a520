//! The rules for IAM policies, and for signing in with IAM.

use std::collections::BTreeSet;

use kkp_core::__private::model::member;
use kkp_core::ViolationKind;
use serde_json::Value;

use super::common::arn_resource;
use super::node::Node;

const ROLES: [&str; 8] =
    ["master", "control-plane", "apiserver", "node", "bastion", "etcd", "scheduler", "kubecontrollermanager"];

pub(super) fn rules(spec: &Node<'_>) {
    for (role, policy) in spec.at("additionalPolicies").entries() {
        known_role(role, &policy);
        statements(&policy);
    }
    for (role, policies) in spec.at("externalPolicies").entries() {
        known_role(role, &policies);
        for policy in policies.items() {
            policy.invalid_if(
                !arn_resource(policy.text()).starts_with("policy/"),
                "must be the ARN of a policy",
            );
        }
    }
    service_accounts(&spec.at("iam.serviceAccountExternalPermissions"));
    identity_mappings(&spec.at("authentication.aws"));
}

fn known_role(role: &str, node: &Node<'_>) {
    if !ROLES.contains(&role) {
        node.report_if(
            true,
            ViolationKind::Unsupported,
            &format!("must have one of the keys {}", ROLES.join(", ")),
        );
    }
}

fn statements(policy: &Node<'_>) {
    let Ok(statements) = serde_json::from_str::<Option<Vec<Value>>>(policy.text()) else {
        return policy.invalid_if(true, "must be a JSON list of policy statements");
    };
    let has_effect =
        |statement: &Value| matches!(member(statement, "Effect").as_str(), Some("Allow" | "Deny"));
    policy.by_version().invalid_if(
        !statements.iter().flatten().all(has_effect),
        "needs the Effect Allow or Deny in each statement",
    );
}

fn service_accounts(list: &Node<'_>) {
    let mut seen = BTreeSet::new();
    for account in list.items() {
        let is_first = seen.insert([account.at("namespace").required(), account.at("name").required()]);
        account.report_if(!is_first, ViolationKind::Duplicate, "names a service account twice");
        let aws = account.at("aws");
        let has_inline = aws.at("inlinePolicy").is_set();
        let has_managed = !aws.at("policyARNs").items().is_empty();
        aws.required_if(!has_inline && !has_managed, "needs an inlinePolicy or policyARNs");
        aws.by_version()
            .forbidden_if(has_inline && has_managed, "may have an inlinePolicy or policyARNs, not both");
    }
}

fn identity_mappings(authenticator: &Node<'_>) {
    let mappings = authenticator.at("identityMappings").items();
    let mode = authenticator.at("backendMode");
    mode.forbidden_if(
        !mappings.is_empty() && !mode.text().contains("CRD"),
        "must include CRD with identityMappings",
    );
    for arn in mappings.iter().map(|mapping| mapping.at("arn")) {
        let resource = arn_resource(arn.text());
        arn.invalid_if(
            !resource.starts_with("role/") && !resource.starts_with("user/"),
            "must be the ARN of a role or user",
        );
    }
}
