//! Derives JSON Schemas in the plain form that every client accepts.
//!
//! Clients drop a tool whose schema has `$ref`, `true`, `{}`, a list of types, `"default": null`, a
//! choice at the root or an unknown `format`, so none of those is left.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

const KNOWN_FORMATS: &[&str] =
    &["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uri", "uuid"];

/// Which way the described values travel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    In,
    Out,
}

pub(super) fn schema_of<T: JsonSchema>(direction: Direction) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let settings =
        if direction == Direction::In { settings.for_deserialize() } else { settings.for_serialize() };
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    if let Some(root) = schema.as_object_mut() {
        root.retain(|keyword, _| keyword != "title" && keyword != "$defs");
    }
    simplify_schema(&mut schema, direction);
    schema
}

/// The alternatives of an `anyOf` or `oneOf`.
pub(super) fn get_branches(schema: &Value) -> Option<&Vec<Value>> {
    schema.get("anyOf").or_else(|| schema.get("oneOf"))?.as_array()
}

pub(super) fn type_of(schema: &Value) -> Option<&str> {
    schema.get("type")?.as_str()
}

/// Whether every value of `schema` is an object.
pub(super) fn is_object(schema: &Value) -> bool {
    type_of(schema) == Some("object")
        || get_branches(schema).is_some_and(|branches| branches.iter().all(is_object))
}

/// `schema` as an object with `properties`. A choice becomes the union of its branches' properties.
pub(super) fn to_object_schema(mut schema: Value) -> Value {
    let mut properties = Map::new();
    collect_properties(&schema, &mut properties);
    if let Some(root) = schema.as_object_mut() {
        root.retain(|keyword, _| !matches!(keyword.as_str(), "anyOf" | "oneOf" | "allOf" | "description"));
        root.insert("type".into(), "object".into());
        root.insert("properties".into(), properties.into());
    }
    schema
}

fn collect_properties(schema: &Value, all: &mut Map<String, Value>) {
    for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
        let merged = match all.get(name) {
            Some(known) if known != property => {
                let mut union_schema = Map::from_iter([("anyOf".into(), json!([known, property]))]);
                collapse_constants(&mut union_schema);
                union_schema.into()
            }
            _ => property.clone(),
        };
        all.insert(name.clone(), merged);
    }
    let nested =
        ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema.get(keyword)?.as_array());
    nested.flatten().for_each(|branch| collect_properties(branch, all));
}

fn simplify_schema(schema: &mut Value, direction: Direction) {
    if *schema == Value::Bool(true) {
        *schema = json!({});
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        // Only a type that contains itself is left as a reference. From there on it is any value.
        "$ref" => false,
        "default" => !value.is_null(),
        "format" => value.as_str().is_some_and(|format| KNOWN_FORMATS.contains(&format)),
        "additionalProperties" | "unevaluatedProperties" => *value != Value::Bool(true),
        _ => true,
    });
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties", Value::Object(properties)) => {
                for property in properties.values_mut() {
                    simplify_schema(property, direction);
                    if direction == Direction::In {
                        remove_null_branch(property);
                    }
                }
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(branches)) => {
                branches.iter_mut().for_each(|branch| simplify_schema(branch, direction));
            }
            ("items" | "additionalProperties", nested) => simplify_schema(nested, direction),
            _ => {}
        }
    }
    split_types(keywords);
    collapse_constants(keywords);
    if !["type", "anyOf", "oneOf", "allOf", "const", "enum"]
        .iter()
        .any(|keyword| keywords.contains_key(*keyword))
    {
        let primitives =
            ["string", "number", "boolean", "object", "null"].map(|name| json!({ "type": name }));
        // Some clients refuse an array with no `items`. A list of lists is rare enough to spell out once.
        let list = |items: &[Value]| json!({ "type": "array", "items": { "anyOf": items } });
        // A result is checked against its schema, so that must admit any depth.
        let innermost =
            if direction == Direction::In { list(&primitives) } else { json!({ "type": "array" }) };
        let inner = [&primitives[..], &[innermost]].concat();
        keywords.insert("anyOf".into(), [&primitives[..], &[list(&inner)]].concat().into());
    }
}

/// Turns `"type": [a, b]` into `anyOf`, with the constraints on each branch but `null`.
fn split_types(keywords: &mut Map<String, Value>) {
    let Some(Value::Array(types)) = keywords.get("type").cloned() else { return };
    let is_annotation =
        |keyword: &str| matches!(keyword, "description" | "title" | "default") || keyword.starts_with("x-");
    let (notes, mut constraints): (Map<_, _>, Map<_, _>) =
        std::mem::take(keywords).into_iter().partition(|(keyword, _)| is_annotation(keyword));
    if let Some(Value::Array(options)) = constraints.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    let branch = |name: Value| {
        let mut branch = if name == "null" { Map::new() } else { constraints.clone() };
        branch.insert("type".into(), name);
        Value::Object(branch)
    };
    *keywords = notes;
    keywords.insert("anyOf".into(), types.into_iter().map(branch).collect());
}

/// Turns a choice of strings into one `enum`, keeping what each means in the description.
fn collapse_constants(keywords: &mut Map<String, Value>) {
    let Some((keyword, Value::Array(branches))) =
        ["oneOf", "anyOf"].into_iter().find_map(|keyword| Some((keyword, keywords.get(keyword)?)))
    else {
        return;
    };
    let mut options = Vec::new();
    let mut notes: Vec<_> =
        keywords.get("description").and_then(Value::as_str).map(str::to_owned).into_iter().collect();
    for branch in branches {
        match (branch.get("const"), branch.get("enum")) {
            (Some(option @ Value::String(name)), _) => {
                options.push(option.clone());
                notes.extend(
                    branch.get("description").and_then(Value::as_str).map(|note| format!("`{name}`: {note}")),
                );
            }
            (None, Some(Value::Array(more))) if more.iter().all(Value::is_string) => {
                options.extend_from_slice(more)
            }
            _ => return,
        }
    }
    keywords.shift_remove(keyword);
    keywords.extend([("type".into(), "string".into()), ("enum".into(), options.into())]);
    keywords.extend((!notes.is_empty()).then(|| ("description".into(), notes.join("\n").into())));
}

/// An optional argument is one that may be left out, so its type need not mention `null`.
pub(super) fn remove_null_branch(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let Some(Value::Array(branches)) = keywords.get_mut("anyOf") else { return };
    let mut others = branches.iter().filter(|branch| type_of(branch) != Some("null"));
    if let (Some(Value::Object(only)), None) = (others.next().cloned(), others.next()) {
        keywords.shift_remove("anyOf");
        for (keyword, value) in only {
            keywords.entry(keyword).or_insert(value);
        }
    }
}
