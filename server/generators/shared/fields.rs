//! The types that generators require of front matter.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::config::get_ignoring_case;
use crate::content::{Fields, media_type};

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(\d{4}-\d\d-\d\d)(?:[T ]([0-2]\d:[0-5]\d)(:[0-5]\d(?:\.\d+)?)?(Z| ?[+-]\d\d:?\d\d)?)?$")
        .expect("the pattern is valid")
});

static ATTRIBUTE_END: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"["'][\s/]*(?:[\w:-]+[\s/]+)*[\w:-]+\s*=|<\s*\z"#).expect("the pattern is valid")
});

#[derive(Clone, Copy)]
pub(crate) enum FieldType {
    Text,
    /// Text that is not empty.
    Name,
    Flag,
    Number,
    /// From the first bound to the second.
    Integer(i64, i64),
    /// As in RFC 3339. The time and its offset are optional.
    Date,
    /// Its seconds are optional too, and a space may precede the offset.
    LooseDate,
    /// The URL of a page within the site.
    UrlPath,
    OneOf(&'static [&'static str]),
    /// With its scheme and host.
    WebUrl,
    Table,
    /// A table that has at least these keys.
    TableWith(&'static [&'static str]),
    ListOf(&'static FieldType),
    Either(&'static FieldType, &'static FieldType),
}

/// Each key, in which `a.b` is nested, and its type.
pub(crate) type FieldTypes = &'static [(&'static str, FieldType)];

pub(crate) const TEXT_LIST: FieldType = FieldType::ListOf(&FieldType::Text);
pub(crate) const URL_LIST: FieldType = FieldType::ListOf(&FieldType::UrlPath);
pub(crate) const SCALAR: FieldType = FieldType::Either(&FieldType::Text, &FieldType::Number);

fn is_date(text: &str, is_loose: bool) -> bool {
    let Some(parts) = DATE.captures(text) else { return false };
    let get_part = |index| parts.get(index).map(|part| part.as_str());
    let is_strict = get_part(2).is_some() == get_part(3).is_some()
        && get_part(4).is_none_or(|offset| offset == "Z" || !offset.starts_with(' ') && offset.contains(':'));
    (is_loose || is_strict)
        && get_part(1).is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok())
        && get_part(2).is_none_or(|time| time.parse::<jiff::civil::Time>().is_ok())
}

/// A page at a name such as `app.js` would take the place of the site's script, and `..` would leave its directory.
pub(crate) fn is_url_path(text: &str) -> bool {
    let is_page =
        ["text/html", "application/octet-stream"].iter().any(|kind| media_type(text).starts_with(kind));
    !text.trim().is_empty()
        && (is_page || text.ends_with('/') || !text.contains('.'))
        && !text.to_lowercase().contains(".ph")
        && !text.contains("//")
        && !text.contains(|character: char| character.is_control() || "\\<>\"'?#%*|:".contains(character))
        && text.split('/').all(|segment| !segment.starts_with('.'))
}

impl FieldType {
    pub(crate) fn accepts(&self, value: &Value) -> bool {
        let is_text = |test: &dyn Fn(&str) -> bool| value.as_str().is_some_and(test);
        match self {
            Self::Text => value.is_string(),
            Self::Name => is_text(&|text| !text.trim().is_empty()),
            Self::Flag => value.is_boolean(),
            Self::Number => value.is_number(),
            Self::Integer(min, max) => value.as_i64().is_some_and(|number| (*min..=*max).contains(&number)),
            Self::Date => is_text(&|text| is_date(text, false)),
            Self::LooseDate => is_text(&|text| is_date(text, true)),
            Self::UrlPath => is_text(&is_url_path),
            Self::OneOf(options) => is_text(&|text| options.contains(&text)),
            Self::WebUrl => {
                is_text(&|text| url::Url::parse(text).is_ok_and(|url| url.scheme().starts_with("http")))
            }
            Self::Table => value.is_object(),
            Self::TableWith(keys) => keys.iter().all(|key| value.get(key).is_some_and(Value::is_string)),
            Self::ListOf(item) => {
                value.as_array().is_some_and(|items| items.iter().all(|value| item.accepts(value)))
            }
            Self::Either(first, second) => first.accepts(value) || second.accepts(value),
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Text => "text".into(),
            Self::Name => "text that is not empty".into(),
            Self::Flag => "true or false".into(),
            Self::Number => "a number".into(),
            Self::Integer(min, i64::MAX) => format!("a whole number from {min}"),
            Self::Integer(min, max) => format!("a whole number from {min} to {max}"),
            Self::Date | Self::LooseDate => "a date such as 2030-12-31 or 2030-12-31T14:30:00Z".into(),
            Self::UrlPath => {
                "a page's path such as /about/, with no host, no .. and no other extension than .html".into()
            }
            Self::OneOf(options) => format!("one of: {}", options.join(", ")),
            Self::WebUrl => "a URL such as https://example.com/page".into(),
            Self::Table => "an object".into(),
            Self::TableWith(keys) => format!("an object with {}", keys.join(" and ")),
            Self::ListOf(item) => format!("a list, each item {}", item.describe()),
            Self::Either(first, second) => format!("{} or {}", first.describe(), second.describe()),
        }
    }
}

/// The fields that do not have their type, each with the form that it must have.
pub(crate) fn check_types(
    fields: &Fields,
    types: &[(&str, FieldType)],
    ignores_case: bool,
) -> Vec<(String, String)> {
    let check = |(key, expected): &(&str, FieldType), top: &str, value: &Value| {
        let mut names = key.split('.');
        names.next().filter(|name| top == *name || ignores_case && top.eq_ignore_ascii_case(name))?;
        let value = names.try_fold(value, |value, name| get_ignoring_case(value.as_object()?, name))?;
        let name = format!("{top}{}", key.get(top.len()..).unwrap_or_default());
        (!expected.accepts(value)).then(|| (name, format!("must be {}", expected.describe())))
    };
    fields
        .iter()
        .flat_map(|(top, value)| types.iter().filter_map(move |rule| check(rule, top, value)))
        .collect()
}

/// Each text in the front matter of `fields`, at any depth.
pub(crate) fn list_front_matter_texts(fields: &Fields) -> Vec<&str> {
    fields.iter().filter(|(name, _)| *name != "body").flat_map(|(_, value)| list_texts(value)).collect()
}

pub(crate) fn list_texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(list_texts).collect(),
        Value::Object(table) => table.values().flat_map(list_texts).collect(),
        _ => Vec::new(),
    }
}

/// The front matter that would add an attribute or start a tag where a theme prints it without escaping it.
pub(crate) fn find_attribute_injections(fields: &Fields) -> impl Iterator<Item = String> {
    list_front_matter_texts(fields).into_iter().filter(|text| ATTRIBUTE_END.is_match(text)).map(str::to_owned)
}
