//! Converts a blueprint field's settings into validation and visibility rules.

use serde_json::{Value, json};

use crate::content::{FieldRule, Fields, parse_flag};

/// The field types that come with Kirby and hold a value.
const CORE_TYPES: [&str; 31] = [
    "blocks",
    "checkboxes",
    "color",
    "date",
    "email",
    "entries",
    "files",
    "hidden",
    "layout",
    "link",
    "list",
    "multiselect",
    "number",
    "object",
    "pages",
    "password",
    "radio",
    "range",
    "select",
    "slug",
    "structure",
    "tags",
    "tel",
    "text",
    "textarea",
    "time",
    "toggle",
    "toggles",
    "url",
    "users",
    "writer",
];

/// What the `copilot` key of a field or a block type says about agents.
pub(super) struct CopilotOptions {
    pub(super) allows_agents: Option<bool>,
    pub(super) instructions: Option<String>,
}

impl CopilotOptions {
    pub(super) fn parse(part: &Fields) -> Result<Self, String> {
        let copilot = part.get("copilot");
        let flag = copilot
            .and_then(|copilot| if copilot.is_object() { copilot.get("agents") } else { Some(copilot) });
        let parse = |flag| parse_flag(flag).ok_or("`copilot` and `copilot.agents` must be true or false");
        let instructions = get_localized_text(copilot.and_then(|copilot| copilot.get("instructions")));
        Ok(Self { allows_agents: flag.map(parse).transpose()?, instructions })
    }
}

pub(super) fn build_field_rule(
    name: &str,
    kind: &str,
    field: &Fields,
    is_kirby: bool,
) -> Result<FieldRule, String> {
    let kind = match kind {
        "filepicker" => "files",
        "pagepicker" => "pages",
        "userpicker" => "users",
        other => other,
    };
    let copilot = CopilotOptions::parse(field)?;
    let agents = match field.get("agents").or(field.get("agent")) {
        None => &Fields::new(),
        // Reject unknown keys: a typo would expose a field that was meant to be hidden.
        Some(Value::Object(agents))
            if agents.keys().all(|key| ["hint", "readonly", "hidden"].contains(&key.as_str())) =>
        {
            agents
        }
        Some(_) => return Err("`agents` takes the keys hint, readonly and hidden".into()),
    };
    let setting = |key| agents.get(key).or(field.get(key));
    let is_on = |key| {
        setting(key)
            .map_or(Ok(false), |value| parse_flag(value).ok_or(format!("`{key}` must be true or false")))
    };
    let date = |key| get_localized_text(field.get(key))?.parse().ok().filter(|_| kind == "date");
    let number = |key| {
        get_localized_text(field.get(key))?.trim().parse::<f64>().ok().filter(|number| number.is_finite())
    };
    let length = |key| number(key).map(|length| length as usize);
    let single = field.get("multiple").and_then(parse_flag) == Some(false);
    // Unless told otherwise, tags take any text, and their options are only suggestions.
    let is_open =
        kind == "tags" && field.get("accept") != Some(&json!("options")) || ["link", "color"].contains(&kind);
    // `true` stands for the current user, and braces for a query.
    let is_literal = |value: &&Value| {
        is_kirby && (**value != true || kind == "toggle") && !value.to_string().contains("{{")
    };
    let is_allowed_explicitly = agents.contains_key("readonly") || copilot.allows_agents == Some(true);
    // Mandate cannot know the format in which a plugin stores its value.
    let is_plugin_type = is_kirby && !CORE_TYPES.contains(&kind);
    let hints = [get_localized_text(setting("hint").or(field.get("help"))), copilot.instructions];
    let hints: Vec<_> = hints.into_iter().flatten().collect();
    Ok(FieldRule {
        name: name.to_owned(),
        label: get_localized_text(field.get("label")),
        // Kirby asks for a conditional field only while it shows.
        required: is_on("required")? && !field.contains_key("when"),
        options: if is_open { Vec::new() } else { parse_options(field.get("options")) },
        min_length: length("minlength"),
        max_length: length("maxlength"),
        min: number("min"),
        max: number("max").or(single.then_some(1.0)),
        min_date: date("min"),
        max_date: date("max"),
        pattern: get_localized_text(field.get("pattern")),
        separator: get_localized_text(field.get("separator")),
        layouts: parse_options(field.get("layouts")),
        hint: (!hints.is_empty()).then(|| hints.join(" ")),
        read_only: is_on("readonly")? || is_on("disabled")? || is_plugin_type && !is_allowed_explicitly,
        hidden: is_on("hidden")? || kind == "hidden" || copilot.allows_agents == Some(false),
        disabled: is_kirby && is_on("disabled")?,
        default: field.get("default").filter(is_literal).cloned(),
        default_language_only: field.get("translate").and_then(parse_flag) == Some(false),
        kind: kind.to_owned(),
        ..FieldRule::default()
    })
}

/// The values allowed. Those that come from a query or an API are not known, so any is.
fn parse_options(options: Option<&Value>) -> Vec<String> {
    match options {
        Some(Value::Array(list)) => list
            .iter()
            .filter_map(|option| get_localized_text(option.get("value").or(Some(option))))
            .collect(),
        Some(Value::Object(map)) => match map.get("type").and_then(Value::as_str) {
            Some("query" | "api") => Vec::new(),
            Some("array") => self::parse_options(map.get("options")),
            _ => map.keys().cloned().collect(),
        },
        _ => Vec::new(),
    }
}

/// A text, which a blueprint may give in several languages.
pub(crate) fn get_localized_text(text: Option<&Value>) -> Option<String> {
    match text? {
        Value::String(text) => Some(text.clone()),
        Value::Object(languages) => get_localized_text(languages.get("en").or(languages.values().next())),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// The rules that keep agents from the hidden ones of `fields`, in the shape of a block. Rules go by
/// name alone, so what one kind of block hides is hidden in all.
pub(super) fn build_block_hiding_rules(kind: &str, fields: Vec<FieldRule>) -> Vec<FieldRule> {
    let part = |name: &str, fields| FieldRule { name: name.to_owned(), fields, ..FieldRule::default() };
    let content = part("content", fields);
    let columns = (kind == "layout").then(|| part("columns", vec![part("blocks", vec![content.clone()])]));
    // An edit reaches a layout's block by its id, and not through the columns.
    retain_hiding_rules(columns.into_iter().chain([content]).collect())
}

/// Reduces `rules` to those that hide a field, without their other constraints.
pub(super) fn retain_hiding_rules(rules: Vec<FieldRule>) -> Vec<FieldRule> {
    let reduce = |FieldRule { name, hidden, fields, .. }| FieldRule {
        name,
        hidden,
        fields: retain_hiding_rules(fields),
        ..FieldRule::default()
    };
    let mut rules: Vec<_> =
        rules.into_iter().map(reduce).filter(|rule| rule.hidden || !rule.fields.is_empty()).collect();
    // The first of one name counts.
    rules.sort_by_key(|rule| !rule.hidden);
    rules
}
