//! Checks the values that an edit changes against their blueprint's rules.

use std::borrow::Cow;

use mandate::FieldErrors;
use serde_json::Value;

use crate::content::{
    FieldRule, Fields, find_field_rule, list_references,
    model::entry::{collect_texts, is_blank},
};

const LINK_PREFIXES: [&str; 7] = ["https://", "http://", "page://", "file://", "mailto:", "tel:", "#"];

#[derive(Clone, Copy)]
pub(super) struct FieldValidator {
    pub(super) in_person: bool,
    /// Whether a missing field takes the default language's value.
    pub(super) has_language_fallback: bool,
}

impl FieldValidator {
    pub(super) fn validate_fields(
        self,
        rules: &[FieldRule],
        old: Option<&Fields>,
        new: &Fields,
        prefix: &str,
        errors: &mut FieldErrors,
    ) {
        for rule in rules.iter().filter(|rule| self.in_person || !(rule.hidden || rule.read_only)) {
            let [old_value, value] = [old, Some(new)].map(|fields| {
                let matches_rule = |(name, _): &(&String, &Value)| {
                    find_field_rule(std::slice::from_ref(rule), name).is_some()
                };
                fields?.iter().find(matches_rule).map(|(_, value)| value)
            });
            let name = format!("{prefix}{}", rule.name);
            match value.filter(|value| !is_blank(value)) {
                _ if old.is_some() && old_value == value => {}
                _ if rule.disabled
                    && old.is_some()
                    && !(value.is_none_or(is_blank) && old_value.is_none_or(is_blank)) =>
                {
                    errors.add(name, "is disabled in its blueprint")
                }
                Some(_) if self.has_language_fallback && rule.default_language_only => {
                    errors.add(name, "is the same in all languages. Set it in the default one")
                }
                None if rule.required && !(self.has_language_fallback && value.is_none()) => {
                    errors.add(name, "is required")
                }
                None => {}
                Some(value) => {
                    list_rule_violations(rule, value).for_each(|problem| errors.add(&name, problem));
                    self.validate_rows(rule, old_value, value, &name, errors);
                }
            }
        }
    }

    fn validate_rows(
        self,
        rule: &FieldRule,
        old_value: Option<&Value>,
        value: &Value,
        name: &str,
        errors: &mut FieldErrors,
    ) {
        let inner = Self { has_language_fallback: false, ..self };
        match value {
            Value::Object(row) => inner.validate_fields(
                &rule.fields,
                old_value.and_then(Value::as_object),
                row,
                &format!("{name}."),
                errors,
            ),
            Value::Array(rows) if !rule.fields.is_empty() => {
                let old: std::collections::HashSet<_> =
                    old_value.and_then(Value::as_array).into_iter().flatten().collect();
                for (number, row) in rows.iter().enumerate().filter(|(_, row)| !old.contains(row)) {
                    let prefix = format!("{name}[{number}].");
                    row.as_object()
                        .into_iter()
                        .for_each(|row| inner.validate_fields(&rule.fields, None, row, &prefix, errors));
                }
            }
            _ => {}
        }
    }
}

/// Inside a block or a row, Kirby stores a list of blocks as its JSON text.
pub(super) fn parse_nested_json(value: &Value) -> Cow<'_, Value> {
    let text = value.as_str().filter(|text| text.starts_with('['));
    text.and_then(|text| serde_json::from_str(text).ok()).map_or(Cow::Borrowed(value), Cow::Owned)
}

/// A `pattern` that only PCRE can read is not checked.
fn matches_pattern(pattern: &str, text: &str) -> bool {
    regex::Regex::new(&format!("^(?:{pattern})$")).map_or(true, |regex| regex.is_match(text))
}

/// Lists the violations of `rule` by a non-blank `value`. Kirby stores every scalar as text, so `"3"`
/// is a valid number and `"true"` a valid toggle.
fn list_rule_violations(rule: &FieldRule, value: &Value) -> impl Iterator<Item = String> {
    let scalar =
        |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    let text = scalar(value);
    let is_scalar = !value.is_array() && !value.is_object();
    let is_multi_valued =
        matches!(rule.kind.as_str(), "tags" | "multiselect" | "checkboxes") || rule.holds_references();
    let items: Vec<String> = match value {
        _ if rule.holds_references() => list_references(value).into_iter().map(str::to_owned).collect(),
        Value::Array(list) => list.iter().map(scalar).collect(),
        _ if is_multi_valued => {
            text.split(rule.separator.as_deref().unwrap_or(",")).map(|item| item.trim().to_owned()).collect()
        }
        _ => vec![text.clone()],
    };
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
    let date = text.get(..10).and_then(|date| date.parse::<jiff::civil::Date>().ok());
    let objects =
        || parse_nested_json(value).as_array().is_some_and(|list| list.iter().all(Value::is_object));
    let (has_valid_type, expected) = match rule.kind.as_str() {
        "number" | "range" => (number.is_some(), "a number"),
        "toggle" => (text == "true" || text == "false", "true or false"),
        "date" => (
            text.parse::<jiff::civil::Date>().is_ok() || text.parse::<jiff::Timestamp>().is_ok(),
            "a date such as 2030-12-31",
        ),
        "time" => (text.parse::<jiff::civil::Time>().is_ok(), "a time such as 14:30"),
        "email" => (
            garde::rules::email::parse_email(&text).is_ok()
                && text.rsplit('@').next().is_some_and(|host| host.contains('.')),
            "an email address",
        ),
        "link" => (
            LINK_PREFIXES.iter().any(|prefix| text.starts_with(prefix)),
            "a URL, `page://UUID`, `file://UUID`, `mailto:`, `tel:` or `#anchor`",
        ),
        "color" => {
            (["#", "rgb", "hsl"].iter().any(|prefix| text.starts_with(prefix)), "a colour such as #ff8800")
        }
        "url" => {
            (url::Url::parse(&text).is_ok_and(|url| url.has_host()), "a URL such as https://example.com")
        }
        "text" | "textarea" | "writer" | "markdown" | "slug" | "tel" | "select" | "radio" | "toggles" => {
            (is_scalar, "text")
        }
        "blocks" | "layout" | "structure" => (objects(), "a list of objects"),
        "object" => (value.is_object(), "an object"),
        _ => (!(is_multi_valued && value.is_object()), "a list"),
    };
    let length = collect_texts(value).iter().map(|text| text.chars().count()).sum::<usize>();
    let (amount, unit) =
        if is_multi_valued || value.is_array() { (Some(items.len() as f64), " items") } else { (number, "") };
    let has_unknown_option =
        !rule.options.is_empty() && items.iter().any(|item| !rule.options.contains(item));
    [
        (!has_valid_type).then(|| format!("must be {expected}")),
        has_unknown_option.then(|| format!("must be one of: {}", rule.options.join(", "))),
        rule.pattern
            .as_ref()
            .filter(|pattern| !matches_pattern(pattern, &text))
            .map(|pattern| format!("must match {pattern}")),
        rule.min_date
            .filter(|min| date.is_some_and(|date| date < *min))
            .map(|min| format!("must be {min} or later")),
        rule.max_date
            .filter(|max| date.is_some_and(|date| date > *max))
            .map(|max| format!("must be {max} or earlier")),
        rule.min_length.filter(|min| length < *min).map(|min| format!("must have at least {min} characters")),
        rule.max_length
            .filter(|max| length > *max)
            .map(|max| format!("must have at most {max} characters, and has {length}")),
        rule.min
            .filter(|min| amount.is_some_and(|amount| amount < *min))
            .map(|min| format!("must be at least {min}{unit}")),
        rule.max
            .filter(|max| amount.is_some_and(|amount| amount > *max))
            .map(|max| format!("must be at most {max}{unit}")),
    ]
    .into_iter()
    .flatten()
}
