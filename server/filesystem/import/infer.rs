//! Guesses a template's fields from its pages, where no blueprint names them. The guesses are hints.

use serde_json::Value;

use crate::content::{Blueprints, Entry, FieldRule, Kind, Template, block_id};

/// The maximum number of inferred fields. Beyond it, the keys are probably data.
const MAX_FIELDS: usize = 200;

/// Adds the fields of `entry` to its template.
pub(in crate::filesystem) fn infer_template_fields(blueprints: &mut Blueprints, entry: &Entry) {
    if entry.languages().all(|(_, fields)| fields.is_empty())
        || blueprints.get_template(entry).is_some_and(|template| !template.inferred)
    {
        return;
    }
    let name = match entry.kind {
        Kind::Page => entry.template.clone(),
        Kind::File => format!("files/{}", entry.template),
        Kind::Site => "site".to_owned(),
    };
    let new = || Template { title: name.clone(), inferred: true, fields: Vec::new(), ..Template::default() };
    let rules = &mut blueprints.templates.entry(name.clone()).or_insert_with(new).fields;
    for (name, value) in entry.languages().flat_map(|(_, fields)| fields) {
        let kind = infer_field_kind(name, value);
        let is_below_limit = rules.len() < MAX_FIELDS;
        match rules.iter_mut().find(|rule| rule.name == *name) {
            // An empty value is inferred as text, so a later page may refine the kind.
            Some(rule) if rule.kind == "text" => rule.kind = kind.to_owned(),
            None if is_below_limit => {
                rules.push(FieldRule { name: name.clone(), kind: kind.to_owned(), ..FieldRule::default() })
            }
            _ => {}
        }
    }
}

fn infer_field_kind(name: &str, value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "toggle",
        Value::Number(_) => "number",
        Value::Object(_) => "object",
        Value::Array(items) => match items.first() {
            Some(row) if row.get("columns").is_some() => "layout",
            Some(block) if block_id(block).is_some() => "blocks",
            Some(Value::Object(_)) => "structure",
            _ => "tags",
        },
        Value::String(_) if name == "body" => "markdown",
        Value::String(text) if text.contains('\n') => "textarea",
        Value::String(text) if text.contains('-') && text.parse::<jiff::civil::Date>().is_ok() => "date",
        Value::String(_) | Value::Null => "text",
    }
}
