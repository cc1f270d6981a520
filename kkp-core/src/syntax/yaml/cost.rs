//! The limits on a YAML file, and what its values cost in memory.

use serde_json::Value;

/// A slot in a list or map, with the room that growing leaves unused.
pub(super) const NODE_COST: usize = 64;

/// A map takes room for eleven entries with its first. That is why dense YAML is so much larger in memory.
pub(super) const MAP_COST: usize = 576;

/// How much input is taken.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most bytes of input, and also the most that its aliases may expand to.
    pub size: usize,
    /// The deepest nesting.
    pub depth: usize,
}

impl Limits {
    /// This many bytes, and 128 levels.
    pub const fn of_size(size: usize) -> Self {
        Self { size, depth: 128 }
    }

    /// The most memory that the values of one file may take. Ordinary YAML takes 10 to 20 times its size.
    pub fn memory(self) -> usize {
        self.size.max(1 << 20).saturating_mul(26)
    }
}

/// How much a value takes up.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    /// In bytes, without the room that maps keep free.
    pub(super) bytes: usize,
    pub(super) maps: usize,
    /// The entries of all its maps.
    pub(super) entries: usize,
    pub(super) depth: usize,
}

impl Extent {
    pub(super) fn memory(self) -> usize {
        self.bytes + self.maps * MAP_COST
    }

    fn with_child(self, key: &str, value: &Value) -> Self {
        let child = measure(value);
        Self {
            bytes: self.bytes + key.len() + child.bytes,
            maps: self.maps + child.maps,
            entries: self.entries + child.entries,
            depth: self.depth.max(child.depth + 1),
        }
    }
}

pub(super) fn measure(value: &Value) -> Extent {
    let scalar = Extent { bytes: NODE_COST, ..Extent::default() };
    let list = Extent { depth: 1, ..scalar };
    match value {
        Value::Array(items) => items.iter().fold(list, |sum, item| sum.with_child("", item)),
        Value::Object(fields) => {
            let map = Extent { maps: 1, entries: fields.len(), ..list };
            fields.iter().fold(map, |sum, (key, item)| sum.with_child(key, item))
        }
        Value::String(text) => Extent { bytes: NODE_COST + text.len(), ..scalar },
        _ => scalar,
    }
}

/// Roughly how many bytes of memory a value takes.
pub fn memory_of(value: &Value) -> usize {
    measure(value).memory()
}

/// What a JSON text would take up, counted without building it. A repeated key counts as an entry.
pub(super) fn measure_json(text: &str) -> Extent {
    let mut extent = Extent { bytes: text.len(), ..Extent::default() };
    let mut is_in_string = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            _ if is_in_string => {}
            b'{' => extent.maps += 1,
            b':' => extent.entries += 1,
            b',' => extent.bytes += NODE_COST,
            b'[' => extent.bytes += 2 * NODE_COST,
            _ => {}
        }
    }
    extent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_counted_outside_its_strings() {
        for (text, maps, entries) in
            [(r#"{"a": {"b": 1}}"#, 2, 2), (r#"["{:", "\":{"]"#, 0, 0), (r#"{"a": 1, "a": 2}"#, 1, 2)]
        {
            let extent = measure_json(text);
            assert_eq!((extent.maps, extent.entries), (maps, entries), "{text}");
        }
    }
}
