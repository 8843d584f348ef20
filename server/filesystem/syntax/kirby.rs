//! Kirby's text files. Every value is text, except that blocks, layouts, structures and lists of
//! references are read as lists.

use serde_json::Value;
use std::{collections::HashMap, ops::Range};

use super::{
    Fields, json,
    outline::{Splices, slice_text},
    spyc::{edit_spyc_list, is_block, parse_spyc, serialize_spyc},
};

const DIVIDER: &str = "\n----";
/// What Kirby trims, which is less than Unicode's white space.
const SPACE: [char; 6] = [' ', '\t', '\n', '\r', '\0', '\x0b'];

struct FieldSpan {
    key: String,
    /// From the divider before it to the one after.
    span: Range<usize>,
    after_colon: usize,
    value: Range<usize>,
}

fn split_fields(text: &str) -> Vec<FieldSpan> {
    let mut fields = Vec::new();
    let mut start = 0;
    for part in text.split(DIVIDER) {
        if let Some((label, rest)) =
            part.split_once(':').filter(|(label, _)| !normalize_key(label).is_empty())
        {
            let after_colon = start + label.len() + 1;
            let value = rest.trim_matches(SPACE);
            let end = after_colon + rest.trim_end_matches(SPACE).len();
            let span = start..start + part.len();
            fields.push(FieldSpan {
                key: normalize_key(label),
                span,
                after_colon,
                value: end - value.len()..end,
            });
        }
        start += part.len() + DIVIDER.len();
    }
    fields
}

fn normalize_key(label: &str) -> String {
    // Before the key's own line there may be the rest of a longer divider.
    let label = label
        .split_once('\n')
        .filter(|(rest, _)| rest.trim().bytes().all(|byte| byte == b'-'))
        .map_or(label, |(_, own)| own);
    label.trim_matches(SPACE).to_ascii_lowercase().replace(['-', ' '], "_")
}

pub(super) fn parse_fields(text: &str) -> Fields {
    split_fields(text)
        .into_iter()
        .map(|field| (field.key, parse_value(&unescape_dividers(slice_text(text, field.value)))))
        .collect()
}

fn unescape_dividers(value: &str) -> String {
    format!("\n{value}").replace("\n\\----", DIVIDER).split_off(1)
}

fn parse_value(text: &str) -> Value {
    let list = match text.bytes().next() {
        Some(b'[') => serde_json::from_str(text).ok().filter(|list| is_list_of(list, Value::is_object)),
        // Prose can be a list too, so only what Kirby itself would write counts.
        Some(b'-') => {
            parse_spyc(text).filter(|list| is_list_of(list, is_row) || is_list_of(list, is_uuid_reference))
        }
        _ => None,
    };
    list.unwrap_or_else(|| text.into())
}

fn is_list_of(list: &Value, test: fn(&Value) -> bool) -> bool {
    list.as_array().is_some_and(|items| items.iter().all(test))
}

fn is_row(item: &Value) -> bool {
    let is_name =
        |key: &String| key.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
    item.as_object().is_some_and(|row| row.keys().all(is_name))
}

pub(crate) fn is_uuid_reference(item: &Value) -> bool {
    let scheme = item.as_str().and_then(|text| text.split_once("://"));
    matches!(scheme, Some(("page" | "file" | "user", _)))
}

pub(super) fn edit_fields(text: &str, fields: &Fields) -> String {
    let found = split_fields(text);
    // Of two fields with one name, the later counts.
    let current: HashMap<_, _> = found.iter().map(|field| (field.key.as_str(), field)).collect();
    // A colon or a line break in a new name would start another field.
    let sanitize_key = |name: &str| match current.contains_key(name) {
        true => name.to_owned(),
        false => {
            normalize_key(&name.replace(|character: char| character == ':' || character.is_control(), "_"))
        }
    };
    let new_fields: Fields = fields.iter().map(|(name, value)| (sanitize_key(name), value.clone())).collect();
    let last_kept = found.iter().rfind(|field| new_fields.contains_key(&field.key));
    let end = last_kept.map_or(0, |field| field.value.end);
    let content_end = text.trim_end_matches(SPACE).len();

    let mut out = Splices::default();
    for field in found.iter().filter(|field| !new_fields.contains_key(&field.key)) {
        let rest = slice_text(text, field.span.end..text.len()).strip_prefix(DIVIDER).unwrap_or_default();
        out.replace(
            match field.span.start {
                start if start >= end => end..content_end,
                0 => 0..text.len() - rest.trim_start_matches(SPACE).len(),
                start => start..field.span.end + DIVIDER.len(),
            },
            "",
        );
    }
    let mut divider = if last_kept.is_some() { "\n\n----\n\n" } else { "" };
    let mut added = String::new();
    for (name, new) in new_fields.iter().filter(|(name, _)| !name.is_empty()) {
        let Some(field) = current.get(name.as_str()) else {
            let (first, rest) = name.split_at(name.ceil_char_boundary(1));
            let first = first.to_ascii_uppercase();
            let rest = rest.replace('_', "-");
            let value = serialize_value(new, "", &Value::Null);
            added += &format!("{divider}{first}{rest}:{}{value}", choose_separator(&value));
            divider = "\n\n----\n\n";
            continue;
        };
        let source = unescape_dividers(slice_text(text, field.value.clone()));
        let old = parse_value(&source);
        if old != *new {
            let value = serialize_value(new, &source, &old);
            if source.is_empty() || source.contains('\n') != value.contains('\n') {
                let blank = usize::from(
                    source.is_empty() && slice_text(text, field.value.end..text.len()).starts_with(' '),
                );
                out.replace(
                    field.after_colon..field.value.end + blank,
                    format!("{}{value}", choose_separator(&value)),
                );
            } else {
                out.replace(field.value.clone(), value);
            }
        }
    }
    let offset = last_kept.map_or(0, |_| {
        end + usize::from(
            slice_text(text, 0..end).ends_with(':') && slice_text(text, end..text.len()).starts_with(' '),
        )
    });
    // Text that is no field would become part of the last new one.
    if found.is_empty() && content_end > 0 && !added.is_empty() {
        added += divider;
    }
    out.replace(offset..offset, added);
    out.apply(text, 0..text.len())
}

fn choose_separator(value: &str) -> &'static str {
    if value.contains('\n') { "\n\n" } else { " " }
}

/// Serializes `new` as a replacement for `source`, which parses to `old`.
fn serialize_value(new: &Value, source: &str, old: &Value) -> String {
    let was_list = old.as_array().is_some_and(|items| !items.is_empty());
    let text = match new {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "[]".to_owned(),
        Value::Array(_) if was_list && source.starts_with('[') => json::edit_json(source, old, new),
        Value::Array(items) if was_list && !is_list_of(new, is_block) => edit_spyc_list(source, items),
        Value::Array(_) if is_list_of(new, is_block) => new.to_string(),
        Value::Array(items)
            if is_list_of(new, Value::is_string)
                && !is_list_of(new, is_uuid_reference)
                && !source.starts_with("- ") =>
        {
            items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
        }
        Value::Array(_) | Value::Object(_) => serialize_spyc(new),
        Value::Bool(_) | Value::Number(_) => new.to_string(),
    };
    format!("\n{}", text.trim_matches(SPACE)).replace(DIVIDER, "\n\\----").split_off(1)
}
