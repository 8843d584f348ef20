//! Moving and deleting.

use mandate::{Error, Json, Result, tool};

use super::context::{self, Staged, ToolContext};
use crate::content::{ChangeSetId, Deleted, Kind, Moved, PagePath, Planner, RevisionId};

/// Stages a move or rename of a page. Its children and files go along, links to them are rewritten
/// in the same change set, and the old URLs will redirect. `warnings` names those that cannot.
#[tool(title = "Move a page", permission = "content:prepare", idempotent)]
async fn move_page(
    context: ToolContext,
    path: String,
    /// The whole new path, such as /archive/hello.
    to: String,
    /// The revision that you read.
    revision: Option<RevisionId>,
    /// Only the default one: a page has one path, and its translations move with it.
    language: Option<String>,
    change_set: Option<ChangeSetId>,
) -> Result<Json<Staged<Moved>>> {
    let call = (context::parse_path("path", &path)?, context::parse_path("to", &to)?, revision);
    context
        .stage("page.move", change_set, call, move |planner, (from, to, revision)| {
            if planner.blueprints.parse_language(language.as_deref())?.is_some() {
                return Err(Error::field(
                    "language",
                    "must be left out: a page has one path in all its languages",
                ));
            }
            planner.move_page(&from, &to, revision.as_ref())
        })
        .await
}

/// Stages the deletion of a page and its files. The result names the children that go with it, and
/// the pages whose links would break.
#[tool(title = "Delete a page", permission = "content:delete", destructive, idempotent)]
async fn delete_page(
    context: ToolContext,
    path: String,
    /// The revision that you read.
    revision: RevisionId,
    /// Must be true to delete a page that has children.
    with_children: Option<bool>,
    /// A page that takes over the links to this one, and its URL.
    redirect_to: Option<String>,
    /// Deletes only this translation. In the default language the page goes, with all of them.
    language: Option<String>,
    change_set: Option<ChangeSetId>,
) -> Result<Json<Staged<Deleted>>> {
    let call = Deletion {
        kind: Kind::Page,
        path: context::parse_path("path", &path)?,
        revision,
        with_children: with_children.unwrap_or(false),
        redirect_to: context::parse_optional_path("redirect_to", redirect_to.as_deref())?,
        language,
    };
    context.stage("page.delete", change_set, call, stage_deletion).await
}

/// Stages the deletion of a file. The result names the pages that still use it.
#[tool(title = "Delete a file", permission = "content:delete", destructive, idempotent)]
async fn delete_file(
    context: ToolContext,
    path: String,
    /// The revision that find_files gave.
    revision: RevisionId,
    /// Deletes only this translation of its fields. In the default language the file goes.
    language: Option<String>,
    change_set: Option<ChangeSetId>,
) -> Result<Json<Staged<Deleted>>> {
    let path = context::parse_path("path", &path)?;
    let call =
        Deletion { kind: Kind::File, path, revision, with_children: false, redirect_to: None, language };
    context.stage("file.delete", change_set, call, stage_deletion).await
}

#[derive(Clone, serde::Serialize)]
struct Deletion {
    kind: Kind,
    path: PagePath,
    revision: RevisionId,
    with_children: bool,
    redirect_to: Option<PagePath>,
    language: Option<String>,
}

fn stage_deletion(planner: &mut Planner<'_>, deletion: Deletion) -> Result<Deleted> {
    let Deletion { kind, path, revision, with_children, redirect_to, language } = deletion;
    match planner.blueprints.parse_language(language.as_deref())? {
        Some(_) if with_children => {
            Err(Error::field("with_children", "cannot go with a translation: delete each page's own"))
        }
        Some(_) if redirect_to.is_some() => Err(Error::field("redirect_to", "cannot go with a translation")),
        Some(language) => planner.delete_translation(kind, &path, &revision, language),
        None => planner.delete(kind, &path, &revision, with_children, redirect_to.as_ref()),
    }
}
