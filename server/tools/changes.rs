//! Starting, reading, discussing, discarding and publishing change sets.

use mandate::{Caller, Conn, Error, Json, Operation, Result, Site, tool};
use schemars::JsonSchema;
use serde::Serialize;

use super::context::{ReadContext, ToolContext, format_page_or_site};
use crate::content::{
    self, Action, Assessment, BuildGate, ChangePage, ChangeSet, ChangeSetId, ChangeSetPage, Kind,
    PublicationRecord, SetState, build_cursor_error, format_differences,
};
use crate::git::Delivery;

const SETS_PER_PAGE: usize = 50;
const CHANGES_PER_PAGE: usize = 50;
const MAX_COMMENTS: usize = 20;
/// The total size limit of the diffs in one result.
const MAX_DIFF_BYTES: usize = 30_000;

#[derive(Serialize, JsonSchema)]
struct ChangeSetSummary {
    change_set: ChangeSetId,
    title: String,
    state: SetState,
    /// Name this in publish_changes.
    version: i64,
    /// The number of pages and files that it changes.
    total: usize,
    /// When it will be published. Any edit cancels that.
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduled_for: Option<String>,
    /// It is approved, and goes live when its build passes. Any edit cancels that. check_changes waits for the build.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    waiting_for_build: bool,
    /// How far a published one has come towards the real site: published, written, committed, pushed.
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery: Option<Delivery>,
    /// Change sets that were split off this one and published. They are live, whatever its own state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    published_parts: Vec<ChangeSetId>,
    /// If only part of a change set was published as this one: that set, which has the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    split_from: Option<ChangeSetId>,
    /// Where a person reviews and publishes it.
    review_url: String,
}

impl ChangeSetSummary {
    fn load(conn: &mut Conn, site: &Site, set: &ChangeSet) -> Result<Self> {
        let schedule = set.find_schedule(conn)?;
        let publication = PublicationRecord::find_by_change_set(conn, &set.id)?;
        Ok(Self {
            change_set: set.id.clone(),
            title: set.title.clone(),
            state: set.state,
            version: set.version,
            total: set.count_changes(conn)?,
            waiting_for_build: schedule.as_ref().is_some_and(|schedule| schedule.is_immediate),
            scheduled_for: schedule
                .filter(|schedule| !schedule.is_immediate)
                .map(|schedule| schedule.at.to_string()),
            delivery: publication
                .map(|publication| Delivery::load(conn, site, publication.number))
                .transpose()?
                .flatten(),
            published_parts: set.list_published_parts(conn)?.into_iter().map(|part| part.id).collect(),
            split_from: set.split_from.clone(),
            review_url: set.review_url(site),
        })
    }
}

/// Opens a new change set. Start one for each job, and pass it as `change_set` in your next calls.
#[tool(title = "Start a change set", permission = "content:prepare")]
async fn start_changes(
    context: ToolContext,
    /// What the editor sees in the inbox.
    title: String,
    /// Why, and what the editor should look at.
    note: Option<String>,
) -> Result<Json<ChangeSetSummary>> {
    context
        .run_transaction(move |conn, site, caller| {
            let set = ChangeSet::start_idempotent(
                conn,
                site.begin_operation(caller),
                &title,
                &note.unwrap_or_default(),
            )?;
            content::enforce_quota(conn, site, caller.id())?;
            ChangeSetSummary::load(conn, site, &set).map(Json)
        })
        .await
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Changes {
    One {
        #[serde(flatten)]
        summary: Box<ChangeSetSummary>,
        note: String,
        /// The latest, oldest first.
        comments: Vec<CommentOutput>,
        changes: Vec<ChangeOutput>,
        /// Pass it back for more changes.
        #[serde(skip_serializing_if = "Option::is_none")]
        cursor: Option<String>,
    },
    Open {
        change_sets: Vec<ChangeSetSummary>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cursor: Option<String>,
    },
}

#[derive(Serialize, JsonSchema)]
struct CommentOutput {
    author: String,
    at: String,
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct ChangeOutput {
    path: String,
    kind: Kind,
    action: Action,
    /// With [-removed-] and {+added+} words.
    diff: String,
    /// A reviewer has unticked it, so publishing leaves it pending.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unticked: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// Shows a change set: its version, its changes as diffs, and reviewers' comments. Without
/// `change_set`, lists your open ones.
#[tool(title = "Read change sets", permission = "content:read", signed_in, read_only)]
async fn get_changes(
    context: ToolContext,
    change_set: Option<ChangeSetId>,
    /// The diffs show only this language. By default they show all, which is what gets published.
    language: Option<String>,
    cursor: Option<String>,
) -> Result<Json<Changes>> {
    let cursor = cursor.unwrap_or_default();
    if let Some(id) = change_set {
        let details = context.compute(Some(id.clone()), move |snapshot| {
            load_change_set_details(snapshot, &id, language, &cursor)
        });
        return details.await.map(Json);
    }
    let site = context.site.clone();
    let list_sets = move |conn: &mut Conn, caller: &Caller| {
        let ChangeSetPage { sets, next_cursor } =
            ChangeSet::list(conn, caller, SetState::Open, &cursor, SETS_PER_PAGE)?;
        Ok((sets, next_cursor))
    };
    context
        .compute_with_sets(list_sets, move |conn, _, sets, cursor| {
            let change_sets =
                sets.iter().map(|set| ChangeSetSummary::load(conn, &site, set)).collect::<Result<_>>()?;
            Ok(Json(Changes::Open { change_sets, cursor }))
        })
        .await
}

fn load_change_set_details(
    ReadContext { conn, caller, site, view }: ReadContext<'_>,
    id: &ChangeSetId,
    language: Option<String>,
    cursor: &str,
) -> Result<Changes> {
    if !cursor.is_empty() && !cursor.starts_with('/') {
        return Err(build_cursor_error());
    }
    let set = ChangeSet::get(conn, caller, id)?;
    let ChangePage { changes: listed, next_cursor } = set.list_changes(conn, cursor, CHANGES_PER_PAGE)?;
    let assessment = Assessment::compute_for_changes(conn, &set, &listed)?;
    let language = language.map(|code| view.parse_language(Some(&code))).transpose()?;
    let mut changes = Vec::new();
    for change in &listed {
        let mut comparison = view.compare_change(conn, change)?;
        let mut warnings = if set.state == SetState::Open {
            view.list_warnings(conn, &assessment, &change.id, &comparison)?
        } else {
            Vec::new()
        };
        if assessment.has_overlaps(&change.id) {
            warnings.push(
                "Conflicts with what was published meanwhile. A person can settle that at review_url.".into(),
            );
        }
        if let Some(language) = &language {
            comparison.restrict_to_language(language.as_deref());
        }
        let diff = format_differences(&comparison.list_differences(), MAX_DIFF_BYTES / listed.len());
        changes.push(ChangeOutput {
            path: format_page_or_site(change.kind, &change.path),
            kind: change.kind,
            action: comparison.action(),
            diff,
            unticked: assessment.is_excluded(&change.id),
            warnings,
        });
    }
    let mut comments = set.list_comments_for(conn, caller)?;
    let latest = comments.drain(comments.len().saturating_sub(MAX_COMMENTS)..);
    Ok(Changes::One {
        summary: Box::new(ChangeSetSummary::load(conn, site, &set)?),
        comments: latest
            .map(|comment| CommentOutput {
                author: comment.author,
                at: comment.at.to_string(),
                text: comment.text,
            })
            .collect(),
        cursor: next_cursor,
        note: set.note,
        changes,
    })
}

/// Applies `action_fn` to the change set `id`, or else to the caller's only open set.
async fn apply_to_change_set(
    context: ToolContext,
    id: Option<ChangeSetId>,
    action_fn: impl FnOnce(&mut Conn, &Site, Operation<'_>, &ChangeSetId) -> Result<ChangeSet> + Send + 'static,
) -> Result<Json<ChangeSetSummary>> {
    context
        .write(id.clone(), move |conn, site, caller| {
            let id = if id.is_some() {
                id
            } else {
                ChangeSet::find_default_target(conn, caller)?.map(|set| set.id)
            };
            let id = id.ok_or_else(|| {
                Error::not_found("This connection has no open change set. get_changes lists your others.")
            })?;
            let set = action_fn(conn, site, site.begin_operation(caller), &id)?;
            ChangeSetSummary::load(conn, site, &set).map(Json)
        })
        .await
}

/// Answers a reviewer, or leaves a remark on a change set.
#[tool(title = "Comment on a change set", permission = "content:prepare", idempotent)]
async fn add_comment(
    context: ToolContext,
    text: String,
    change_set: Option<ChangeSetId>,
) -> Result<Json<ChangeSetSummary>> {
    apply_to_change_set(context, change_set, move |conn, site, operation, id| {
        content::post_comment(conn, site, operation, id, &text)
    })
    .await
}

/// Closes one of your change sets without publishing it. A person can reopen it.
#[tool(title = "Discard a change set", permission = "content:prepare", destructive)]
async fn discard_changes(
    context: ToolContext,
    /// By default your one open change set. Required if you have several.
    change_set: Option<ChangeSetId>,
) -> Result<Json<ChangeSetSummary>> {
    apply_to_change_set(context, change_set, |conn, _, operation, id| {
        content::discard_change_set(conn, operation, id)
    })
    .await
}

/// Makes one of your change sets live, all of it or none. Changes that a reviewer has unticked stay pending.
#[tool(title = "Publish a change set", permission = "content:publish", destructive)]
async fn publish_changes(
    context: ToolContext,
    change_set: Option<ChangeSetId>,
    /// The version that you checked, from get_changes or your last write.
    version: i64,
) -> Result<Json<ChangeSetSummary>> {
    apply_to_change_set(context, change_set, move |conn, _, operation, id| {
        content::publish_change_set(conn, operation, id, version, None, BuildGate::Required)
    })
    .await
}
