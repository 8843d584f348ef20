//! The small, safe edits of one language's fields: set a value, or replace text that occurs once.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    blueprints::{is_same_field_name, rows_mut},
    entry::{collect_texts_mut, is_blank},
};
use crate::content::{FieldRule, Fields, find_field_rule};

const MAX_FIELD_COUNT: usize = 500;

/// Why an edit of one field was refused.
pub(in crate::content) type FieldEditError = String;

/// Text to replace in one field.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Replacement {
    /// The field's name. A Markdown page's text is `body`.
    pub(crate) field: String,
    /// Text that occurs exactly once in the field.
    pub(crate) old: String,
    /// What takes its place.
    pub(crate) new: String,
}

/// One language's fields, with the rules that restrict the caller's edits.
pub(in crate::content) struct FieldEditor<'a> {
    pub(in crate::content) fields: &'a mut Fields,
    /// The default language's fields, which a translation copies on its first edit of a field.
    pub(in crate::content) fallback: Option<&'a Fields>,
    /// Empty for a person.
    pub(in crate::content) guards: &'a [FieldRule],
}

/// Returns the rules nested in the field `name`. Fails if `guards` make it hidden or read-only.
pub(in crate::content) fn get_nested_guards<'a>(
    guards: &'a [FieldRule],
    name: &str,
) -> Result<&'a [FieldRule], FieldEditError> {
    match find_field_rule(guards, name) {
        Some(rule) if rule.hidden || rule.read_only => Err(format!("{name} is read-only for agents")),
        rule => Ok(rule.map_or(&[], |rule| &rule.fields)),
    }
}

/// Collects the strings in `value` that `guards`, the field's nested rules, do not protect.
pub(in crate::content) fn collect_editable_texts<'a>(
    guards: &[FieldRule],
    value: &'a mut Value,
    skip_code: bool,
) -> Vec<&'a mut String> {
    if !guards.iter().any(FieldRule::has_protected_field) {
        return collect_texts_mut(value, skip_code);
    }
    let cells = rows_mut(value).into_iter().flatten();
    cells
        .filter_map(|(name, cell)| {
            Some(collect_editable_texts(get_nested_guards(guards, name).ok()?, cell, skip_code))
        })
        .flatten()
        .collect()
}

impl<'a> FieldEditor<'a> {
    /// The existing key that matches `name`, or else `name`.
    fn resolve_field_name(&self, name: &str) -> String {
        let known = || self.fields.keys().chain(self.fallback.into_iter().flat_map(Fields::keys));
        let found =
            known().find(|key| *key == name).or_else(|| known().find(|key| is_same_field_name(key, name)));
        found.map_or(name, String::as_str).to_owned()
    }

    /// Sets a field; `null` removes it.
    pub(in crate::content) fn set(&mut self, name: &str, mut value: Value) -> Result<(), FieldEditError> {
        let nested_guards = get_nested_guards(self.guards, name)?;
        let name = self.resolve_field_name(name);
        let old = self.fields.get(&name).or_else(|| self.fallback?.get(&name));
        if old.is_none() {
            check_new_name(&name)?;
        }
        if nested_guards.iter().any(FieldRule::has_protected_field) && old.is_some_and(|old| !is_blank(old)) {
            return Err("has parts that agents cannot change, so edit it with `blocks`".into());
        }
        check_rows(nested_guards, &mut value)?;
        match value {
            Value::Null => self.fields.shift_remove(&name),
            value => self.fields.insert(name, value),
        };
        check_field_count(self.fields)
    }

    /// A field's value to change in place, and the guards inside it.
    pub(in crate::content) fn get_value_mut(
        &mut self,
        name: &str,
        or_else: Option<Value>,
    ) -> Result<(&mut Value, &'a [FieldRule]), FieldEditError> {
        let nested_guards = get_nested_guards(self.guards, name)?;
        let name = self.resolve_field_name(name);
        let start = match self.fields.get(&name) {
            Some(_) => Value::Null,
            None => match self.fallback.and_then(|fields| fields.get(&name)) {
                Some(value) => value.clone(),
                None => {
                    let blank = or_else.ok_or("there is no such field")?;
                    self.set(&name, blank)?;
                    Value::Null
                }
            },
        };
        Ok((self.fields.entry(name).or_insert(start), nested_guards))
    }

    pub(in crate::content) fn replace(
        &mut self,
        Replacement { field, old, new }: &Replacement,
    ) -> Result<(), FieldEditError> {
        let (value, nested_guards) = self.get_value_mut(field, None)?;
        let first_char_length = old.chars().next().ok_or("`old` is empty")?.len_utf8();
        let mut occurrences = Vec::new();
        for text in collect_editable_texts(nested_guards, value, false) {
            let [old, new] = match_line_endings(text, [old, new]);
            let Some(offset) = text.find(&*old) else { continue };
            if !occurrences.is_empty()
                || text.get(offset + first_char_length..).is_some_and(|rest| rest.contains(&*old))
            {
                return Err(
                    "`old` occurs more than once. Add some of the text around it, or use replace_text".into(),
                );
            }
            occurrences.push((text, offset..offset + old.len(), new));
        }
        let missing = "`old` does not occur. Copy it exactly from get_page, with its spaces and line breaks";
        let (text, range, new) = occurrences.pop().ok_or(missing)?;
        text.replace_range(range, &new);
        Ok(())
    }
}

fn check_new_name(name: &str) -> Result<(), FieldEditError> {
    let has_valid_characters = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    if has_valid_characters && name.len() <= 64 {
        Ok(())
    } else {
        Err("a new field's name has up to 64 letters, digits, _ and -".into())
    }
}

/// A text to find and its replacement, with CRLF if `text` has that. Agents write \n whatever the
/// file has.
pub(in crate::content) fn match_line_endings<'a>(text: &str, [old, new]: [&'a str; 2]) -> [Cow<'a, str>; 2] {
    let as_written =
        old.contains('\r') || new.contains('\r') || (old.trim_start().contains('\n') && text.contains(old));
    let crlf = !as_written && text.contains("\r\n");
    [old, new].map(|part| if crlf { part.replace('\n', "\r\n").into() } else { part.into() })
}

/// Fails for more fields than a page, block or row can have.
pub(in crate::content) fn check_field_count(fields: &Fields) -> Result<(), FieldEditError> {
    if fields.len() > MAX_FIELD_COUNT {
        Err(format!("There can be at most {MAX_FIELD_COUNT} fields."))
    } else {
        Ok(())
    }
}

/// Fails if new rows fill a cell that `guards` protect.
pub(in crate::content) fn check_rows(guards: &[FieldRule], rows: &mut Value) -> Result<(), FieldEditError> {
    let mut cells = rows_mut(rows).into_iter().flatten();
    cells.try_for_each(|(name, cell)| check_rows(get_nested_guards(guards, name)?, cell))
}

/// Whether any of `rows` has a non-blank value in a cell that `guards` protect.
pub(in crate::content) fn has_protected_value(guards: &[FieldRule], rows: &mut Value) -> bool {
    rows_mut(rows).into_iter().flatten().any(|(name, cell)| match get_nested_guards(guards, name) {
        Ok(nested_guards) => has_protected_value(nested_guards, cell),
        Err(_) => !is_blank(cell),
    })
}
