//! Searching for pages and files.

use garde::Validate;
use mandate::{Json, Result, Valid, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::context::{ReadContext, ToolContext, parse_optional_path};
use crate::content::{
    ChangeSetId, Entry, Fields, ItemSummary, Kind, PagePath, RevisionId, Search, SearchPosition, Status,
    TranslationFilter, build_cursor_error, media_type,
};

const DEFAULT_LIMIT: usize = 20;
/// The most that the files of one result may have in their fields.
const MAX_FIELD_BYTES: usize = 40_000;

#[derive(Deserialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
struct FindPages {
    /// Words that must all occur. Without it, pages come by path.
    query: Option<String>,
    /// Only this page and those below it.
    under: Option<String>,
    status: Option<Status>,
    template: Option<String>,
    /// Only pages on which this field is empty or missing.
    empty_field: Option<String>,
    /// Only pages whose translation into `language` is missing, or older than the text it translates.
    translation: Option<TranslationFilter>,
    /// Only pages that link to this path.
    links_to: Option<String>,
    language: Option<String>,
    /// 20 by default.
    #[garde(range(min = 1, max = 100))]
    limit: Option<usize>,
    cursor: Option<String>,
    change_set: Option<ChangeSetId>,
}

#[derive(Serialize, JsonSchema)]
struct Pages {
    pages: Vec<PageHit>,
    #[serde(flatten)]
    rest: SearchPagination,
}

#[derive(Serialize, JsonSchema)]
struct PageHit {
    path: PagePath,
    title: String,
    status: Status,
    template: String,
    revision: RevisionId,
    snippet: String,
}

/// Searches or lists pages, the best match first. Your own pending changes are included.
#[tool(title = "Find pages", permission = "content:read", read_only)]
async fn find_pages(context: ToolContext, Valid(args): Valid<FindPages>) -> Result<Json<Pages>> {
    let search = Search {
        text: args.query.unwrap_or_default(),
        under: parse_optional_path("under", args.under.as_deref())?,
        links_to: parse_optional_path("links_to", args.links_to.as_deref())?,
        status: args.status,
        template: args.template,
        language: args.language,
        empty_field: args.empty_field,
        translation: args.translation,
        images_only: false,
    };
    context
        .compute(args.change_set, move |snapshot| {
            let mut pages = Vec::new();
            let build_page_snippet = search.create_snippet_builder();
            let rest = for_each_hit(
                snapshot,
                &search,
                Kind::Page,
                args.cursor,
                args.limit,
                |summary, entry, language| {
                    let ItemSummary { path, status, template, revision, .. } = summary;
                    let title = entry.title(language);
                    let snippet = build_page_snippet(&entry.fields_in(language));
                    pages.push(PageHit { path, title, status, template, revision, snippet });
                    true
                },
            )?;
            Ok(Json(Pages { pages, rest }))
        })
        .await
}

#[derive(Deserialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
struct FindFiles {
    /// Words in the file's path or fields.
    query: Option<String>,
    /// Only the files of this page and of those below it, or the one file at this path.
    under: Option<String>,
    #[serde(default)]
    images_only: bool,
    /// Only files on which this field, such as `alt`, is empty or missing.
    empty_field: Option<String>,
    language: Option<String>,
    /// 20 by default.
    #[garde(range(min = 1, max = 100))]
    limit: Option<usize>,
    cursor: Option<String>,
    change_set: Option<ChangeSetId>,
}

#[derive(Serialize, JsonSchema)]
struct Files {
    files: Vec<FileHit>,
    #[serde(flatten)]
    rest: SearchPagination,
}

#[derive(Serialize, JsonSchema)]
struct FileHit {
    path: PagePath,
    media_type: &'static str,
    bytes: u64,
    revision: RevisionId,
    fields: Fields,
}

/// Searches or lists files, with their fields. A file's path is its page's path and its name.
#[tool(title = "Find files", permission = "content:read", read_only)]
async fn find_files(context: ToolContext, Valid(args): Valid<FindFiles>) -> Result<Json<Files>> {
    let search = Search {
        text: args.query.unwrap_or_default(),
        under: parse_optional_path("under", args.under.as_deref())?,
        language: args.language,
        empty_field: args.empty_field,
        images_only: args.images_only,
        ..Search::default()
    };
    context
        .compute(args.change_set, move |snapshot| {
            let mut files = Vec::new();
            let mut used_bytes = 0;
            let rest = for_each_hit(
                snapshot,
                &search,
                Kind::File,
                args.cursor,
                args.limit,
                |summary, entry, language| {
                    let ItemSummary { path, revision, .. } = summary;
                    let fields = entry.fields_in(language);
                    let bytes = entry.blob.map_or(0, |blob| blob.size);
                    used_bytes += Value::from(fields.clone()).to_string().len();
                    files.push(FileHit {
                        media_type: media_type(path.name()),
                        path,
                        bytes,
                        revision,
                        fields,
                    });
                    used_bytes <= MAX_FIELD_BYTES
                },
            )?;
            Ok(Json(Files { files, rest }))
        })
        .await
}

/// What there is beside the hits of one result.
#[derive(Serialize, JsonSchema)]
struct SearchPagination {
    total: usize,
    /// Pass it back for more. You can edit the hits meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
}

/// Calls `on_hit` with each hit, filtered for the caller, and the language, until it returns `false`.
fn for_each_hit(
    snapshot: ReadContext<'_>,
    search: &Search,
    kind: Kind,
    cursor: Option<String>,
    limit: Option<usize>,
    mut on_hit: impl FnMut(ItemSummary, Entry, Option<&str>) -> bool,
) -> Result<SearchPagination> {
    let position = SearchPosition::parse(&cursor.unwrap_or_default()).ok_or_else(build_cursor_error)?;
    let language = snapshot.view.parse_language(search.language.as_deref())?;
    let page =
        snapshot.view.search(snapshot.conn, search, kind, &position, limit.unwrap_or(DEFAULT_LIMIT))?;
    let mut used_count = 0;
    for summary in &page.summaries {
        let entry = snapshot.view.load_item(snapshot.conn, summary)?.entry;
        used_count += 1;
        if !on_hit(summary.clone(), entry, language.as_deref()) {
            break;
        }
    }
    Ok(SearchPagination { total: page.total, cursor: page.build_cursor(used_count) })
}
