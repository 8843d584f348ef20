//! Reading one page and its history, and published pages as resources.

use garde::Validate;
use mandate::{Conn, Error, Json, Result, Scope, Valid, resource, tool};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    context::{self, ToolContext, format_page_or_site, parse_numeric_cursor, parse_page_or_site},
    excerpt::{self, Section},
};
use crate::content::{
    self, ChangeSetId, ContentDb, Fields, HistoryEntry, Kind, PagePath, RevisionId, Status, View,
    build_cursor_error, format_differences,
};

const REVISIONS_PER_PAGE: usize = 10;
const URL_ESCAPES: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'<').add(b'>').add(b'?');

#[derive(Deserialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
struct GetPage {
    /// Such as /blog/hello, or its URL on the built site, or `site` for the site's own fields.
    path: String,
    /// Only these fields.
    fields: Option<Vec<String>>,
    /// Only the part under this heading, or the block with this id.
    section: Option<String>,
    /// A past revision, from get_history.
    revision: Option<RevisionId>,
    /// A page that is not translated comes in the default language.
    language: Option<String>,
    cursor: Option<String>,
    change_set: Option<ChangeSetId>,
}

#[derive(Serialize, JsonSchema)]
struct PageOutput {
    path: String,
    /// Its URL on the built site, without the host. A page that is not built has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// Its file in the content directory, from which links by file name start.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    /// Name this in edit_page.
    revision: RevisionId,
    template: String,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    order: Option<i64>,
    /// The languages that it is translated into.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    translations: Vec<String>,
    /// Those whose translation is older than the text that it translates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    outdated: Vec<String>,
    /// What colleagues have typed in Kirby's Panel. It is not part of `fields`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unsaved_changes: Vec<String>,
    /// The fields of which this is only a part. Edit those with `replace` or `blocks`, never `set`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    partial: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    outline: Vec<Section>,
    /// Pass it back, with the same other arguments, for the next part.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    fields: Fields,
}

/// Reads a page, with your own pending changes. A long page comes in parts, the first with an outline.
#[tool(title = "Read a page", permission = "content:read", read_only)]
async fn get_page(context: ToolContext, Valid(args): Valid<GetPage>) -> Result<Json<PageOutput>> {
    let cursor = args.cursor.as_deref().filter(|cursor| !cursor.is_empty());
    let cursor = cursor.map(|cursor| parse_part_cursor(cursor).ok_or_else(build_cursor_error)).transpose()?;
    context
        .read(args.change_set, move |snapshot| {
            let (kind, path, url_language) = locate_page(snapshot.conn, &snapshot.view, &args.path)?;
            let language =
                snapshot.view.parse_language(args.language.as_deref().or(url_language.as_deref()))?;
            let item = match args.revision {
                Some(revision) => snapshot.view.require_revision(snapshot.conn, kind, &path, &revision)?,
                None => snapshot.view.require_item(snapshot.conn, kind, &path)?,
            };
            if cursor.as_ref().is_some_and(|(revision, _)| *revision != item.revision) {
                return Err(Error::conflict(format!(
                    "{path} has changed since its first part. Read it again without `cursor`."
                )));
            }
            let entry = item.entry;
            let document = snapshot.view.get_generator().get_document(&entry, language.as_deref());
            let file = entry.source.as_ref().map(|_| document.name);
            // A generator reads each language's file by itself.
            let mut fields =
                if file.is_some() { document.fields.clone() } else { entry.fields_in(language.as_deref()) };
            let url = snapshot.view.find_built_url(snapshot.conn, &entry, language.as_deref())?;
            fields.retain(|name, _| {
                args.fields.as_ref().is_none_or(|names| names.is_empty() || names.contains(name))
            });
            if let Some(section_name) = &args.section {
                let missing = || {
                    Error::field(
                        "section",
                        "must be a heading or block id of this page. Leave it out to see them",
                    )
                };
                fields = excerpt::extract_section(&fields, section_name).ok_or_else(missing)?;
            }
            let part = excerpt::extract_part(
                fields.clone(),
                cursor.as_ref().map_or((0, 0), |(_, position)| *position),
            );
            Ok(Json(PageOutput {
                path: format_page_or_site(kind, &entry.path),
                url: url.map(|url| utf8_percent_encode(&url, URL_ESCAPES).to_string()),
                file,
                unsaved_changes: snapshot.view.describe_unsaved_versions(snapshot.conn, &item.id)?,
                translations: entry.translations.keys().cloned().collect(),
                outdated: entry
                    .translations
                    .keys()
                    .filter(|language| entry.is_outdated(language))
                    .cloned()
                    .collect(),
                partial: if args.section.is_some() { fields.keys().cloned().collect() } else { part.partial },
                outline: if cursor.is_none() && part.next.is_some() {
                    excerpt::build_outline(&fields)
                } else {
                    Vec::new()
                },
                cursor: part.next.map(|(field, offset)| format!("{}.{field}.{offset}", item.revision)),
                fields: part.fields,
                revision: item.revision,
                template: entry.template,
                status: entry.status,
                order: entry.order,
            }))
        })
        .await
}

/// The item that `text` names by its path or by its URL on the built site, and the language of that URL.
fn locate_page(conn: &mut Conn, view: &View, text: &str) -> Result<(Kind, PagePath, Option<String>)> {
    let absolute_url = url::Url::parse(text).ok().filter(url::Url::has_host);
    let is_url_form = absolute_url.is_some() || text.ends_with('/');
    let by_path = parse_page_or_site(text);
    let is_path = match &by_path {
        Ok((kind, path)) => *kind == Kind::Site || view.find_card(conn, *kind, path)?.is_some(),
        Err(_) => false,
    };
    if view.get_generator().conventions.tracks_sources && (is_url_form && text != "/" || !is_path) {
        let url = absolute_url.as_ref().map_or(text.split(['#', '?']).next().unwrap_or(text), url::Url::path);
        if let Some((path, language)) =
            view.find_page_by_url(conn, &percent_decode_str(url).decode_utf8_lossy())?
        {
            return Ok((Kind::Page, path, language));
        }
    }
    if absolute_url.is_some() {
        return Err(Error::not_found("No page is known to be built at this URL. Search to find its path."));
    }
    by_path.map(|(kind, path)| (kind, path, None))
}

fn parse_part_cursor(cursor: &str) -> Option<(RevisionId, excerpt::Position)> {
    let mut parts = cursor.split('.');
    Some((parts.next()?.into(), (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?)))
}

#[derive(Serialize, JsonSchema)]
struct HistoryOutput {
    revisions: Vec<RevisionOutput>,
    /// Pass it back for older ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct RevisionOutput {
    /// get_page takes it.
    revision: RevisionId,
    published_at: String,
    action: content::Action,
    /// The title of the change set or import.
    title: String,
    author: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    published_by: String,
    /// With [-removed-] and {+added+} words.
    diff: String,
}

/// Lists the published revisions of a page or file, newest first, even if it was deleted.
#[tool(title = "Read a page's history", permission = "content:read", signed_in, read_only)]
async fn get_history(
    context: ToolContext,
    path: String,
    /// The diffs show only this language. By default they show all.
    language: Option<String>,
    cursor: Option<String>,
    change_set: Option<ChangeSetId>,
) -> Result<Json<HistoryOutput>> {
    let (kind, path) = parse_page_or_site(&path)?;
    let before = parse_numeric_cursor(cursor.as_deref())?;
    context
        .compute(change_set, move |snapshot| {
            let conn = snapshot.conn;
            let view = snapshot.view;
            let (rows, next_cursor) =
                view.list_history(conn, kind, &path, before, REVISIONS_PER_PAGE).or_else(|missing| {
                    view.list_history(conn, Kind::File, &path, before, REVISIONS_PER_PAGE)
                        .map_err(|_| missing)
                })?;
            let cursor = next_cursor.map(|number| number.to_string());
            let language = language.map(|code| view.parse_language(Some(&code))).transpose()?;
            let revisions = rows.into_iter().map(|HistoryEntry { change, mut comparison, publication }| {
                if let Some(language) = &language {
                    comparison.restrict_to_language(language.as_deref());
                }
                RevisionOutput {
                    revision: change.revision,
                    published_at: publication.at.to_string(),
                    action: comparison.action(),
                    title: publication.title,
                    author: publication.author,
                    agent: publication.agent,
                    published_by: publication.approver,
                    diff: format_differences(&comparison.list_differences(), 600),
                }
            });
            Ok(Json(HistoryOutput { revisions: revisions.collect(), cursor }))
        })
        .await
}

#[derive(Serialize)]
struct PublishedPage {
    path: PagePath,
    revision: RevisionId,
    fields: Fields,
}

/// A published page as JSON, such as page:///blog/hello. Subscribe to hear when it is published again.
#[resource(
    uri = "page://{+path}",
    title = "Published page",
    mime_type = "application/json",
    permission = "content:read"
)]
async fn page(context: ToolContext, scope: Scope, path: String) -> Result<Json<PublishedPage>> {
    let path = context::parse_path("path", &path)?;
    let ContentDb { caller, memory_budget, .. } = ContentDb::clone(&context);
    let read = context.db.read(move |conn| {
        let item = View::of_published(conn, &caller)?.require_item(conn, Kind::Page, &path)?;
        // This resource is not cut into parts. It is held as fields, as text, and as that text in a reply.
        let reservation = memory_budget.reserve(3 * item.entry.count_text_bytes())?;
        Ok((PublishedPage { path, revision: item.revision, fields: item.entry.fields }, reservation))
    });
    let (page, reservation) = read.await?;
    scope.get_or_insert_with(|| reservation);
    Ok(Json(page))
}
