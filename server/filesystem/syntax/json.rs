//! JSON: front matter, and Kirby's blocks and layouts.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use super::{
    ParseError,
    outline::{OutlineChild, OutlineNode, Patcher, ValueFormatter, slice_text},
};

struct JsonFormatter;

impl ValueFormatter for JsonFormatter {
    fn inline(&self, value: &Value, _old: &str) -> String {
        value.to_string()
    }

    fn key(&self, key: &str) -> String {
        format!("{}: ", Value::from(key))
    }
}

pub(super) fn to_parse_error(error: serde_json::Error) -> ParseError {
    ParseError::new(error.line(), format!("bad JSON: {error}"))
}

/// `text`, which holds `old`, changed to hold `new`.
pub(super) fn edit_json(text: &str, old: &Value, new: &Value) -> String {
    let patched = |in_place| {
        let root = build_outline(text, serde_json::from_str(text).ok()?)?;
        let patched =
            Patcher { text, formatter: &JsonFormatter, in_place }.patch_document(&root, old, new)?;
        (serde_json::from_str::<Value>(&patched).ok()? == *new).then_some(patched)
    };
    let serialize_whole = || if text.contains('\n') { format!("{new:#}") } else { new.to_string() };
    patched(true).or_else(|| patched(false)).unwrap_or_else(serialize_whole)
}

/// `raw` is a slice of `text`, so its address gives its offset.
fn build_outline(text: &str, raw: &RawValue) -> Option<OutlineNode> {
    let source = raw.get();
    let start = source.as_ptr().addr() - text.as_ptr().addr();
    let mut members: Vec<(Option<String>, &RawValue)> = match source.bytes().next()? {
        b'[' => serde_json::from_str::<Vec<_>>(source).ok()?.into_iter().map(|item| (None, item)).collect(),
        b'{' => {
            let entries: BTreeMap<String, _> = serde_json::from_str(source).ok()?;
            entries.into_iter().map(|(key, value)| (Some(key), value)).collect()
        }
        _ => Vec::new(),
    };
    members.sort_by_key(|(_, value)| value.get().as_ptr());
    let mut children = Vec::new();
    let mut previous_end = start;
    for (key, value) in members {
        let node = build_outline(text, value)?;
        let start = if key.is_some() {
            previous_end + slice_text(text, previous_end..node.span.start).find('"')?
        } else {
            node.span.start
        };
        previous_end = node.span.end;
        children.push(OutlineChild { key, start, node });
    }
    Some(OutlineNode { span: start..start + source.len(), block: false, children })
}
