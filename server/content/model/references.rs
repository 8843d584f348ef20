//! The items of a field that lists pages, files or users.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

/// The items in the `text` of a YAML list, without their quotes.
pub(in crate::content) fn find_list_items(text: &str) -> Vec<Range<usize>> {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^- +(?:[>|]\n +)?['"]?([^\n]*?)['"]? *$"#).expect("the pattern is valid")
    });
    ITEM.captures_iter(text).filter_map(|parts| Some(parts.get(1)?.range())).collect()
}

/// The items in `value`: a list, the text of a YAML list, or a text with commas between them.
pub(crate) fn list_references(value: &Value) -> Vec<&str> {
    let items: Vec<_> = match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        Value::String(text) if text.starts_with("- ") => {
            find_list_items(text).into_iter().filter_map(|range| text.get(range)).collect()
        }
        Value::String(text) => text.split(',').collect(),
        _ => Vec::new(),
    };
    items.into_iter().map(str::trim).filter(|item| !item.is_empty()).collect()
}
