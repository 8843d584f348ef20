//! Converts what a blueprint says about a whole page, file or block type.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{
    extends::UNRESOLVED_KEY,
    rules::{CopilotOptions, get_localized_text},
};
use crate::{
    content::{ANY_ROLE, AcceptRules, Fields, Numbering, Status, Template, parse_flag},
    filesystem::lowercase_keys,
    permissions::list_actions,
};

/// The older names of actions.
const ALIASES: [(&str, &str); 4] = [
    ("changeStatus", "status"),
    ("changeTemplate", "template"),
    ("changeTitle", "title"),
    ("changeSlug", "url"),
];

/// Reads `options`, `status`, `num` and `accept`. `resolve` applies a part's `extends`.
pub(super) fn add_options(
    template: &mut Template,
    blueprint: &Fields,
    resolve: &dyn Fn(&Value) -> Result<Fields, String>,
) -> Result<(), String> {
    let declared = blueprint.get("options").unwrap_or(&Value::Null);
    let options = resolve(declared)?;
    if options.contains_key(UNRESOLVED_KEY) {
        return Err("its `options` extend a blueprint that is not there".into());
    }
    for (_, action) in list_actions() {
        let alias =
            ALIASES.iter().find(|(name, _)| *name == action).and_then(|(_, alias)| options.get(*alias));
        match options.get(action).or(alias).or(Some(declared).filter(|all| **all == false)) {
            None | Some(Value::Null) => {}
            Some(Value::Array(names)) if action == "changeTemplate" => {
                template.alternatives =
                    names.iter().filter_map(Value::as_str).map(str::to_lowercase).collect();
            }
            Some(option) => {
                let flags = parse_role_flags(option)
                    .ok_or(format!("`options.{action}` must be true or false, or that for each role"))?;
                template.options.insert(action.to_owned(), flags);
            }
        }
    }
    let statuses = resolve(blueprint.get("status").unwrap_or(&Value::Null))?;
    if !statuses.is_empty() && !statuses.contains_key(UNRESOLVED_KEY) {
        let is_offered = |status: &Status| {
            *status == Status::Draft || statuses.get(status.as_str()).is_some_and(|label| *label != false)
        };
        template.statuses =
            [Status::Draft, Status::Unlisted, Status::Listed].into_iter().filter(is_offered).collect();
    }
    template.numbering = get_localized_text(blueprint.get("num")).and_then(|text| parse_numbering(&text));
    template.accept = blueprint.get("accept").map(parse_accept_rules);
    Ok(())
}

fn parse_role_flags(option: &Value) -> Option<BTreeMap<String, bool>> {
    match option {
        Value::Object(roles) => {
            roles.iter().map(|(role, flag)| Some((role.clone(), parse_flag(flag)?))).collect()
        }
        flag => Some([(ANY_ROLE.to_owned(), parse_flag(flag)?)].into()),
    }
}

/// `None` for manual sorting, and for a query that Mandate cannot evaluate.
fn parse_numbering(text: &str) -> Option<Numbering> {
    static DATE_QUERY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\{\{ *page\.(\w+)(?:\(\))?\.toDate\(["']Ymd(Hi|)["']\) *\}\}$"#)
            .expect("the pattern is valid")
    });
    let by_date = |field: &str, has_time| Numbering::Date { field: field.to_lowercase(), has_time };
    match text.trim() {
        "0" | "zero" => Some(Numbering::Zero),
        "date" => Some(by_date("date", false)),
        "datetime" => Some(by_date("date", true)),
        query => {
            let (_, [field, time]) = DATE_QUERY.captures(query)?.extract();
            Some(by_date(field, !time.is_empty()))
        }
    }
}

fn parse_accept_rules(accept: &Value) -> AcceptRules {
    let rules = match accept {
        Value::Object(rules) => lowercase_keys(rules.clone()),
        media_types => Fields::from_iter([("mime".into(), media_types.clone())]),
    };
    let get_list = |key| {
        let texts = rules
            .get(key)
            .into_iter()
            .flat_map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
        texts
            .filter_map(Value::as_str)
            .flat_map(|text| text.split(','))
            .map(|item| item.trim().to_lowercase())
            .collect()
    };
    let get_number = |key| get_localized_text(rules.get(key))?.parse().ok();
    AcceptRules {
        media_types: get_list("mime"),
        extensions: get_list("extension"),
        types: get_list("type"),
        min_size: get_number("minsize"),
        max_size: get_number("maxsize"),
        min_width: get_number("minwidth"),
        max_width: get_number("maxwidth"),
        min_height: get_number("minheight"),
        max_height: get_number("maxheight"),
        orientation: get_localized_text(rules.get("orientation")),
    }
}

pub(super) fn add_block_options(template: &mut Template, block: &Fields) -> Result<(), String> {
    let copilot = CopilotOptions::parse(block)?;
    template.hint = copilot.instructions;
    if copilot.allows_agents == Some(false) || block.get("disabled").and_then(parse_flag) == Some(true) {
        template.denied.push("create".into());
    }
    Ok(())
}

/// The template of the files that are uploaded to a page through its field or section `part`, of type `kind`.
pub(super) fn find_upload_template(kind: &str, part: &Fields, is_field: bool) -> Option<String> {
    let template = if is_field {
        let uploads =
            part.get("uploads").filter(|uploads| **uploads != false && uploads.get("parent").is_none());
        match uploads {
            Some(Value::String(_)) => uploads,
            Some(uploads) => uploads.get("template"),
            None if ["files", "filepicker", "textarea"].contains(&kind) && !part.contains_key("uploads") => {
                None
            }
            None => return None,
        }
    } else if ["files", "filelist"].contains(&kind)
        && !part.contains_key("parent")
        && part.get("create") != Some(&false.into())
    {
        part.get("template")
    } else {
        return None;
    };
    Some(template.and_then(Value::as_str).unwrap_or("default").to_lowercase())
}
