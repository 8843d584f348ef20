//! Kirby's dialect of YAML, which its parser Spyc defines.
//!
//! Spyc has no chomping indicators and no escapes but `\n` and quotes. What is written here means the same to it as to a
//! standard parser, apart from the last line break of a block scalar, which Spyc drops.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::yaml::parse_yaml;

const INDENT_WIDTH: usize = 2;
/// Spyc reads these as booleans or as null.
const RESERVED_WORDS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];

pub(super) fn parse_spyc(text: &str) -> Option<Value> {
    parse_yaml(&to_standard_yaml(text)).ok()
}

/// The text that Spyc means by a one-line `value`, if standard YAML rejects that or reads it as something else.
fn read_nonstandard_scalar(value: &str) -> Option<String> {
    let strip_quotes =
        |quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|text: &&str| text.contains('\\'));
    let unescape = |text: &str| text.replace("\\n", "\n").replace("\\'", "'");
    if let Some(text) = strip_quotes('"') {
        return Some(unescape(text).replace("\\\"", "\""));
    }
    if let Some(text) = strip_quotes('\'') {
        return Some(unescape(&text.replace("''", "'")));
    }
    if value.starts_with(|first: char| first.is_alphabetic() || "[{".contains(first)) {
        return None;
    }
    let is_standard =
        match parse_yaml(&format!("key: {value}")).map(|mut row| row.get_mut("key").map(Value::take)) {
            Ok(Some(Value::Number(_))) => !value.contains(['_', 'b', 'o']),
            Ok(_) => true,
            Err(_) => false,
        };
    let quoted = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    (!is_standard).then(|| quoted.unwrap_or(value).to_owned())
}

/// Rewrites the values that only Spyc reads in its way, as in `text: @shop`.
fn to_standard_yaml(text: &str) -> String {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^( *(?:- +)*(?:[\w-]+: +|- +))(.+?) *$").expect("the pattern is valid")
    });
    let mut yaml = String::new();
    // Inside a block scalar: the column that its lines are indented beyond.
    let mut block_column = None;
    for line in text.lines() {
        let indent = line.len() - line.trim_start_matches(' ').len();
        block_column = block_column.filter(|column| indent > *column || line.trim().is_empty());
        match LINE.captures(line).filter(|_| block_column.is_none()).map(|parts| parts.extract().1) {
            Some([prefix, value]) if let Some(text) = read_nonstandard_scalar(value) => {
                yaml += &format!("{prefix}{}", Value::from(text));
            }
            Some([prefix, value]) if value.starts_with(['|', '>']) => {
                let key_column = prefix.find(|c| c != ' ' && c != '-');
                block_column = Some(key_column.unwrap_or(indent));
                let chomping = if value.len() == 1 { "-" } else { "" };
                yaml += &format!("{prefix}{value}{chomping}");
            }
            _ => yaml += line,
        }
        yaml.push('\n');
    }
    yaml
}

/// Quotes what blueprints have and standard YAML rejects: the key `*`, and a value that starts with a query or a sigil.
pub(super) fn quote_blueprint_syntax(text: &str) -> String {
    static WILDCARD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)((?:^|[{,]) *)\* *:").expect("the pattern is valid"));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^( *[\w-]+: +)((?:\{\{|\{<|[@%`]|\*[/.*]).*?) *$").expect("the pattern is valid")
    });
    // Between braces, Spyc keeps the quotes of a key. So this is no wildcard, and must allow nothing.
    static QUOTED_GRANT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)([{,] *)['"]\*['"]( *: *(?:true|yes|on)\b)"#).expect("the pattern is valid")
    });
    let text = &QUOTED_GRANT.replace_all(text, r#"$1"'*'"$2"#);
    let quote_value = |parts: &regex::Captures| {
        let (_, [prefix, value]) = parts.extract();
        format!("{prefix}{}", Value::from(value))
    };
    VALUE.replace_all(&WILDCARD.replace_all(text, "$1'*':"), quote_value).into_owned()
}

pub(super) fn is_block(item: &Value) -> bool {
    item.get("columns").is_some_and(Value::is_array)
        || item.get("type").is_some()
            && item.get("content").is_some_and(|content| content.is_object() || item.get("id").is_some())
}

/// The list in `source`, changed to hold `items`. An item that it has already keeps its text.
pub(super) fn edit_spyc_list(source: &str, items: &[Value]) -> String {
    let mut chunks: Vec<String> = Vec::new();
    for line in source.lines() {
        match chunks.last_mut().filter(|_| !line.starts_with('-')) {
            Some(chunk) => chunk.extend([line, "\n"]),
            None => chunks.push(format!("{line}\n")),
        }
    }
    // Values that are written alike are the same to Kirby.
    let by_serialization: HashMap<_, _> =
        chunks.iter().filter_map(|chunk| Some((serialize_spyc(&parse_spyc(chunk)?), chunk))).collect();
    let format_item = |item: &Value| {
        let text = serialize_spyc(&Value::Array(vec![item.clone()]));
        by_serialization.get(&text).map_or(text, |chunk| (*chunk).clone())
    };
    items.iter().map(format_item).collect()
}

/// A list or a mapping as a document of its own.
pub(crate) fn serialize_spyc(value: &Value) -> String {
    serialize_members(value, 0)
}

fn serialize_members(value: &Value, indent: usize) -> String {
    let to_key_character =
        |character: char| if character.is_alphanumeric() || character == '-' { character } else { '_' };
    let items = value.as_array().into_iter().flatten().map(|item| ("-".to_owned(), item));
    let entries =
        value.as_object().into_iter().flatten().map(|(key, value)| {
            (key.to_lowercase().chars().map(to_key_character).chain([':']).collect(), value)
        });
    let margin = " ".repeat(indent);
    items
        .chain(entries)
        .map(|(head, value)| format!("{margin}{head}{}", serialize_member(value, indent + INDENT_WIDTH)))
        .collect()
}

/// What follows a key or a dash, up to the end of its last line.
fn serialize_member(value: &Value, indent: usize) -> String {
    match value {
        Value::String(text) => serialize_text(text, indent),
        Value::Array(items) if items.is_empty() => " [ ]\n".into(),
        Value::Object(entries) if entries.is_empty() => " [ ]\n".into(),
        // Kirby stores blocks as JSON wherever they are.
        Value::Array(items) if items.iter().all(is_block) => serialize_text(&value.to_string(), indent),
        Value::Array(_) | Value::Object(_) => format!("\n{}", serialize_members(value, indent)),
        scalar => format!(" {scalar}\n"),
    }
}

fn serialize_text(text: &str, indent: usize) -> String {
    static PLAIN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\p{L}(?:[\w ,.()/+=?!@-]|:/)*$").expect("the pattern is valid"));
    let text = text
        .replace("\r\n", "\n")
        .replace(|character: char| character.is_ascii_control() && !"\n\t".contains(character), " ");
    let text = text.trim_end_matches('\n');
    if PLAIN.is_match(text) && !text.ends_with(' ') && !RESERVED_WORDS.contains(&text.to_lowercase().as_str())
    {
        return format!(" {text}\n");
    }
    // Between quotes, Spyc reads escapes, and takes `: [` for the start of a list and `- ` for that of an item.
    if !text.contains(['\n', '\\', '[']) && !text.starts_with("- ") {
        return format!(" '{}'\n", text.replace('\'', "''"));
    }
    let margin = " ".repeat(indent);
    // In a block, it takes the first line's indentation for all, and drops the spaces at the end of each.
    let lines: String = text
        .trim_ascii()
        .lines()
        .map(|line| format!("{margin}{line}").trim_ascii_end().to_owned() + "\n")
        .collect();
    format!(" |\n{lines}")
}
