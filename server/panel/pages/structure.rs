//! Moving and deleting by hand.

use actix_web::{HttpResponse, web::Query};
use mandate::{
    Result,
    panel::{Form, UserContext},
};
use serde::Deserialize;

use crate::{
    content::{Kind, PagePath, Planner, RevisionId},
    panel::{
        get_content_db,
        query::{ItemQuery, parse_path_input},
    },
};

/// Runs `work` in the change set that the query names, and redirects to its review page.
pub(in crate::panel) async fn stage_and_redirect(
    person: &UserContext,
    item_query: &ItemQuery,
    action: &'static str,
    work: impl Fn(&mut Planner<'_>, &PagePath) -> Result<()> + Send + Sync + 'static,
) -> Result<HttpResponse> {
    let path = item_query.path()?;
    let set = item_query.set.clone();
    let ((), set) = get_content_db(person)?.stage(set, action, move |planner| work(planner, &path)).await?;
    person.redirect_with_notice(
        &set.review_path(),
        "Added to these changes. It takes effect when they are published.",
    )
}

#[derive(Deserialize)]
pub(in crate::panel) struct MoveForm {
    revision: RevisionId,
    to: String,
}

pub(in crate::panel) async fn move_page(
    person: UserContext,
    item_query: Query<ItemQuery>,
    Form(form): Form<MoveForm>,
) -> Result<HttpResponse> {
    let to = parse_path_input(&form.to)?;
    stage_and_redirect(&person, &item_query, "page.move", move |planner, from| {
        planner.move_page(from, &to, Some(&form.revision)).map(drop)
    })
    .await
}

#[derive(Deserialize)]
pub(in crate::panel) struct DeleteForm {
    revision: RevisionId,
    #[serde(default)]
    with_children: bool,
}

pub(in crate::panel) async fn delete_item(
    person: UserContext,
    item_query: Query<ItemQuery>,
    Form(form): Form<DeleteForm>,
) -> Result<HttpResponse> {
    let (kind, action) = if item_query.kind() == Kind::File {
        (Kind::File, "file.delete")
    } else {
        (Kind::Page, "page.delete")
    };
    stage_and_redirect(&person, &item_query, action, move |planner, path| {
        planner.delete(kind, path, &form.revision, form.with_children, None).map(drop)
    })
    .await
}
