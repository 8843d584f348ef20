//! Long pages in parts that fit a result: an outline, one section, or a byte range at a time.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::content::{Fields, block_id, text_from};

/// About 10,000 tokens.
const MAX_PART_BYTES: usize = 40_000;
const MAX_OUTLINE_ENTRIES: usize = 150;

/// A heading of a Markdown field, or a block.
#[derive(Serialize, JsonSchema)]
pub(super) struct Section {
    field: String,
    /// Pass it as `section`.
    section: String,
    /// A heading's level, or a block's type.
    kind: String,
    bytes: usize,
}

fn measure_bytes(value: &Value) -> usize {
    value.as_str().map_or_else(|| value.to_string().len(), str::len)
}

/// Each heading's text and level, and the range up to the next heading of its level or above.
fn find_headings(text: &str) -> Vec<(String, usize, Range<usize>)> {
    let mut found = Vec::<(String, usize, Range<usize>)>::new();
    let mut open = Vec::new();
    for (event, range) in Parser::new(text).into_offset_iter() {
        let Event::Start(Tag::Heading { level, .. }) = event else { continue };
        while let Some((_, index)) = open.pop_if(|(above, _)| *above >= level) {
            found
                .get_mut(index)
                .into_iter()
                .for_each(|(.., ended): &mut (_, _, Range<usize>)| ended.end = range.start);
        }
        open.push((level, found.len()));
        let line = text_from(text, range.start, 200).lines().next().unwrap_or_default();
        found.push((line.trim_matches(['#', ' ']).into(), level as usize, range.start..text.len()));
    }
    found
}

/// The sections of the fields; if there are very many, the highest.
pub(super) fn build_outline(fields: &Fields) -> Vec<Section> {
    let mut sections = Vec::new();
    for (name, value) in fields {
        let mut add =
            |section, kind, bytes| sections.push(Section { field: name.clone(), section, kind, bytes });
        let mut headings = value.as_str().map(find_headings).unwrap_or_default();
        for deepest in (2..6).rev() {
            if headings.len() > MAX_OUTLINE_ENTRIES {
                headings.retain(|(_, level, _)| *level <= deepest);
            }
        }
        headings.into_iter().for_each(|(text, level, range)| add(text, format!("h{level}"), range.len()));
        for block in value.as_array().into_iter().flatten() {
            let kind = block.get("type").and_then(Value::as_str).unwrap_or("row");
            block_id(block).into_iter().for_each(|id| add(id.into(), kind.into(), measure_bytes(block)));
        }
    }
    sections.truncate(MAX_OUTLINE_ENTRIES);
    sections
}

/// The first field that has this section, cut down to it.
pub(super) fn extract_section(fields: &Fields, section_name: &str) -> Option<Fields> {
    let heading = section_name.trim_matches(['#', ' ']).to_lowercase();
    fields.iter().find_map(|(name, value)| {
        let part = match value {
            Value::String(text) => {
                let (.., range) =
                    find_headings(text).into_iter().find(|(text, ..)| text.to_lowercase() == heading)?;
                text.get(range)?.into()
            }
            other => {
                vec![other.as_array()?.iter().find(|block| block_id(block) == Some(section_name))?.clone()]
                    .into()
            }
        };
        Some(Fields::from_iter([(name.clone(), part)]))
    })
}

/// A field's index, and a byte offset or item index in its value.
pub(super) type Position = (usize, usize);

/// As much of some fields as fits one result.
pub(super) struct Part {
    pub(super) fields: Fields,
    /// The names of the fields that are truncated.
    pub(super) partial: Vec<String>,
    pub(super) next: Option<Position>,
}

/// The part that starts at `from`. Short fields come first, so the first part has them all.
pub(super) fn extract_part(fields: Fields, (first, mut start): Position) -> Part {
    let mut fields: Vec<_> = fields.into_iter().collect();
    fields.sort_by_cached_key(|(_, value)| measure_bytes(value) > MAX_PART_BYTES / 4);
    let mut part = Part { fields: Fields::new(), partial: Vec::new(), next: None };
    let mut byte_budget = MAX_PART_BYTES;
    for (field_index, (name, value)) in fields.into_iter().enumerate().skip(first) {
        if byte_budget < MAX_PART_BYTES / 4 && measure_bytes(&value) > byte_budget {
            part.next = Some((field_index, 0));
            break;
        }
        let (slice, end) = slice_value(value, start, byte_budget);
        byte_budget = byte_budget.saturating_sub(measure_bytes(&slice));
        part.partial.extend((start > 0 || end.is_some()).then(|| name.clone()));
        part.fields.insert(name, slice);
        part.next = end.map(|end| (field_index, end));
        start = 0;
        if end.is_some() {
            break;
        }
    }
    part
}

/// About `byte_budget` bytes of a text or list from `start`, and where the rest begins.
fn slice_value(value: Value, start: usize, byte_budget: usize) -> (Value, Option<usize>) {
    match value {
        Value::String(text) => {
            let slice = text_from(&text, start, byte_budget);
            if slice.is_empty() || start + slice.len() == text.len() {
                return (slice.into(), None);
            }
            let lines = slice
                .rfind('\n')
                .filter(|end| *end > byte_budget / 2)
                .map_or(slice, |end| text_from(slice, 0, end + 1));
            (lines.into(), Some(start + lines.len()))
        }
        Value::Array(items) => {
            let total = items.len();
            let mut used_bytes = 0;
            let fits = |item: &Value| {
                let first = used_bytes == 0;
                used_bytes += measure_bytes(item) + 1;
                first || used_bytes <= byte_budget
            };
            let slice: Vec<_> = items.into_iter().skip(start).take_while(fits).collect();
            let end = start + slice.len();
            (slice.into(), (end < total).then_some(end))
        }
        other => (other, None),
    }
}
