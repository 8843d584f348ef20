//! Reads the fields of one file, and writes changed fields back without touching any other byte.
//!
//! Each syntax works on text with LF line ends and no byte-order mark. Both are taken off and put
//! back here. The fuzz targets include this directory by its path, so it imports nothing from the program.

mod json;
mod kirby;
mod markdown;
mod outline;
mod spyc;
mod toml;
mod yaml;

use std::{
    fmt,
    time::{Duration, Instant},
};

use serde_json::Value;
use similar::{Algorithm, DiffOp, DiffTag};

pub(crate) use self::{kirby::is_uuid_reference, spyc::serialize_spyc};

type Fields = serde_json::Map<String, Value>;

/// The most bytes in the file of a page.
pub(super) const MAX_BYTES: u64 = 8 << 20;
/// The deepest nesting of lists and tables.
const MAX_DEPTH: usize = 64;
/// After this timeout, the diff returns a coarser result.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
const BOM: &str = "\u{feff}";

/// How a file holds its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Syntax {
    /// Front matter in YAML, TOML or JSON, then the field `body`.
    Markdown,
    /// `Key: value`, between lines of dashes.
    Kirby,
}

/// A parse error and its line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The line, from 1.
    pub line: usize,
    /// The description of the error.
    pub message: String,
}

impl ParseError {
    pub(super) fn new(line: usize, message: impl fmt::Display) -> Self {
        Self { line, message: message.to_string() }
    }

    fn at(text: &[u8], offset: usize, message: impl fmt::Display) -> Self {
        Self::new(1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count(), message)
    }
}

impl Syntax {
    /// The fields of a file.
    pub fn read(self, file: &[u8]) -> Result<Fields, ParseError> {
        let text = normalize_text(decode_utf8(file)?);
        let fields = match self {
            Self::Markdown => markdown::parse_page(&text)?,
            Self::Kirby => kirby::parse_fields(&text),
        };
        if fields.values().any(|value| measure_depth(value) >= MAX_DEPTH) {
            return Err(ParseError::new(1, format!("the fields are nested more than {MAX_DEPTH} deep")));
        }
        Ok(fields)
    }

    /// `file`, changed as little as possible to hold `fields`.
    pub fn edit(self, file: &[u8], fields: &Fields) -> Result<Vec<u8>, ParseError> {
        let original = decode_utf8(file)?;
        let text = normalize_text(original);
        let edited = match self {
            Self::Markdown => markdown::edit_page(&text, fields)?,
            Self::Kirby => kirby::edit_fields(&text, fields),
        };
        Ok(restore_bom_and_line_endings(original, &text, &edited).into_bytes())
    }

    /// A new file that holds `fields`, in the style of `neighbour`.
    pub fn create(self, neighbour: &[u8], fields: &Fields) -> Result<Vec<u8>, ParseError> {
        let neighbour = decode_utf8(neighbour)?;
        let text = match self {
            Self::Markdown => markdown::create_page(&normalize_text(neighbour), fields)?,
            Self::Kirby => kirby::edit_fields("", fields),
        };
        Ok(text.replace('\n', detect_line_ending(neighbour)).into_bytes())
    }
}

/// The value in a TOML, JSON or else YAML file, going by its `name`.
pub(crate) fn read_data(name: &str, file: &[u8]) -> Result<Value, ParseError> {
    let text = normalize_text(decode_utf8(file)?);
    match name.rsplit('.').next() {
        Some("toml") => toml::parse_toml(&text).map(Value::from),
        Some("json") => serde_json::from_str(&text).map_err(json::to_parse_error),
        _ => yaml::parse_yaml(&text),
    }
}

/// The value in one of Kirby's blueprints.
pub(crate) fn parse_blueprint(file: &[u8]) -> Result<Value, ParseError> {
    yaml::parse_yaml(&spyc::quote_blueprint_syntax(&normalize_text(decode_utf8(file)?)))
}

/// The YAML `file`, changed to hold `value`. It fails where the file would have to be written anew, and lose its tags.
pub(crate) fn edit_yaml_file(file: &[u8], value: &Value) -> Result<Vec<u8>, ParseError> {
    let original = decode_utf8(file)?;
    let text = normalize_text(original);
    let old = yaml::parse_yaml(&text)?;
    if old == *value {
        return Ok(file.to_vec());
    }
    let terminated = if text.ends_with('\n') { text.clone() } else { format!("{text}\n") };
    let edited = yaml::patch_yaml(&terminated, &old, value, yaml::YamlStyle::CompactBlock)
        .ok_or_else(|| ParseError::new(1, "it cannot be edited in place"))?;
    Ok(restore_bom_and_line_endings(original, &text, &edited).into_bytes())
}

/// Lowercases the keys of `fields`, for case-insensitive settings.
pub(crate) fn lowercase_keys(fields: Fields) -> Fields {
    fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect()
}

/// The YAML or TOML front matter delimiter that `start` begins with, if any.
pub(crate) fn detect_fence(start: &[u8]) -> Option<&'static str> {
    let start = start.strip_prefix(BOM.as_bytes()).unwrap_or(start).trim_ascii_start();
    let line = start.split(|byte| b"\r\n".contains(byte)).next()?.trim_ascii_end();
    ["---", "+++"].into_iter().find(|fence| fence.as_bytes() == line)
}

/// Whether a new value under `key` that reads like a date is written as one. Under another key, it is quoted.
fn is_date_key(key: &str) -> bool {
    let key = key.to_lowercase();
    ["date", "time", "mod", "created", "publish", "expir", "start", "end"]
        .iter()
        .any(|part| key.contains(part))
}

fn decode_utf8(file: &[u8]) -> Result<&str, ParseError> {
    str::from_utf8(file).map_err(|error| {
        ParseError::at(file, error.valid_up_to(), "this is not UTF-8 text; save the file as UTF-8")
    })
}

fn normalize_text(text: &str) -> String {
    text.strip_prefix(BOM)
        .unwrap_or(text)
        .replace(if detect_line_ending(text) == "\r" { "\r" } else { "\r\n" }, "\n")
}

/// The line end that most of `text` has.
fn detect_line_ending(text: &str) -> &'static str {
    match text.matches('\n').count() {
        0 if text.contains('\r') => "\r",
        lines if text.matches("\r\n").count() * 2 > lines => "\r\n",
        _ => "\n",
    }
}

/// Restores in `edited` the byte-order mark of `original`, and the line ending of each unchanged line.
fn restore_bom_and_line_endings(original: &str, cleaned: &str, edited: &str) -> String {
    let (bom, original) = original.strip_prefix(BOM).map_or(("", original), |rest| (BOM, rest));
    if original.len() == cleaned.len() {
        return format!("{bom}{}", edited.replace('\n', detect_line_ending(original)));
    }
    let [raw, old, new] =
        [original, cleaned, edited].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut restored = bom.to_owned();
    let line_ending = detect_line_ending(original);
    for (tag, kept, added) in diff_slices(&old, &new).iter().map(DiffOp::as_tag_tuple) {
        match tag {
            DiffTag::Equal => restored.extend(raw.get(kept).into_iter().flatten().copied()),
            _ => restored
                .extend(new.get(added).into_iter().flatten().map(|line| line.replace('\n', line_ending))),
        }
    }
    restored
}

fn diff_slices<T: std::hash::Hash + Ord>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIMEOUT))
}

fn measure_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(measure_depth).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(measure_depth).max().unwrap_or(0),
        _ => 0,
    }
}
