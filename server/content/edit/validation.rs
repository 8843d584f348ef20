//! What every edit must pass: the blueprint's rules, the limits, and for agents the script guard and
//! the authorization of its diff.
//!
//! Only what an edit changes is checked, so a fault that was imported blocks no other edit.

use mandate::{Caller, Error, ErrorKind, FieldErrors, Result};
use serde_json::Value;

use super::{
    authorize::authorize_edit,
    block_validator::BlockValidator,
    field_validator::FieldValidator,
    generator_rules::{MAX_COMPLEXITY, check_body, check_front_matter},
};
use crate::content::{
    Blueprints, Entry, Kind, find_field_rule, is_human_user,
    model::entry::{MAX_ENTRY_BYTES, collect_texts},
    text::{markdown, markup},
};

/// The most text in one language of one page.
pub(in crate::content) const MAX_PAGE_BYTES: usize = 2 << 20;
const MAX_NESTING_DEPTH: usize = 32;
const MAX_TRANSLATION_COUNT: usize = 100;
/// Each different target is looked up when the page is rendered, and has rows in the search index.
const MAX_LINK_TARGETS: usize = 10_000;
/// Each value takes some hundred bytes of memory, however short it is.
const MAX_VALUE_COUNT: usize = 200_000;

pub(in crate::content) fn page_too_large_error() -> Error {
    Error::new(ErrorKind::TooLarge, "A page holds at most 2 MiB in each language. Split it into several.")
}

/// Validates the change from `before` to `after`. The error lists every invalid field, including `errors`.
pub(in crate::content) fn validate_edit(
    blueprints: &Blueprints,
    by: &Caller,
    before: Option<&Entry>,
    after: &Entry,
    mut errors: FieldErrors,
) -> Result<()> {
    let rules = blueprints.get_rules(after);
    check_entry_size(blueprints, before, after)?;
    if after.translations.len()
        > before.map_or(0, |before| before.translations.len()).max(MAX_TRANSLATION_COUNT)
    {
        errors.add(
            "language",
            format!("is one too many: a page has at most {MAX_TRANSLATION_COUNT} translations"),
        );
    }
    let same_template = before.filter(|before| before.template == after.template);
    for (language, fields) in after.languages() {
        let old = before.and_then(|before| before.own_fields(language));
        if old != Some(fields) {
            if serde_json::to_vec(fields)?.len() > MAX_PAGE_BYTES {
                return Err(page_too_large_error());
            }
            for (name, _) in fields.iter().filter(|(_, value)| compute_depth(value) > MAX_NESTING_DEPTH) {
                errors.add(name, format!("is nested more than {MAX_NESTING_DEPTH} levels deep"));
            }
            for (name, value) in
                fields.iter().filter(|(name, value)| old.and_then(|old| old.get(*name)) != Some(value))
            {
                if collect_texts(value).into_iter().any(markdown::is_too_complex) {
                    let limit = markdown::MAX_MARKUP_COUNT;
                    let problem = format!(
                        "has more than {limit} lines, markup characters and table cells, or nests its lists and quotes too deeply. Split the page"
                    );
                    return Err(Error::field(name, problem));
                }
                if let Some(rule) = find_field_rule(rules, name) {
                    // A translation starts a field as a copy of the default language's.
                    let old_value = old.and_then(|old| old.get(name)).or_else(|| before?.fields.get(name));
                    BlockValidator::new(blueprints, is_human_user(by), old_value).validate_value(
                        rule,
                        value,
                        name,
                        &mut errors,
                    );
                }
            }
            let is_body_checked = check_body(blueprints, by, before, after, language, &mut errors);
            for (name, value) in
                fields.iter().filter(|(name, _)| !(is_human_user(by) || is_body_checked && *name == "body"))
            {
                let known = [old, before.map(|before| &before.fields)].map(|fields| fields?.get(name));
                if let Some(hazard) = markup::find_added_hazard(rules, name, known, value) {
                    errors.add(name, markup::describe_hazard(&hazard));
                }
            }
        }
        let check =
            FieldValidator { in_person: is_human_user(by), has_language_fallback: language.is_some() };
        check.validate_fields(rules, old.filter(|_| same_template.is_some()), fields, "", &mut errors);
    }
    check_front_matter(blueprints, before, after, &mut errors);
    check_properties(blueprints, before, after, &mut errors);
    // A template that the front matter names is the generator's, and needs no blueprint.
    if same_template.is_none() && blueprints.find_named_template(after).as_ref() != Some(&after.template) {
        check_template(blueprints, after, &mut errors);
    }
    errors.into_result()?;
    authorize_edit(blueprints, by, before, after)
}

/// Checks the limits on all languages together. An entry that is past one already may stay as large as it is.
pub(super) fn check_entry_size(blueprints: &Blueprints, before: Option<&Entry>, after: &Entry) -> Result<()> {
    let generator = &blueprints.generator;
    let measure_complexity = |entry: &Entry| {
        let measures = generator
            .list_documents(entry)
            .into_iter()
            .map(|document| generator.measure_complexity(&document));
        measures.map(|measure| measure.saturating_pow(2)).fold(0, usize::saturating_add).isqrt()
    };
    let count_values = |entry: &Entry| {
        entry.languages().flat_map(|(_, fields)| fields.values()).map(count_nested_values).sum::<usize>()
    };
    // A text with fewer bytes than the limit has fewer links, and need not be parsed.
    let count_targets = |entry: &Entry| match entry.count_text_bytes() {
        ..=MAX_LINK_TARGETS => 0,
        _ => generator.collect_links(Some(entry)).len(),
    };
    let check_limit = |measure: &dyn Fn(&Entry) -> usize, limit: usize, unit: &str| {
        let size = measure(after);
        if size > limit && size > before.map_or(0, measure) {
            let message =
                format!("A page holds at most {limit} {unit} in all its languages. Split it into several.");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    };
    check_limit(&Entry::count_text_bytes, MAX_ENTRY_BYTES, "bytes of text")?;
    check_limit(&count_values, MAX_VALUE_COUNT, "values")?;
    check_limit(&measure_complexity, MAX_COMPLEXITY, "lines and markup characters of MDX")?;
    check_limit(&count_targets, MAX_LINK_TARGETS, "different links")
}

fn count_nested_values(value: &Value) -> usize {
    match value {
        Value::Array(list) => 1 + list.iter().map(count_nested_values).sum::<usize>(),
        Value::Object(map) => 1 + map.values().map(count_nested_values).sum::<usize>(),
        _ => 1,
    }
}

/// Checks a page's status and template against those that its blueprint offers.
fn check_properties(
    blueprints: &Blueprints,
    before: Option<&Entry>,
    after: &Entry,
    errors: &mut FieldErrors,
) {
    let find_declared = |entry: &Entry| {
        blueprints.get_template(entry).filter(|template| !template.inferred && entry.kind == Kind::Page)
    };
    if let Some(template) =
        find_declared(after).filter(|_| before.is_none_or(|before| before.status != after.status))
        && !template.statuses.is_empty()
        && !template.statuses.contains(&after.status)
    {
        let names: Vec<_> = template.statuses.iter().map(|status| status.as_str()).collect();
        errors.add("status", format!("must be one of: {}", names.join(", ")));
    }
    let old_template = before.filter(|before| before.template != after.template).and_then(find_declared);
    if let Some(template) = old_template
        .filter(|template| blueprints.is_kirby && !template.alternatives.contains(&after.template))
    {
        let problem = match template.alternatives.as_slice() {
            [] => "cannot change: its blueprint lists none in `options.changeTemplate`".into(),
            names => format!("must be one of: {}", names.join(", ")),
        };
        errors.add("template", problem);
    }
}

fn check_template(blueprints: &Blueprints, after: &Entry, errors: &mut FieldErrors) {
    let name = after.template.as_str();
    let declared: Vec<_> = blueprints
        .page_templates()
        .filter(|(_, template)| !template.inferred)
        .map(|(name, _)| name)
        .collect();
    let known = name == "default" || blueprints.templates.contains_key(name);
    let is_valid_name =
        (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    if after.kind == Kind::Page && (!is_valid_name || name == "site" || !(known || declared.is_empty())) {
        errors.add(
            "template",
            format!("must be one that get_site lists, such as {}", declared.first().unwrap_or(&"default")),
        );
    }
}

fn compute_depth(value: &Value) -> usize {
    match value {
        Value::Array(list) => 1 + list.iter().map(compute_depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(compute_depth).max().unwrap_or(0),
        _ => 0,
    }
}
