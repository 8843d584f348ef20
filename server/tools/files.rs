//! Looking at, uploading and describing files.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use garde::Validate;
use mandate::{Content, Error, Json, Result, ToolResult, Valid, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::context::{self, Staged, ToolContext, WrittenItem};
use crate::content::{self, ChangeSetId, Edit, Fields, Kind, RevisionId, UploadLink};

/// Shows a JPEG, PNG, GIF or WebP file, scaled down, with its fields and revision.
#[tool(title = "View an image", permission = "content:read", read_only)]
async fn view_image(
    context: ToolContext,
    /// Such as /blog/hello/cover.jpg.
    path: String,
    /// The longest side in pixels, from 64 to 1568; 768 by default.
    size: Option<u32>,
    language: Option<String>,
    change_set: Option<ChangeSetId>,
) -> Result<ToolResult> {
    let path = context::parse_path("path", &path)?;
    let budget = context.memory_budget.clone();
    let side = size.unwrap_or(768).clamp(64, 1568);
    context
        .compute(change_set, move |snapshot| {
            let item = snapshot.view.require_item(snapshot.conn, Kind::File, &path)?;
            let fields = item.entry.fields_in(snapshot.view.parse_language(language.as_deref())?.as_deref());
            let (thumbnail, media_type) =
                content::create_thumbnail(snapshot.conn, &budget, &item.entry, side)?;
            let metadata = json!({ "path": path, "revision": item.revision, "fields": fields });
            Ok(ToolResult::json(&metadata)?.with(Content::image(thumbnail, media_type)))
        })
        .await
}

#[derive(Clone, Serialize, Deserialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
#[serde(deny_unknown_fields)]
struct UploadFile {
    /// The page's path and the file's name, such as /blog/hello/cover.jpg.
    path: String,
    /// The bytes of a small file. Leave it out to get a link for a file of up to 50 MiB.
    base64: Option<String>,
    /// Such as {"alt": "…"}.
    #[serde(default)]
    fields: Fields,
    /// To replace a file: its revision.
    revision: Option<RevisionId>,
    language: Option<String>,
    change_set: Option<ChangeSetId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Upload {
    path: String,
    /// If the file is staged.
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<RevisionId>,
    /// If it is not yet: a person opens this link, or a script sends the bytes to it with PUT.
    #[serde(skip_serializing_if = "Option::is_none")]
    upload_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
}

/// Stages a picture, a document or another media file for a page. It is private until published.
#[tool(title = "Upload a file", permission = "content:prepare", idempotent)]
async fn upload_file(context: ToolContext, Valid(args): Valid<UploadFile>) -> Result<Json<Staged<Upload>>> {
    let path = context::parse_path("path", &args.path)?;
    let site = context.site.clone();
    context
        .stage("file.upload", args.change_set.clone(), args, move |planner, args| {
            let edit = Edit { set: args.fields, language: args.language, ..Edit::default() };
            let mut upload =
                Upload { path: path.to_string(), revision: None, upload_url: None, expires_at: None };
            if let Some(text) = args.base64 {
                let bytes = STANDARD_NO_PAD.decode(text.replace(['=', '\n', '\r'], ""));
                let bytes = bytes.map_err(|error| {
                    Error::field("base64", format!("must be the file's bytes in base64: {error}"))
                })?;
                upload.revision = Some(planner.upload(&path, args.revision.as_ref(), edit, bytes.into())?);
            } else {
                let link = UploadLink::new(planner, site.now(), path.clone(), args.revision, edit)?;
                upload.upload_url = Some(link.url(&site)?);
                upload.expires_at = Some(link.expires_at.to_string());
            }
            Ok(upload)
        })
        .await
}

/// Stages new values for a file's fields, such as `alt`. Other fields stay as they are.
#[tool(title = "Edit a file's fields", permission = "content:prepare", idempotent)]
async fn edit_file(
    context: ToolContext,
    path: String,
    /// The revision that find_files or view_image gave.
    revision: RevisionId,
    /// Fields and their new values; null removes a field.
    set: Fields,
    language: Option<String>,
    change_set: Option<ChangeSetId>,
) -> Result<Json<Staged<WrittenItem>>> {
    let call = (context::parse_path("path", &path)?, revision, set, language);
    context
        .stage("file.edit", change_set, call, |planner, (path, revision, set, language)| {
            let edit = Edit { set, language, ..Edit::default() };
            Ok(WrittenItem {
                revision: planner.edit_item(Kind::File, &path, &revision, edit)?,
                path: path.to_string(),
            })
        })
        .await
}
