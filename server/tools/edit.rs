//! Editing and creating pages.

use garde::Validate;
use mandate::{Error, Json, Result, Valid, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::{Staged, ToolContext, WrittenItem, parse_optional_path, parse_page_or_site, parse_path};
use crate::content::{
    BlockEdit, ChangeSetId, Edit, Fields, PagePath, Replaced, Replacement, RetryPolicy, RevisionId,
    SiteReplacement, Status,
};

#[derive(Clone, Serialize, Deserialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
#[serde(deny_unknown_fields)]
struct EditPage {
    /// Such as /blog/hello, or `site` for the site's own fields.
    path: String,
    /// The revision that you read.
    revision: RevisionId,
    /// Fields and their whole new values; null removes a field.
    #[serde(default)]
    set: Fields,
    /// The safe way to change part of a text. Applied in order, after `set`.
    #[serde(default)]
    #[garde(length(max = 200))]
    replace: Vec<Replacement>,
    /// Edits of blocks and rows by id. Applied in order, last.
    #[serde(default)]
    #[garde(length(max = 200))]
    blocks: Vec<BlockEdit>,
    status: Option<Status>,
    /// Its place among its siblings.
    #[garde(range(min = 0))]
    order: Option<i64>,
    template: Option<String>,
    /// Edits this translation, and starts it if there is none.
    language: Option<String>,
    /// By default your one open change set, or a new one. Required if you have several.
    change_set: Option<ChangeSetId>,
}

/// Stages an edit of a page, all of it or none. Fields and languages that you do not name stay as
/// they are.
#[tool(title = "Edit a page", permission = "content:prepare", idempotent)]
async fn edit_page(context: ToolContext, Valid(args): Valid<EditPage>) -> Result<Json<Staged<WrittenItem>>> {
    let (kind, path) = parse_page_or_site(&args.path)?;
    context
        .stage("page.edit", args.change_set.clone(), args, move |planner, args| {
            let EditPage { set, replace, blocks, status, template, language, .. } = args;
            let edit = Edit { language, set, replace, blocks, status, order: args.order.map(Some), template };
            if edit.is_empty() {
                return Err(Error::invalid(
                    "Say what to change, with `set`, `replace`, `blocks`, `status`, `order` or `template`.",
                ));
            }
            Ok(WrittenItem {
                revision: planner.edit_item(kind, &path, &args.revision, edit)?,
                path: args.path,
            })
        })
        .await
}

#[derive(Clone, Serialize, Deserialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
#[serde(deny_unknown_fields)]
struct CreatePage {
    /// Such as /blog/hello.
    path: String,
    /// get_site lists each template's. A Markdown page has `title` and `body`.
    fields: Fields,
    /// By default that of the pages beside it.
    template: Option<String>,
    /// What it is once published; `listed` by default.
    status: Option<Status>,
    #[garde(range(min = 0))]
    order: Option<i64>,
    language: Option<String>,
    change_set: Option<ChangeSetId>,
}

/// Stages a new page.
#[tool(title = "Create a page", permission = "content:prepare", idempotent)]
async fn create_page(
    context: ToolContext,
    Valid(args): Valid<CreatePage>,
) -> Result<Json<Staged<WrittenItem>>> {
    let path = parse_path("path", &args.path)?;
    context
        .stage("page.create", args.change_set.clone(), args, move |planner, args| {
            let CreatePage { fields, template, status, order, language, .. } = args;
            let edit =
                Edit { language, set: fields, status, order: Some(order), template, ..Edit::default() };
            let (revision, path) = planner.create_page(&path, edit)?;
            Ok(WrittenItem { revision, path: path.to_string() })
        })
        .await
}

#[derive(Clone, Serialize, Deserialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
#[serde(deny_unknown_fields)]
struct ReplaceText {
    /// Literal text. Letter case counts.
    #[garde(length(min = 1, max = 10_000))]
    find: String,
    replace: String,
    /// Skips matches that are part of a longer word.
    #[serde(default)]
    whole_word: bool,
    /// Leaves code blocks and inline code alone.
    #[serde(default)]
    skip_code: bool,
    /// Also replaces in link targets, slugs, aliases and template code.
    #[serde(default)]
    include_urls: bool,
    /// Only this page and those below it.
    under: Option<String>,
    /// Pages to leave out.
    #[serde(default)]
    #[garde(length(max = 500))]
    except: Vec<String>,
    /// Only counts, and shows samples.
    #[serde(default)]
    dry_run: bool,
    /// Replaces in this translation instead of the default language.
    language: Option<String>,
    change_set: Option<ChangeSetId>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum ReplaceTextOutput {
    Staged(Staged<Replaced>),
    DryRun(Replaced),
}

/// Stages the replacement of a text in every field of every page, in one call. Try it with `dry_run`
/// first.
#[tool(title = "Replace text on many pages", permission = "content:prepare")]
async fn replace_text(
    context: ToolContext,
    Valid(args): Valid<ReplaceText>,
) -> Result<Json<ReplaceTextOutput>> {
    let job = SiteReplacement {
        find: args.find.clone(),
        replace: args.replace.clone(),
        whole_word: args.whole_word,
        skip_code: args.skip_code,
        include_urls: args.include_urls,
        under: parse_optional_path("under", args.under.as_deref())?.unwrap_or_else(PagePath::root),
        except: args.except.iter().map(|text| parse_path("except", text)).collect::<Result<_>>()?,
        language: args.language.clone(),
    };
    Ok(Json(if args.dry_run {
        ReplaceTextOutput::DryRun(
            context
                .compute(args.change_set, move |snapshot| job.dry_run(snapshot.conn, &snapshot.view))
                .await?,
        )
    } else {
        ReplaceTextOutput::Staged(
            context
                .stage_with_retry(
                    "page.replace",
                    RetryPolicy::RunOnNewPublications,
                    args.change_set.clone(),
                    args,
                    move |planner, _| job.run(planner),
                )
                .await?
                .0,
        )
    }))
}
