//! What an agent asks first: who it is here, and how the site is made.

use std::collections::BTreeMap;

use mandate::{Error, Json, Permissions, Result, tool};
use schemars::JsonSchema;
use serde::Serialize;

use super::context::ToolContext;
use crate::content::{ChangeSetId, Template};

#[derive(Serialize, JsonSchema)]
struct SiteInfo {
    name: String,
    url: String,
    /// The account that you work as.
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    permissions: Vec<String>,
    /// What request_permission can ask the user for.
    requestable: Vec<String>,
    default_language: String,
    languages: Vec<String>,
    /// Each template's fields. Those of an `inferred` one are hints, and are not checked.
    #[schemars(with = "BTreeMap<String, serde_json::Map<String, serde_json::Value>>")]
    templates: BTreeMap<String, Template>,
    /// The `content` of each block type that a field's `blocks` names. In a key such as `text#2`, the type is `text`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, serde_json::Map<String, serde_json::Value>>")]
    block_types: BTreeMap<String, Template>,
}

/// Start here: who you work as, your permissions, and the site's languages, templates and fields.
///
/// Whatever you write goes into a change set, which visitors do not see until it is published.
/// Your own reads include it.
#[tool(title = "Describe the site", permission = "content:read", read_only)]
async fn get_site(
    context: ToolContext,
    /// The answer is the same in every language.
    language: Option<String>,
    change_set: Option<ChangeSetId>,
) -> Result<Json<SiteInfo>> {
    context
        .read(change_set, move |snapshot| {
            snapshot.view.parse_language(language.as_deref())?;
            let caller = snapshot.caller;
            let mut blueprints = snapshot.view.load_blueprints(snapshot.conn)?;
            blueprints.languages.insert(0, blueprints.default_language.clone());
            let names = |permissions: &Permissions| permissions.iter().map(ToString::to_string).collect();
            Ok(Json(SiteInfo {
                name: snapshot.site.name().into(),
                url: snapshot.site.url().to_string(),
                user: (!caller.is_anonymous()).then(|| caller.name().into()),
                permissions: names(caller.permissions()),
                requestable: names(caller.obtainable()),
                default_language: blueprints.default_language,
                languages: blueprints.languages,
                templates: blueprints.templates,
                block_types: blueprints.block_types,
            }))
        })
        .await
}

#[derive(Serialize, JsonSchema)]
struct Granted {
    /// The permission, which you have.
    granted: String,
}

/// Asks the user for a permission that you lack, by sending them through consent again. Tools that
/// need it are listed once you have it.
#[tool(title = "Ask for a permission", permission = "content:read", signed_in, read_only)]
async fn request_permission(
    context: ToolContext,
    /// content:prepare, content:publish or content:delete.
    permission: String,
) -> Result<Json<Granted>> {
    let known: Vec<_> = context.site.permissions().iter().map(|info| info.permission.as_str()).collect();
    if !known.contains(&permission.as_str()) {
        return Err(Error::field("permission", format!("must be one of: {}", known.join(", "))));
    }
    context.caller.require(&permission)?;
    Ok(Json(Granted { granted: permission }))
}
