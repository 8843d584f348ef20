//! What a reviewer does to a change set: select, publish, schedule, discard, reopen, comment and revert.

use actix_web::{HttpResponse, web::Path};
use mandate::{
    Conn, Operation, Result, Site,
    panel::{Form, NoFields, UserContext},
};
use serde::Deserialize;

use super::{
    form::{FormFields, ReviewForm},
    set,
};
use crate::{
    content::{self, BuildGate, ChangeSet, ChangeSetId, SetState},
    panel::{get_content_db, query::format_count},
};

const AWAITING_BUILD_NOTICE: &str =
    "Approved. The site is being built, and this goes live when the build passes.";

/// The context of one review action, inside its transaction.
pub(in crate::panel) struct ReviewAction<'a> {
    pub(super) conn: &'a mut Conn,
    site: &'a Site,
    pub(super) operation: Operation<'a>,
    pub(super) id: &'a ChangeSetId,
    form: &'a ReviewForm,
}

/// The set to show next, and what was done.
type ActionOutcome = (ChangeSet, String);

/// Stores the selection in `form`, and does `work` in the same transaction.
async fn run_action(
    person: &UserContext,
    id: ChangeSetId,
    form: ReviewForm,
    work: impl FnOnce(ReviewAction<'_>) -> Result<ActionOutcome> + Send + 'static,
) -> Result<ActionOutcome> {
    get_content_db(person)?
        .write(Some(id.clone()), move |conn, site, caller| {
            let operation = site.begin_operation(caller);
            let saved = form
                .selection
                .as_ref()
                .map(|selection| content::save_selection(conn, operation, &id, selection));
            let has_cancelled_schedule = saved.transpose()? == Some(true);
            let (set, mut notice) = work(ReviewAction { conn, site, operation, id: &id, form: &form })?;
            if has_cancelled_schedule && set.state == SetState::Open && set.find_schedule(conn)?.is_none() {
                notice += " The schedule was cancelled, because it was for other changes.";
            }
            Ok((set, notice))
        })
        .await
}

/// Calls [`run_action`] and builds the response.
pub(in crate::panel) async fn handle_action(
    person: UserContext,
    id: ChangeSetId,
    form: ReviewForm,
    work: impl FnOnce(ReviewAction<'_>) -> Result<ActionOutcome> + Send + 'static,
) -> Result<HttpResponse> {
    let outcome = run_action(&person, id.clone(), form.clone(), work).await;
    respond_with_outcome(person, id, form, outcome).await
}

/// Redirects to the set of `outcome`. On an error, renders the set `id` with the message and the submitted `form` values.
pub(super) async fn respond_with_outcome(
    mut person: UserContext,
    id: ChangeSetId,
    form: ReviewForm,
    outcome: Result<ActionOutcome>,
) -> Result<HttpResponse> {
    match outcome {
        Ok((set, notice)) => person.redirect_with_notice(&set.review_path(), &notice),
        Err(error) => {
            person.show_error(error)?;
            set::render_review(&person, id, form).await
        }
    }
}

/// Stores the selection, and goes on to one change, or to another page of them, if a button named it.
pub(in crate::panel) async fn handle_select(
    mut person: UserContext,
    id: Path<ChangeSetId>,
    Form(fields): Form<FormFields>,
) -> Result<HttpResponse> {
    let form = ReviewForm::parse(fields)?;
    let saved = run_action(&person, id.clone(), form.clone(), |act| {
        Ok((ChangeSet::get(act.conn, act.operation.by, act.id)?, "The selection is saved.".into()))
    });
    match (saved.await, &form.open) {
        (Ok((set, _)), Some(item)) => {
            let item: String = url::form_urlencoded::byte_serialize(item.as_str().as_bytes()).collect();
            return person.redirect(&format!("{}/items/{item}", set.review_path()));
        }
        (Ok((set, notice)), None) if !form.has_typed_text() => {
            let path = set::build_page_path(&set, form.go_after.as_ref().unwrap_or(&form.after));
            return person.redirect_with_notice(&path, &notice);
        }
        (Ok(_), None) => {}
        (Err(error), _) => person.show_error(error)?,
    }
    set::render_review(&person, id.into_inner(), form).await
}

pub(in crate::panel) async fn handle_publish(
    person: UserContext,
    id: Path<ChangeSetId>,
    Form(fields): Form<FormFields>,
) -> Result<HttpResponse> {
    publish_with_gate(person, id.into_inner(), fields, BuildGate::Required).await
}

pub(in crate::panel) async fn handle_override(
    person: UserContext,
    id: Path<ChangeSetId>,
    Form(fields): Form<FormFields>,
) -> Result<HttpResponse> {
    publish_with_gate(person, id.into_inner(), fields, BuildGate::Override).await
}

pub(in crate::panel) async fn handle_rebuild(
    person: UserContext,
    id: Path<ChangeSetId>,
    Form(fields): Form<FormFields>,
) -> Result<HttpResponse> {
    handle_action(
        person,
        id.into_inner(),
        ReviewForm::parse(fields)?,
        |ReviewAction { conn, operation, id, .. }| {
            let set = ChangeSet::get(conn, operation.by, id)?;
            set.request_build(conn, operation.at)?;
            Ok((set, "It is being built again.".into()))
        },
    )
    .await
}

async fn publish_with_gate(
    person: UserContext,
    id: ChangeSetId,
    fields: FormFields,
    gate: BuildGate,
) -> Result<HttpResponse> {
    handle_action(
        person,
        id,
        ReviewForm::parse(fields)?,
        move |ReviewAction { conn, operation, id, form, .. }| {
            let published = content::publish_change_set(
                conn,
                operation,
                id,
                form.require_version()?,
                form.selection.as_ref(),
                gate,
            )?;
            if published.state == SetState::Open {
                return Ok((published, AWAITING_BUILD_NOTICE.into()));
            }
            let rest = if published.id == *id { "" } else { " The others are still waiting." };
            Ok((
                ChangeSet::get(conn, operation.by, id)?,
                format!("Published {}.{rest}", format_count(published.count_changes(conn)?, "change")),
            ))
        },
    )
    .await
}

pub(in crate::panel) async fn handle_discard(
    person: UserContext,
    id: Path<ChangeSetId>,
    Form(fields): Form<FormFields>,
) -> Result<HttpResponse> {
    handle_action(person, id.into_inner(), ReviewForm::parse(fields)?, |ReviewAction { conn, operation, id, form, .. }| {
        ChangeSet::lock_at_version(conn, operation, id, form.require_version()?)?;
        let set = content::discard_change_set(conn, operation, id)?;
        let notice = if set.list_published_parts(conn)?.is_empty() {
            "Discarded. The site is as it was."
        } else {
            "Discarded the changes that were still waiting. Those that were published earlier stay on the site."
        };
        Ok((set, notice.into()))
    })
    .await
}

pub(in crate::panel) async fn handle_reopen(
    person: UserContext,
    id: Path<ChangeSetId>,
    _: Form<NoFields>,
) -> Result<HttpResponse> {
    handle_action(
        person,
        id.into_inner(),
        ReviewForm::default(),
        |ReviewAction { conn, operation, id, .. }| {
            Ok((
                content::reopen_change_set(conn, operation, id)?,
                "Reopened. These changes are waiting again.".into(),
            ))
        },
    )
    .await
}

pub(in crate::panel) async fn handle_comment(
    person: UserContext,
    id: Path<ChangeSetId>,
    Form(fields): Form<FormFields>,
) -> Result<HttpResponse> {
    handle_action(
        person,
        id.into_inner(),
        ReviewForm::parse(fields)?,
        |ReviewAction { conn, site, operation, id, form }| {
            Ok((
                content::post_comment(conn, site, operation, id, &form.text)?,
                "Comment added. The agent reads it with the changes.".into(),
            ))
        },
    )
    .await
}

pub(in crate::panel) async fn handle_schedule(
    person: UserContext,
    id: Path<ChangeSetId>,
    Form(fields): Form<FormFields>,
) -> Result<HttpResponse> {
    handle_action(
        person,
        id.into_inner(),
        ReviewForm::parse(fields)?,
        |ReviewAction { conn, operation, id, form, .. }| {
            content::schedule_change_set(
                conn,
                operation,
                id,
                form.require_version()?,
                form.selection.as_ref(),
                &form.parse_schedule_time()?,
            )?;
            Ok((ChangeSet::get(conn, operation.by, id)?, "Scheduled.".into()))
        },
    )
    .await
}

#[derive(Deserialize)]
pub(in crate::panel) struct UnscheduleForm {
    /// The time that the page showed, in milliseconds.
    scheduled_for: Option<i64>,
}

pub(in crate::panel) async fn handle_unschedule(
    person: UserContext,
    id: Path<ChangeSetId>,
    Form(form): Form<UnscheduleForm>,
) -> Result<HttpResponse> {
    handle_action(
        person,
        id.into_inner(),
        ReviewForm::default(),
        move |ReviewAction { conn, operation, id, .. }| {
            content::unschedule_change_set(conn, operation, id, form.scheduled_for)?;
            Ok((ChangeSet::get(conn, operation.by, id)?, "No longer scheduled.".into()))
        },
    )
    .await
}

pub(in crate::panel) async fn handle_revert(
    person: UserContext,
    id: Path<ChangeSetId>,
    _: Form<NoFields>,
) -> Result<HttpResponse> {
    let content_db = get_content_db(&person)?;
    let describe_outcome = |conn: &mut Conn, set: ChangeSet| {
        let notice = match set.state {
            SetState::Published => "Reverted.",
            _ if set.find_schedule(conn)?.is_some_and(|schedule| schedule.is_immediate) => {
                AWAITING_BUILD_NOTICE
            }
            _ => {
                "Not reverted yet: later changes are in the way, or would change too. Review this, then publish."
            }
        };
        Ok((set, notice.into()))
    };
    let outcome = match content::revert_change_set(&content_db, id.clone()).await {
        Ok(set) => content_db.db.read(move |conn| describe_outcome(conn, set)).await,
        Err(error) => Err(error),
    };
    respond_with_outcome(person, id.into_inner(), ReviewForm::default(), outcome).await
}
