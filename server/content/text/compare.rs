//! The differences between two states of a page, by field and by block, for people and agents to read.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Instant,
};

use serde_json::Value;

use super::diff::{self, slice_after, slice_before, slice_range};
use crate::content::{
    Entry, Fields, Kind, block_id,
    model::blocks::{NESTING_KEYS, get_nested_blocks},
};

/// The unchanged bytes that are shown on each side of a change.
const CONTEXT_BYTES: usize = 90;

/// A segment of a diff.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Span {
    Same(String),
    Removed(String),
    Added(String),
    /// Unchanged text that is left out.
    Gap,
}

/// One property, field or block that differs.
#[derive(Clone, Debug)]
pub(crate) struct Difference {
    /// Such as `status`, `body`, `title (de)` or `text › heading block`.
    pub(crate) label: String,
    pub(crate) spans: Vec<Span>,
}

impl Difference {
    /// Whether it fits on a line beside its label.
    pub(crate) fn is_short(&self) -> bool {
        self.spans.iter().map(|span| span.text().len()).sum::<usize>() <= 60
            && self.spans.iter().all(|span| !span.text().contains('\n') && *span != Span::Gap)
    }
}

impl Span {
    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Same(text) | Self::Removed(text) | Self::Added(text) => text,
            Self::Gap => " … ",
        }
    }
}

/// An entry's properties as text, under the names that conflicts have.
pub(in crate::content) fn format_properties(entry: &Entry) -> [(&'static str, String); 5] {
    let of_page = |text: String| if entry.kind == Kind::Page { text } else { String::new() };
    let file =
        entry.blob.as_ref().map(|blob| format!("{} bytes, #{}", blob.size, slice_after(&blob.hash, 0, 8)));
    [
        ("path", entry.path.to_string()),
        ("status", of_page(entry.status.to_string())),
        ("template", of_page(entry.template.clone())),
        ("order", entry.order.map(|order| order.to_string()).unwrap_or_default()),
        ("file", file.unwrap_or_default()),
    ]
}

pub(in crate::content) fn format_field_label(language: Option<&str>, name: &str) -> String {
    language.map_or_else(|| name.to_owned(), |language| format!("{name} ({language})"))
}

/// All that differs. `None` stands for an item that is not there.
pub(crate) fn compare_entries(old: Option<&Entry>, new: Option<&Entry>) -> Vec<Difference> {
    let deadline = diff::compute_deadline();
    let mut found = Vec::new();
    let [old_side, new_side] = [old, new].map(|entry| entry.map(format_properties).unwrap_or_default());
    for ((name, old_text), (other, new_text)) in old_side.into_iter().zip(new_side) {
        let label = name.max(other);
        if old_text != new_text && (label != "path" || old.and(new).is_some()) {
            found
                .push(Difference { label: label.into(), spans: build_spans(&old_text, &new_text, deadline) });
        }
    }
    if let [Some(old), Some(new)] = [old, new].map(|entry| entry?.source.as_ref())
        && old.suffix != new.suffix
    {
        let spans = vec![Span::Removed(old.suffix.clone()), Span::Added(new.suffix.clone())];
        found.push(Difference { label: "end of the file name".into(), spans });
    }
    let languages: BTreeSet<_> =
        old.into_iter().chain(new).flat_map(Entry::languages).map(|(code, _)| code).collect();
    for language in languages {
        let none = Fields::new();
        let [old_side, new_side] =
            [old, new].map(|entry| entry.and_then(|entry| entry.own_fields(language)).unwrap_or(&none));
        for name in new_side.keys().chain(old_side.keys().filter(|name| !new_side.contains_key(*name))) {
            compare_field(
                &format_field_label(language, name),
                old_side.get(name),
                new_side.get(name),
                deadline,
                &mut found,
            );
        }
        if let (Some(code), Some(old), Some(new)) = (language, old, new)
            && old_side == new_side
            && old.is_outdated(code)
            && !new.is_outdated(code)
        {
            found.push(Difference {
                label: format_field_label(language, "translation"),
                spans: build_spans("outdated", "current", deadline),
            });
        }
    }
    found
}

fn compare_field(
    label: &str,
    old: Option<&Value>,
    new: Option<&Value>,
    deadline: Instant,
    found: &mut Vec<Difference>,
) {
    if old == new {
        return;
    }
    let count = found.len();
    if let (Some(old), Some(new)) = (flatten_blocks(old), flatten_blocks(new)) {
        compare_blocks(label, &old, &new, deadline, found);
    }
    if found.len() == count {
        let mut texts = [old, new].map(|value| value.map(format_plain_text).unwrap_or_default());
        if matches!(&texts, [old_side, new_side] if old_side == new_side) {
            texts = [old, new].map(|value| value.map(Value::to_string).unwrap_or_default());
        }
        let [old_side, new_side] = texts;
        found.push(Difference { label: label.into(), spans: build_spans(&old_side, &new_side, deadline) });
    }
}

/// A block, and the id of the one that holds it.
type FlattenedBlock<'a> = (&'a str, &'a str, &'a Value);

/// Every block of a field in reading order, or `None` unless each has an id of its own.
fn flatten_blocks(value: Option<&Value>) -> Option<Vec<FlattenedBlock<'_>>> {
    fn walk<'a>(list: &'a [Value], parent: &'a str, blocks: &mut Vec<FlattenedBlock<'a>>) -> Option<()> {
        list.iter().try_for_each(|block| {
            blocks.push((block_id(block)?, parent, block));
            walk(get_nested_blocks(block), block_id(block)?, blocks)
        })
    }
    let mut blocks = Vec::new();
    value.map_or(Some(()), |value| walk(value.as_array()?, "", &mut blocks))?;
    (blocks.iter().map(|(id, ..)| id).collect::<HashSet<_>>().len() == blocks.len()).then_some(blocks)
}

fn compare_blocks(
    field: &str,
    old: &[FlattenedBlock<'_>],
    new: &[FlattenedBlock<'_>],
    deadline: Instant,
    found: &mut Vec<Difference>,
) {
    let [old_side, new_side] =
        [old, new].map(|blocks| blocks.iter().map(|(id, parent, _)| (*id, *parent)).collect::<Vec<_>>());
    let displaced: HashSet<_> =
        diff::diff_lists(&old_side, &new_side, deadline).into_iter().flat_map(|edit| edit.new).collect();
    let mut unmatched: HashMap<_, _> = old.iter().map(|(id, _, block)| (*id, *block)).collect();
    let mut push_difference = |block: &Value, what: &str, spans| {
        let kind = block.get("type").and_then(Value::as_str).unwrap_or("layout");
        found.push(Difference { label: format!("{field} › {kind} block {what}"), spans });
    };
    for (position, (id, _, block)) in new.iter().enumerate() {
        let text = format_block(block);
        match (unmatched.remove(id).map(format_block), displaced.contains(&position)) {
            (None, _) => push_difference(
                block,
                &format!("added at {}", position + 1),
                build_spans("", &text, deadline),
            ),
            (Some(old_text), true) => push_difference(
                block,
                &format!("moved to {}", position + 1),
                build_spans(&old_text, &text, deadline),
            ),
            (Some(old_text), false) if old_text != text => {
                push_difference(block, &(position + 1).to_string(), build_spans(&old_text, &text, deadline))
            }
            (Some(_), false) => {}
        }
    }
    for (_, _, block) in old.iter().filter(|(id, ..)| unmatched.contains_key(id)) {
        push_difference(block, "removed", build_spans(&format_block(block), "", deadline));
    }
}

/// All of a block but its id and the blocks inside it.
fn format_block(block: &Value) -> String {
    let inner = |key: &str| {
        NESTING_KEYS.contains(&key)
            && block.get(key).and_then(Value::as_array).is_some_and(|list| list == get_nested_blocks(block))
    };
    let own = block.as_object().into_iter().flatten().filter(|(key, _)| *key != "id" && !inner(key));
    let lines = own.map(|(key, value)| {
        if key == "content" {
            format_plain_text(value)
        } else {
            format!("{key}: {}", format_plain_text(value))
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// A value as lines of text.
pub(in crate::content) fn format_plain_text(value: &Value) -> String {
    let lines: Vec<_> = match value {
        Value::String(text) => return text.clone(),
        Value::Array(list) => list.iter().map(|item| format!("- {}", format_plain_text(item))).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| format!("{key}: {}", format_plain_text(value))).collect()
        }
        other => return other.to_string(),
    };
    lines.join("\n")
}

/// A word-level diff, with a little context around each change.
pub(in crate::content) fn build_spans(old: &str, new: &str, deadline: Instant) -> Vec<Span> {
    let build_context = |text: &str, after_change: bool, before_change: bool| {
        let head = if after_change || !before_change { slice_after(text, 0, CONTEXT_BYTES) } else { "" };
        let tail = if before_change { slice_before(text, text.len(), CONTEXT_BYTES) } else { "" };
        if head.len() + tail.len() + 20 >= text.len() {
            return vec![Span::Same(text.into())];
        }
        // The rest of the change's own line is context enough. Failing that, whole words.
        let head = head
            .split_once('\n')
            .filter(|(line, _)| !line.trim().is_empty())
            .or(head.rsplit_once(char::is_whitespace))
            .map_or(head, |(kept, _)| kept)
            .trim_end();
        let tail = tail
            .rsplit_once('\n')
            .filter(|(_, line)| !line.trim().is_empty())
            .or(tail.split_once(char::is_whitespace))
            .map_or(tail, |(_, kept)| kept)
            .trim_start();
        vec![Span::Same(head.into()), Span::Gap, Span::Same(tail.into())]
    };
    let mut spans = Vec::new();
    let mut consumed = 0;
    for edit in diff::diff_texts(old, new, deadline) {
        spans.extend(build_context(slice_range(old, &(consumed..edit.old.start)), !spans.is_empty(), true));
        spans.extend([
            Span::Removed(slice_range(old, &edit.old).into()),
            Span::Added(slice_range(new, &edit.new).into()),
        ]);
        consumed = edit.old.end;
    }
    spans.extend(build_context(slice_range(old, &(consumed..old.len())), !spans.is_empty(), false));
    spans.retain(|span| !span.text().is_empty());
    spans
}

/// Differences as text of about `max_bytes` bytes at most, with `[-removed-]` and `{+added+}` words.
pub(crate) fn format_differences(differences: &[Difference], max_bytes: usize) -> String {
    let line = |difference: &Difference| {
        let spans = difference.spans.iter().map(|span| match span {
            Span::Removed(text) => format!("[-{text}-]"),
            Span::Added(text) => format!("{{+{text}+}}"),
            other => other.text().to_owned(),
        });
        format!("{}: {}", difference.label, spans.collect::<String>().trim_end())
    };
    let text = differences.iter().map(line).collect::<Vec<_>>().join("\n");
    if text.len() > max_bytes {
        format!("{} … (cut short)", slice_after(&text, 0, max_bytes))
    } else {
        text
    }
}
