//! Our YAML against readers that are not ours. kubectl has the Go library that kOps uses.

use kkp_state::Manifest;
use kkp_state::model::to_yaml;
use kkp_testkit::ControlPlane;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::fixture::seeded;

fn tricky_text() -> impl Strategy<Value = String> {
    let words = "(?i)(y|n|yes|no|on|off|true|null|~|<<|=|\\.inf|\\.nan|---|\\.\\.\\.)";
    prop_oneof![
        words,
        "[-+0-9_.:exob]{1,6}",
        "20[0-9]{2}-[0-9]{1,2}-[0-9]{1,2}( 1:00:00)?",
        "[ \t\n\r#:'\"a-]{0,8}",
        any::<String>(),
        "(?s).{0,6}"
    ]
}

fn samples<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    proptest::collection::vec(strategy, count).new_tree(&mut TestRunner::new(seeded())).unwrap().current()
}

/// The list under `cases`.
async fn as_go_reads(document: &str) -> Vec<Value> {
    let convert = ["patch", "--local", "--filename=-", "--type=merge", "--patch={}", "--output=json"];
    let json = ControlPlane::shared().await.unwrap().kubectl(&convert, document).await.unwrap();
    serde_json::from_value(serde_json::from_str::<Value>(&json).unwrap()["cases"].take()).unwrap()
}

#[tokio::test]
async fn go_reads_any_string_that_we_write() {
    let pairs = samples((tricky_text(), tricky_text()), 5000).into_iter();
    let cases: Vec<_> = pairs.map(|(key, value)| json!({&key: [value, {&value: key}]})).collect();
    let read =
        as_go_reads(&to_yaml(&json!({"apiVersion": "v1", "kind": "Cases", "cases": cases})).unwrap()).await;
    assert_eq!(read.len(), cases.len());
    for (read, written) in read.iter().zip(&cases) {
        assert_eq!(read, written);
    }
}

#[tokio::test]
async fn we_read_line_and_paragraph_separators_as_go_writes_them() {
    let texts = samples("[ab '\n\u{2028}\u{2029}]{1,7}", 3000);
    let document = json!({"apiVersion": "v1", "kind": "Cases", "cases": texts.iter().map(|text| json!({"text": text, "z": 1})).collect::<Vec<_>>()});
    let convert = ["patch", "--local", "--filename=-", "--type=merge", "--patch={}", "--output=yaml"];
    let written =
        ControlPlane::shared().await.unwrap().kubectl(&convert, to_yaml(&document).unwrap()).await.unwrap();
    assert!(written.contains('\u{2028}'));
    let ours = Manifest::parse(&written).unwrap().addons.remove(0);
    for (index, theirs) in as_go_reads(&written).await.iter().enumerate() {
        assert_eq!(ours["cases"][index], *theirs, "{:?}", texts[index]);
    }
}

#[tokio::test]
async fn we_read_unquoted_values_as_go_does() {
    let plain = prop_oneof![
        "(?i)(y|n|yes|no|on|off|true|false|null|~)",
        "[-+]?[0-9_.][-+0-9_.:eExXoObB]{0,4}[0-9a-f]",
        "-?[0-9]{1,15}",
        "20[0-9]{2}-[0-9]{1,2}-[0-9]{1,2}([ T]1:00:00Z?)?",
    ];
    let scalars = samples(plain, 10_000);
    let document = format!("apiVersion: v1\nkind: Cases\ncases:\n- {}\n", scalars.join("\n- "));
    let (ours, theirs) = (Manifest::parse(&document).unwrap().addons.remove(0), as_go_reads(&document).await);
    for (index, scalar) in scalars.iter().enumerate() {
        // Go's JSON keeps no difference between a large whole float and an integer.
        let comparable = |value: &Value| value.as_f64().map_or_else(|| value.clone(), Value::from);
        assert_eq!(comparable(&ours["cases"][index]), comparable(&theirs[index]), "{scalar}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]
    #[test]
    fn any_string_survives_a_yaml_1_1_reader(key in tricky_text(), value in tricky_text()) {
        let document = json!({"spec": {&key: value, "list": [key]}});
        let options = serde_saphyr::options! { legacy_octal_numbers: true };
        prop_assert_eq!(serde_saphyr::from_str_with_options::<Value>(&to_yaml(&document).unwrap(), options).unwrap(), document);
    }
}
