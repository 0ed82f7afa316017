//! Finds the parts of a JSON value that an adapter's keys name.

use serde_json::Value;

/// What each of `keys` leads to. A null counts as absent, and a list at the end is one value.
pub(super) fn find<'v>(value: &'v Value, keys: &str) -> Vec<&'v Value> {
    let follow = |key: &str| {
        let steps = key.split('.').filter(|step| !step.is_empty());
        steps.fold(vec![value], |found, step| items(found).filter_map(|parent| parent.get(step)).collect())
    };
    keys.split_whitespace().flat_map(follow).filter(|found| !found.is_null()).collect()
}

/// The values, with each list's items in its place.
pub(super) fn items(values: Vec<&Value>) -> impl Iterator<Item = &Value> {
    values.into_iter().flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

/// The texts that are not empty.
pub(super) fn texts<'v>(value: &'v Value, keys: &str) -> impl Iterator<Item = &'v str> + use<'v> {
    items(find(value, keys)).filter_map(Value::as_str).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_goes_through_lists() {
        for (value, keys, expected) in [
            (json!({"a": "x", "b": "y"}), "b a", &["y", "x"][..]),
            (json!({"a": [{"b": "x"}, {"b": ["y", "z"]}, "w"]}), "a.b", &["x", "y", "z"]),
            (json!(["x", {"a": "y"}]), ". a", &["x", "y"]),
            (json!({"a": null, "b": "", "c": 1}), "a b c d.e", &[]),
            (json!("x"), "", &[]),
        ] {
            assert_eq!(Vec::from_iter(texts(&value, keys)), expected, "{value} {keys}");
        }
    }
}
