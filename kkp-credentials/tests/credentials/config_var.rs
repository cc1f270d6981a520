//! Settings that are a value or a reference: their JSON forms and their resolution.

use std::time::Duration;

use kkp_core::Environment;
use kkp_credentials::MemorySecrets;
use kkp_credentials::config_var::{ConfigVarBool, ConfigVarResolver, ConfigVarString, KeyRef};
use kkp_credentials::secrecy::ExposeSecret;
use proptest::prelude::*;
use serde_json::{Value, from_value, json};

#[test]
fn both_forms_read_and_write_as_in_go() {
    let reference = json!({"namespace": "n", "name": "s", "key": "k"});
    for (input, as_string, as_bool) in [
        (json!("true"), Some(json!("true")), None),
        (json!(false), Some(json!("false")), Some(json!(false))),
        (json!(1.5), Some(json!("1.5")), None),
        (Value::Null, Some(json!("")), Some(Value::Null)),
        (json!({"unknown": 1, "secretKeyRef": {}}), Some(json!("")), Some(Value::Null)),
        (
            json!({"VALUE": "a", "secretkeyref": reference}),
            Some(json!({"value": "a", "secretKeyRef": reference})),
            None,
        ),
        (
            json!({"value": false, "configMapKeyRef": {"name": "c"}}),
            None,
            Some(json!({"value": false, "configMapKeyRef": {"name": "c"}})),
        ),
        (json!([]), None, None),
    ] {
        assert_eq!(
            from_value::<ConfigVarString>(input.clone()).ok().map(|var| json!(var)),
            as_string,
            "{input}"
        );
        assert_eq!(from_value::<ConfigVarBool>(input.clone()).ok().map(|var| json!(var)), as_bool, "{input}");
    }
}

#[tokio::test]
async fn the_first_complete_source_decides_and_a_broken_one_is_an_error() {
    let source = MemorySecrets::new();
    source.insert("n", "s", [("k", "secret"), ("empty", ""), ("flag", "T"), ("padded", "true\n")]);
    source.insert_config_map("n", "c", [("k", "1h30m")]);
    let resolver = ConfigVarResolver::new(source).with_environment(Environment::from_iter([
        ("TEXT", "env"),
        ("FLAG", "1"),
        ("BLANK", ""),
    ]));
    let to = |name, key| KeyRef::new("n", name, key);
    let mut var = ConfigVarString::from("value");
    let text = async |var: &ConfigVarString| {
        resolver.string_or_env(var, "TEXT").await.map(|text| text.expose_secret().to_owned())
    };
    assert_eq!(text(&var).await.unwrap(), "value");
    var.config_map_key_ref = Some(to("c", "k"));
    assert_eq!(resolver.duration(&var, Duration::ZERO).await.unwrap().as_secs(), 5400);
    for (key, expected) in
        [("k", Some("secret")), ("", Some("1h30m")), ("empty", Some("env")), ("absent", None)]
    {
        var.secret_key_ref = Some(to("s", key));
        assert_eq!(text(&var).await.ok().as_deref(), expected);
    }
    assert_eq!(resolver.duration(&"-1s".into(), Duration::MAX).await.unwrap(), Duration::MAX);

    for (var, variable, expected) in [
        (ConfigVarBool::from_secret(to("s", "flag")), "UNSET", Some(true)),
        (ConfigVarBool::from_secret(to("s", "padded")), "FLAG", None),
        (ConfigVarBool::from_value(false), "FLAG", Some(false)),
        (ConfigVarBool::default(), "FLAG", Some(true)),
        (ConfigVarBool::default(), "UNSET", Some(false)),
        (ConfigVarBool::default(), "BLANK", None),
    ] {
        assert_eq!(resolver.boolean_or_env(&var, variable).await.ok(), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn any_text_survives_without_the_escapes_that_go_refuses(text in "[\"/\n😀a-z]{0,9}", more in any::<String>()) {
        let written = serde_json::to_string(&ConfigVarString::from(&*text)).unwrap();
        prop_assert!(!written.contains("\\/") && !written.contains("\\ud"));
        let read: ConfigVarString = serde_json::from_str(&serde_json::to_string(&ConfigVarString::from(&*more)).unwrap()).unwrap();
        prop_assert_eq!(read.value.expose_secret(), more);
    }
}
