//! YAML: front matter, Kirby's structures, and blueprints.

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle::Block};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, UserMessageFormatter};

use super::{
    MAX_BYTES, MAX_DEPTH, ParseError, is_date_key,
    outline::{OutlineChild, OutlineNode, Patcher, Splices, ValueFormatter, slice_text},
};

/// The maximum number of events that aliases may expand to.
const MAX_ALIASED: usize = 100_000;

pub(super) fn parse_yaml(text: &str) -> Result<Value, ParseError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_total_scalar_bytes: MAX_BYTES as usize },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
        // As Jekyll and Kirby read them.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // A title of `No` and a postcode of `01067` are text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&tag_non_json_scalars(text), options).map_err(|error| {
        let message = error.render_with_formatter(&UserMessageFormatter);
        // The position in the message counts from the start of the YAML, not of the file.
        let message = message.split(" at line ").next().unwrap_or_default();
        ParseError::new(
            error.location().map_or(1, |location| location.line() as usize),
            format!("bad YAML: {message}"),
        )
    })
}

/// Marks as text what YAML has and JSON lacks: a tagged date or object, a null as a key, and a number
/// of any length. `!` is the tag that says so. Mistakes are left for the reader to report.
fn tag_non_json_scalars(text: &str) -> String {
    let mut splices = Splices::default();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (Event::Scalar { value, style, .. }, Some(range)) = (event, span.byte_range()) else { continue };
        let is_literal = || matches!(serde_json::from_str(&value), Ok(Value::Bool(_) | Value::Number(_)));
        if let Some(tag) = span.tag_span().and_then(|tag| tag.byte_range()) {
            match slice_text(text, tag.clone()) {
                "!!null" | "!!merge" => {}
                "!!bool" | "!!int" | "!!float" if is_literal() => {}
                _ => splices.replace(tag, "!"),
            }
        } else if matches!(style, ScalarStyle::Plain { .. }) && !range.is_empty() {
            let is_key = slice_text(text, range.end..text.len()).trim_start_matches(' ').starts_with(':');
            let is_integer = value.trim_start_matches(['-', '+']).bytes().all(|byte| byte.is_ascii_digit());
            if is_key && matches!(&*value, "~" | "null" | "Null" | "NULL")
                || is_integer && value.parse::<i64>().is_err() && value.parse::<u64>().is_err()
            {
                splices.replace(range.start..range.start, "! ");
            }
        }
    }
    splices.apply(text, 0..text.len())
}

/// `text`, which ends in a newline and holds `old`, changed to hold `new`.
pub(super) fn edit_yaml(text: &str, old: &Value, new: &Value, style: YamlStyle) -> String {
    patch_yaml(text, old, new, style).unwrap_or_else(|| {
        // Text without values is comments, which stay.
        if old.is_null() { format!("{text}{}", serialize_yaml(new)) } else { serialize_yaml(new) }
    })
}

/// Like [`edit_yaml`], but `None` if `text` cannot be patched.
pub(super) fn patch_yaml(text: &str, old: &Value, new: &Value, style: YamlStyle) -> Option<String> {
    let patch = |text: &str, old: &Value, in_place, yaml: &YamlStyle| {
        let patched =
            Patcher { text, formatter: yaml, in_place }.patch_document(&build_outline(text)?, old, new)?;
        let found = parse_yaml(&patched).ok()?;
        Some((if found.is_null() { Value::Object(Default::default()) } else { found }, patched))
    };
    let attempt = |(in_place, yaml): (bool, YamlStyle)| {
        let (mut found, mut patched) = patch(text, old, in_place, &yaml)?;
        if found != *new && !in_place {
            // A change to an anchored value reaches its aliases, which then get their own values back.
            (found, patched) = patch(&patched, &found, false, &yaml)?;
        }
        (found == *new).then_some(patched)
    };
    let attempts = [(true, style), (false, style), (false, YamlStyle::Flow)];
    attempts.into_iter().find_map(attempt)
}

/// A table or list as a document of its own.
pub(super) fn serialize_yaml(value: &Value) -> String {
    list_members(value)
        .into_iter()
        .map(|(key, value)| YamlStyle::Block.block(key, value, "", 0) + "\n")
        .collect()
}

fn list_members(value: &Value) -> Vec<(Option<&str>, &Value)> {
    match value {
        Value::Array(items) => items.iter().map(|item| (None, item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, value)| (Some(key.as_str()), value)).collect(),
        _ => Vec::new(),
    }
}

/// A collection being parsed: its node, whether it is a mapping, and the key whose value is pending.
type OpenCollection = (OutlineNode, bool, Option<(String, OutlineNode)>);

fn build_outline(text: &str) -> Option<OutlineNode> {
    let mut open: Vec<OpenCollection> = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        let tag = span.tag_span().and_then(|tag| tag.byte_range());
        let mut span = span.byte_range()?;
        // A tag goes with its value, since it may not fit the next one.
        match (tag, &event) {
            (None, _)
            | (_, Event::MappingStart { style: Block, .. } | Event::SequenceStart { style: Block, .. }) => {}
            (Some(tag), Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. })
                if value.is_empty() =>
            {
                span = tag
            }
            (Some(tag), _) => span.start = tag.start,
        }
        let mut node = OutlineNode { span: span.clone(), ..OutlineNode::default() };
        let mut name = String::new();
        match &event {
            Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                node.block = *style == Block;
                open.push((node, matches!(event, Event::MappingStart { .. }), None));
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                node = open.pop()?.0;
                node.span.end = if node.block { node.children.last()?.node.span.end } else { span.end };
            }
            Event::Scalar {
                value, style: ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }, ..
            } => {
                let end = if value.trim().is_empty() { span.start } else { span.end };
                node.span.end = slice_text(text, 0..end).trim_end().len();
                node.span.start = span.start.min(node.span.end);
            }
            Event::Scalar { value, .. } => name = value.to_string(),
            Event::Alias { .. } => {}
            _ => continue,
        }
        let Some((parent, is_table, pending_key)) = open.last_mut() else { return Some(node) };
        let (key, start, after) = match pending_key.take() {
            None if *is_table => {
                *pending_key = Some((name, node));
                continue;
            }
            Some((name, key)) => (Some(name), key.span.start, key.span.end),
            None if parent.block => {
                let previous_end = parent.children.last().map(|child| child.node.span.end);
                let dash =
                    find_item_dash(text, previous_end.unwrap_or(parent.span.start), previous_end.is_none())?;
                (None, dash, dash)
            }
            None => (None, node.span.start, node.span.start),
        };
        if parent.block && matches!(slice_text(text, node.span.clone()), "" | ":") {
            // A missing value gets an empty span directly after its colon or dash.
            let end = after + slice_text(text, after..text.len()).find([':', '-'])? + 1;
            node.span = end..end;
        }
        parent.children.push(OutlineChild { key, start, node });
    }
    None
}

/// The dash of a list's item, given the end of the item before, or the start of the list.
fn find_item_dash(text: &str, from: usize, first: bool) -> Option<usize> {
    // A list that is not indented is reported as starting behind its first dash.
    let before = slice_text(text, 0..from).trim_end();
    if first && before.ends_with('-') && !slice_text(text, from..text.len()).starts_with("- ") {
        return Some(before.len() - 1);
    }
    let mut offset = from;
    for line in slice_text(text, from..text.len()).split_inclusive('\n') {
        if line.trim_start().starts_with('-') {
            return Some(offset + line.find('-')?);
        }
        offset += line.len();
    }
    None
}

/// Whether new values may take several lines.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum YamlStyle {
    /// As Kirby writes it.
    Block,
    /// Like `Block`, but a table in a list starts on the line of its dash.
    CompactBlock,
    Flow,
}

impl ValueFormatter for YamlStyle {
    fn inline(&self, value: &Value, old: &str) -> String {
        let member = |(key, value): (Option<&str>, _)| {
            key.map(|key| self.key(key)).unwrap_or_default() + &Self::Flow.inline(value, "")
        };
        let inside = || list_members(value).into_iter().map(member).collect::<Vec<_>>().join(", ");
        match value {
            Value::String(text) if old.starts_with('\'') && text.chars().all(is_printable) => {
                format!("'{}'", text.replace('\'', "''"))
            }
            Value::String(text) if is_date(text) && !old.is_empty() && !is_date(old) => {
                escape_unprintable(&value.to_string())
            }
            Value::String(text) if !old.starts_with('"') && is_plain(text, *self == Self::Flow) => {
                text.clone()
            }
            Value::String(_) => escape_unprintable(&value.to_string()),
            Value::Array(_) => format!("[{}]", inside()),
            Value::Object(_) => format!("{{{}}}", inside()),
            _ => value.to_string(),
        }
    }

    fn key(&self, key: &str) -> String {
        Self::Flow.inline(&key.into(), "") + ": "
    }

    fn block(&self, key: Option<&str>, value: &Value, old: &str, column: usize) -> String {
        let head = key.map_or("- ".to_owned(), |key| self.key(key));
        let indent = " ".repeat(column + 2);
        let members = list_members(value);
        match value {
            _ if *self == Self::Flow || old.starts_with(['[', '{']) => head + &self.inline(value, old),
            Value::String(text)
                if is_date(text) && !is_date(old) && key.is_some_and(|key| !is_date_key(key)) =>
            {
                head + &self.inline(value, "\"")
            }
            Value::String(text) if suits_literal(text) => {
                let line =
                    |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("\n{indent}{line}") };
                let chomp = if text.ends_with('\n') { "" } else { "-" };
                format!("{head}|{chomp}{}", text.lines().map(line).collect::<String>())
            }
            _ if members.is_empty() => head + &self.inline(value, old),
            _ => {
                let line = |(key, value)| format!("\n{indent}{}", self.block(key, value, "", column + 2));
                let lines: String = members.into_iter().map(line).collect();
                match *self == Self::CompactBlock && key.is_none() && value.is_object() {
                    true => head + lines.trim_start(),
                    false => head.trim_end().to_owned() + &lines,
                }
            }
        }
    }
}

fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// A JSON string is a YAML one, once the characters that YAML forbids are escaped too.
fn escape_unprintable(json: &str) -> String {
    let escaped = |character| {
        if is_printable(character) {
            String::from(character)
        } else {
            format!("\\u{:04x}", u32::from(character))
        }
    };
    json.chars().map(escaped).collect()
}

/// Whether every generator reads `text` as this text without quotes, those on YAML 1.1 included.
fn is_plain(text: &str, in_brackets: bool) -> bool {
    const WORDS: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
    (is_date(text) || text.starts_with(|first: char| first.is_alphabetic() || first == '/'))
        && text.chars().all(is_printable)
        && !text.ends_with(|last: char| last == ':' || last.is_whitespace())
        && !(text.contains(": ")
            || text.contains(" #")
            || in_brackets && text.contains([',', '[', ']', '{', '}', '?']))
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn is_date(text: &str) -> bool {
    text.get(..10).is_some_and(|day| day.contains('-') && day.parse::<jiff::civil::Date>().is_ok())
}

fn suits_literal(text: &str) -> bool {
    let inner = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && !inner.is_empty()
        && inner.trim() == inner
        && inner.chars().all(|character| character == '\n' || is_printable(character))
        // Hugo ends the front matter at these, however far they are indented.
        && !text.contains("---")
}
