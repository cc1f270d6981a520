//! The parsers that the crates share.

use std::time::Duration;

use kkp_core::__private::syntax::yaml::{self, Limits};
use kkp_core::__private::syntax::{duration, encoding};
use proptest::prelude::*;
use serde_json::{Value, json};

fn read(text: impl AsRef<[u8]>) -> kkp_core::Result<Vec<Value>> {
    Ok(yaml::read(text.as_ref(), Limits::of_size(1 << 20))?
        .into_iter()
        .map(|document| document.value)
        .collect())
}

#[test]
fn yaml_has_the_values_that_go_sees() {
    let values = read("--- # note\n---\nbase: &b {x: 1}\nuse: {<<: *b, z: [yes, Off, yEs, 010, 0x1f, 1_000, ~, '1', 1.5, 2001-02-03]}").unwrap();
    assert_eq!(
        values.last().unwrap()["use"],
        json!({"x": 1, "z": [true, false, "yEs", 8, 31, 1000, null, "1", 1.5, "2001-02-03"]})
    );
    assert!(read("a: 1\n b: 2").unwrap_err().to_string().contains("line 2"));
}

#[test]
fn durations_follow_go() {
    for (text, millis) in
        [("1h30m", 5_400_000), ("1.5s", 1500), (".5m", 30_000), ("0", 0), ("-3s", 0), ("+2000us", 2)]
    {
        assert_eq!(duration::parse(text), Some(Duration::from_millis(millis)), "{text}");
    }
    for text in ["", "5", "1d", "s", ".s", "1.2.3s", "1 s", "9999999h"] {
        assert_eq!(duration::parse(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn any_text_survives_writing_and_reading(key in any::<String>(), value in "(?s)[ -~\n\t\r]{0,12}|.{0,12}", number in any::<i64>()) {
        let document = json!({&key: [value, {&value: key}, number, [], {}, [[null]]]});
        prop_assert_eq!(read(yaml::write(&document)).unwrap(), [document]);
    }

    #[test]
    fn whatever_yaml_is_read_can_be_written(noise in "[a1 \n:\\[\\]{},&*<|>'\"#!?.-]{0,24}") {
        for document in read(noise).unwrap_or_default().into_iter().filter(Value::is_object) {
            prop_assert_eq!(read(yaml::write(&document)).unwrap(), [document]);
        }
    }

    #[test]
    fn utf_16_reads_as_utf_8_does(text in "\\PC*", noise in any::<Vec<u8>>()) {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(order).collect();
            prop_assert_eq!(encoding::decode(&bytes).unwrap(), &*text);
        }
        prop_assert!(encoding::decode(&noise).map_or(true, |decoded| decoded.len() <= noise.len() * 2));
    }

    #[test]
    fn durations_add_up(minutes in 0..9999_u64, millis in 0..9999_u64, noise in "[0-9.hmsµ+-]{0,30}") {
        prop_assert_eq!(duration::parse(&format!("{minutes}m{millis}ms")), Some(Duration::from_millis(minutes * 60_000 + millis)));
        prop_assert!(duration::parse(&noise).is_none_or(|parsed| parsed.as_nanos() < 1 << 63));
    }
}
