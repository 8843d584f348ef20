//! Decides from a write's diff whether its caller may make it, whichever tool or argument produced it.
//!
//! An edit that names a protected field is refused earlier, whatever its value. If only diffs were
//! checked, an agent could find a hidden value by guessing until its edit changed nothing.

use mandate::{Caller, Error, FieldErrors, Result};
use serde_json::Value;

use crate::content::{
    Blueprints, Entry, FieldRule, Fields, find_field_rule, is_human_user,
    model::{blueprints::is_made_of_rows, entry::is_blank},
};

/// Fails if `by` is an agent, and the step from `before` to `after` changes or uncovers what a
/// blueprint protects.
pub(in crate::content) fn authorize_edit(
    blueprints: &Blueprints,
    by: &Caller,
    before: Option<&Entry>,
    after: &Entry,
) -> Result<()> {
    if is_human_user(by) {
        return Ok(());
    }
    if let Some(before) = before {
        authorize_template(blueprints, before, after)?;
    }
    let rules = blueprints.get_rules(after);
    let mut errors = FieldErrors::default();
    if !rules.iter().any(FieldRule::has_protected_field) {
        return Ok(());
    }
    for (language, fields) in after.languages() {
        let old_fields = before.and_then(|before| before.own_fields(language));
        let removed_names =
            old_fields.into_iter().flat_map(Fields::keys).filter(|name| !fields.contains_key(*name));
        for name in fields.keys().chain(removed_names) {
            // A translation starts a field as a copy of the default language's.
            let old_value = old_fields.and_then(|old| old.get(name)).or_else(|| before?.fields.get(name));
            if list_protected_values(rules, name, old_value)
                != list_protected_values(rules, name, fields.get(name))
            {
                errors.add(name, "has parts that agents cannot change");
            }
        }
    }
    errors.into_result()
}

/// Another template would uncover what this one protects, or protect what an agent wrote.
fn authorize_template(blueprints: &Blueprints, before: &Entry, after: &Entry) -> Result<()> {
    let changed_key = blueprints.find_changed_template_key(before, after);
    let Some(key) = changed_key.or((before.template != after.template).then_some("template")) else {
        return Ok(());
    };
    let new_rules = blueprints.get_rules(after);
    let mut names = after.languages().flat_map(|(_, fields)| fields.keys());
    if blueprints.get_rules(before).iter().any(FieldRule::has_protected_field)
        || names.any(|name| find_field_rule(new_rules, name).is_some_and(FieldRule::has_protected_field))
    {
        return Err(Error::field(key, "only a person can change it on this page"));
    }
    Ok(())
}

/// The parts of the field `name` that `rules` protect, in an order that moving a row does not change.
pub(super) fn list_protected_values(rules: &[FieldRule], name: &str, value: Option<&Value>) -> Vec<String> {
    let rule = find_field_rule(rules, name).filter(|rule| rule.has_protected_field());
    let Some((rule, value)) = rule.zip(value.filter(|value| !is_blank(value))) else { return Vec::new() };
    if rule.hidden || rule.read_only || !is_made_of_rows(value) {
        return vec![format!("{name}={value}")];
    }
    let rows = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let cells = rows.iter().filter_map(Value::as_object).flatten();
    let mut values: Vec<_> =
        cells.flat_map(|(name, cell)| list_protected_values(&rule.fields, name, Some(cell))).collect();
    values.sort();
    values
}

/// The translations that `before` has and `after` lacks.
pub(in crate::content) fn list_removed_translations<'a>(
    before: &'a Entry,
    after: &'a Entry,
) -> impl Iterator<Item = &'a String> {
    before.translations.keys().filter(|language| !after.translations.contains_key(*language))
}
