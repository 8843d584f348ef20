//! A Markdown page: front matter, if it has any, and then the body.

use std::ops::Range;

use serde_json::Value;

use super::{
    Fields, ParseError, json,
    outline::{next_line, slice_text},
    toml, yaml,
};

const BODY: &str = "body";
/// The field that holds a front matter key called `body`.
const OTHER_BODY: &str = "front_matter_body";

#[derive(Clone, Copy, PartialEq)]
enum FrontMatterFormat {
    Yaml,
    Toml,
    Json,
}

struct FrontMatter {
    language: FrontMatterFormat,
    /// Without the fences.
    span: Range<usize>,
    value: Value,
    body_start: usize,
}

pub(super) fn parse_page(text: &str) -> Result<Fields, ParseError> {
    let (mut fields, start) = match parse_front_matter(text)? {
        Some(FrontMatter { value: Value::Object(fields), body_start, .. }) => (fields, body_start),
        other => (Fields::new(), other.map_or(0, |empty| empty.body_start)),
    };
    if let Some(other) = fields.shift_remove(BODY) {
        fields.insert(OTHER_BODY.to_owned(), other);
    }
    fields.insert(BODY.to_owned(), slice_text(text, start..text.len()).into());
    Ok(fields)
}

pub(super) fn edit_page(text: &str, fields: &Fields) -> Result<String, ParseError> {
    let mut keys = fields.clone();
    let body = match keys.shift_remove(BODY) {
        Some(Value::String(body)) => body,
        None | Some(Value::Null) => String::new(),
        Some(other) => other.to_string(),
    };
    let Some(FrontMatter { language, span, value: old, body_start }) = parse_front_matter(text)? else {
        let needs_no_front_matter =
            keys.is_empty() && !body.starts_with(super::BOM) && matches!(parse_front_matter(&body), Ok(None));
        return if needs_no_front_matter { Ok(body) } else { edit_page("---\n---\n", fields) };
    };
    if let Some(other) = old.get(BODY).and_then(|_| keys.shift_remove(OTHER_BODY)) {
        keys.insert(BODY.to_owned(), other);
    }
    let source = slice_text(text, span.clone());
    let empty_fields = Fields::new();
    let old_keys = old.as_object().unwrap_or(&empty_fields);
    let edited = match language {
        _ if *old_keys == keys => source.to_owned(),
        FrontMatterFormat::Yaml => yaml::edit_yaml(source, &old, &keys.into(), yaml::YamlStyle::CompactBlock),
        FrontMatterFormat::Toml => toml::edit_toml(source, old_keys, &keys)?,
        FrontMatterFormat::Json => json::edit_json(source, &old, &keys.into()),
    };
    let fence = slice_text(text, span.end..body_start);
    let gap = if fence.ends_with('\n') || body.is_empty() || body == slice_text(text, body_start..text.len())
    {
        ""
    } else {
        "\n"
    };
    Ok([slice_text(text, 0..span.start), &edited, fence, gap, &body].concat())
}

/// A new page with the front matter language of `neighbour`, and its order of keys.
pub(super) fn create_page(neighbour: &str, fields: &Fields) -> Result<String, ParseError> {
    let model = parse_front_matter(neighbour)?;
    let model_keys = model.iter().filter_map(|model| model.value.as_object()).flat_map(Fields::keys);
    let ordered = model_keys.filter_map(|key| fields.get_key_value(key)).chain(fields);
    let empty = match model.as_ref().map(|model| model.language) {
        Some(FrontMatterFormat::Toml) => "+++\n+++\n",
        Some(FrontMatterFormat::Json) => "{\n}\n",
        _ => "---\n---\n",
    };
    edit_page(empty, &ordered.map(|(key, value)| (key.clone(), value.clone())).collect())
}

fn parse_front_matter(text: &str) -> Result<Option<FrontMatter>, ParseError> {
    let start = text.len() - text.trim_start().len();
    let content_start = next_line(text, start);
    let error_at = |offset, message: &str| ParseError::at(text.as_bytes(), offset, message);
    let (language, fences): (_, &[_]) = match slice_text(text, start..content_start).trim_end() {
        "---" => (FrontMatterFormat::Yaml, &["---", "..."]),
        "+++" => (FrontMatterFormat::Toml, &["+++"]),
        _ => return parse_json_front_matter(text, start),
    };
    let mut lines = slice_text(text, content_start..text.len()).split_inclusive('\n');
    let mut end = content_start;
    loop {
        match lines.next() {
            Some(line) if fences.contains(&line.trim_end()) => break,
            Some(line) => end += line.len(),
            None => return Err(error_at(start, "the front matter that starts here is never closed")),
        }
    }
    let source = slice_text(text, content_start..end);
    let read = if language == FrontMatterFormat::Yaml {
        yaml::parse_yaml(source)
    } else {
        toml::parse_toml(source).map(Value::from)
    };
    let value =
        read.map_err(|inner| ParseError::new(error_at(start, "").line + inner.line, inner.message))?;
    if !value.is_object() && !value.is_null() {
        return Err(error_at(content_start, "the front matter must be `key: value` lines"));
    }
    Ok(Some(FrontMatter { language, span: content_start..end, value, body_start: next_line(text, end) }))
}

fn parse_json_front_matter(text: &str, start: usize) -> Result<Option<FrontMatter>, ParseError> {
    // A shortcode or a Liquid tag starts with a brace too.
    let content_start = text.trim_start().strip_prefix('{').unwrap_or_default();
    if !content_start.trim_start().starts_with(['"', '}']) {
        return Ok(None);
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let value = values.next().transpose().map_err(json::to_parse_error)?;
    let end = values.byte_offset();
    let line_end = next_line(text, end);
    let body_start = if slice_text(text, end..line_end).trim().is_empty() { line_end } else { end };
    Ok(value.map(|value| FrontMatter {
        language: FrontMatterFormat::Json,
        span: start..end,
        value,
        body_start,
    }))
}
