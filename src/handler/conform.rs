//! Checks arguments against their schema, coerces common client mistakes, and reports every
//! field that cannot be coerced.

use serde_json::{Map, Value, json};

use super::schema::{get_branches, type_of};
use crate::{error::FieldErrors, protocol::check_size};

/// Limit on reported violations, so that a small request cannot cause a large response.
const MAX_VIOLATIONS: usize = 100;

/// The violations found so far, by path.
#[derive(Default)]
pub(super) struct SchemaViolations(Vec<(String, String)>);

impl SchemaViolations {
    pub(super) fn add(&mut self, path: &str, message: impl Into<String>) {
        if self.0.len() < MAX_VIOLATIONS {
            self.0.push((if path.is_empty() { "." } else { path }.to_owned(), message.into()));
        }
    }

    /// Whether `path` is in a value that was replaced, so that further errors for it would be spurious.
    pub(super) fn covers(&self, path: &str) -> bool {
        let is_within = |rest: &str| rest.is_empty() || rest.starts_with(['.', '[']);
        self.0
            .iter()
            .any(|(fault, _)| fault == "." || path.strip_prefix(fault.as_str()).is_some_and(is_within))
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MAX_VIOLATIONS
    }

    pub(super) fn add_to(self, errors: &mut FieldErrors) {
        self.0.into_iter().for_each(|(path, message)| errors.add(path, message));
    }
}

/// Makes `value` fit `schema`. Invalid values are recorded and replaced by placeholders, so that the rest
/// can still be deserialised and validated.
pub(super) fn conform_value(
    value: &mut Value,
    schema: &Value,
    path: &str,
    violations: &mut SchemaViolations,
) {
    coerce_value(value, schema);
    if !accepts_value(schema, value) {
        violations.add(path, format!("must be {}", describe_expected_value(schema)));
        *value = build_placeholder_value(schema);
        return;
    }
    let schema = match (get_branches(schema), schema.get("properties")) {
        (Some(branches), None) => {
            let mut matching =
                branches.iter().filter(|branch| accepts_value(branch, value) && has_tags(branch, value));
            let (Some(only), None) = (matching.next(), matching.next()) else { return };
            only
        }
        _ => schema,
    };
    match value {
        Value::Object(members) => conform_members(members, schema, path, violations),
        Value::Array(items) if schema.get("prefixItems").is_none() => {
            let Some(schema) = schema.get("items") else { return };
            for (index, item) in items.iter_mut().enumerate() {
                conform_value(item, schema, &format!("{path}[{index}]"), violations);
            }
        }
        _ => {}
    }
}

fn conform_members(
    members: &mut Map<String, Value>,
    schema: &Value,
    path: &str,
    violations: &mut SchemaViolations,
) {
    let path_of = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    let property = |name: &str| schema.get("properties")?.get(name);
    members.retain(|name, value| match (property(name), member_schema(schema, name)) {
        (Some(property), _) if value.is_null() && !accepts_value(property, value) => false,
        (_, Ok(Some(schema))) => {
            conform_value(value, schema, &path_of(name), violations);
            true
        }
        (_, Ok(None)) => true,
        (_, Err(known)) => {
            let names: Vec<_> = known.keys().map(String::as_str).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            violations.add(&path_of(name), format!("is not known; the fields are: {names}"));
            false
        }
    });
    for name in
        schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    {
        if !members.contains_key(name) {
            violations.add(&path_of(name), "is required");
            members.insert(name.to_owned(), property(name).map_or(Value::Null, build_placeholder_value));
        }
    }
}

/// The schema of an object's member, if it has one; or the known members, if it is not allowed.
///
/// A name that a struct does not have is refused: a misspelt `dry_run` must not run for real.
fn member_schema<'a>(schema: &'a Value, name: &str) -> Result<Option<&'a Value>, &'a Map<String, Value>> {
    let others = schema.get("additionalProperties").filter(|others| others.is_object());
    let Some(known) = schema.get("properties").and_then(Value::as_object) else { return Ok(others) };
    match known.get(name).or(others) {
        None if is_closed(schema) => Err(known),
        found => Ok(found),
    }
}

/// Whether an object's `properties` are all that it has, beside its `additionalProperties`.
pub(super) fn is_closed(schema: &Value) -> bool {
    schema.get("properties").is_some() && get_branches(schema).is_none() && schema.get("allOf").is_none()
}

/// Undoes one round of stringifying, where no string could have been meant, and reads `5.0` as `5`.
fn coerce_value(value: &mut Value, schema: &Value) {
    if let Value::String(text) = value
        && !accepts_type(schema, "string")
        && check_size(text).is_ok()
        && let Ok(parsed) = serde_json::from_str(text)
    {
        *value = parsed;
    }
    if value.is_f64()
        && !accepts_type(schema, "number")
        && let Some(number) =
            value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 2f64.powi(53))
    {
        *value = (number as i64).into();
    }
}

fn accepts_type(schema: &Value, name: &str) -> bool {
    match (type_of(schema), get_branches(schema)) {
        (Some(schema_type), _) => schema_type == name || (schema_type, name) == ("number", "integer"),
        (None, Some(branches)) => branches.iter().any(|branch| accepts_type(branch, name)),
        (None, None) => true,
    }
}

fn accepts_value(schema: &Value, value: &Value) -> bool {
    let name = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    accepts_type(schema, name) && get_enum_values(schema).is_none_or(|options| options.contains(value))
}

pub(super) fn get_enum_values(schema: &Value) -> Option<&Vec<Value>> {
    schema.get("enum")?.as_array()
}

/// Whether `value` has the constants that mark this variant of a tagged enum.
fn has_tags(schema: &Value, value: &Value) -> bool {
    let mut properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    properties.all(|(name, property)| property.get("const").is_none_or(|tag| value.get(name) == Some(tag)))
}

fn describe_expected_value(schema: &Value) -> String {
    if let Some(options) = get_enum_values(schema) {
        return format!("one of {}", options.iter().map(Value::to_string).collect::<Vec<_>>().join(", "));
    }
    match (type_of(schema), get_branches(schema)) {
        (Some("null"), _) => "null".to_owned(),
        (Some(name @ ("array" | "integer" | "object")), _) => format!("an {name}"),
        (Some(name), _) => format!("a {name}"),
        (None, branches) => {
            let mut kinds: Vec<_> = branches.into_iter().flatten().map(describe_expected_value).collect();
            kinds.dedup();
            kinds.join(" or ")
        }
    }
}

/// A placeholder value that satisfies `schema`.
fn build_placeholder_value(schema: &Value) -> Value {
    if let Some(option) = schema.get("const").or_else(|| get_enum_values(schema)?.first()) {
        return option.clone();
    }
    match type_of(schema) {
        Some("string") => json!(""),
        Some("integer" | "number") => json!(1),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => {
            let mut members = Map::new();
            conform_members(&mut members, schema, "", &mut SchemaViolations::default());
            members.into()
        }
        _ => get_branches(schema)
            .and_then(|branches| branches.first())
            .map_or(Value::Null, build_placeholder_value),
    }
}
