//! The review page of one change set.

use std::time::{Duration, Instant};

use actix_web::{
    HttpResponse,
    web::{Path, Query},
};
use askama::Template;
use mandate::{
    Caller, Conn, ErrorKind, Result, Site,
    panel::{PageContext, UserContext},
};
use serde::Deserialize;

use super::{displayed_change::DisplayedChange, form::ReviewForm};
use crate::{
    build::{check_build, get_preview_path},
    content::{
        Assessment, BuildState, BuildStatus, CappedList, ChangePage, ChangeSet, ChangeSetId, Comment, ItemId,
        PublicationRecord, Schedule, SetState, View,
    },
    git::{Delivery, DeliveryStage},
    panel::{get_content_db, query::format_count},
    permissions::{DELETE, PREPARE, PUBLISH},
};

const CHANGES_PER_PAGE: usize = 1000;
/// After this long, a change is still listed with its warnings, and its diff appears only on its own page.
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(2);

struct ReviewData {
    set: ChangeSet,
    /// Those on this page.
    changes: Vec<DisplayedChange>,
    change_count: usize,
    next_cursor: Option<String>,
    /// The unticked changes on its other pages.
    unticked_elsewhere: Vec<ItemId>,
    comments: Vec<Comment>,
    schedule: Option<Schedule>,
    publication: Option<PublicationRecord>,
    delivery: Option<Delivery>,
    may_preview: bool,
    reverted_by: Option<ChangeSet>,
    published_parts: Vec<ChangeSet>,
    /// The set that this one was split from, if the caller may see it.
    rest: Option<ChangeSet>,
    removes_content: bool,
}

impl ReviewData {
    fn load(conn: &mut Conn, site: &Site, view: &View, id: &ChangeSetId, cursor: &str) -> Result<Self> {
        let caller = view.caller();
        let set = ChangeSet::get(conn, caller, id)?;
        let ChangePage { changes: listed, next_cursor } = set.list_changes(conn, cursor, CHANGES_PER_PAGE)?;
        let assessment = Assessment::compute_for_changes(conn, &set, &listed)?;
        let mut exclusions = set.load_exclusions(conn)?;
        let mut changes = Vec::new();
        let started = Instant::now();
        for change in listed {
            exclusions.remove(&change.id);
            let comparison = view.compare_change(conn, &change)?;
            let mut shown = DisplayedChange::new(change, &comparison);
            if started.elapsed() < DIFF_TIME_LIMIT {
                shown.load_diff_summary(&comparison);
            }
            if set.state == SetState::Open {
                let item = &shown.change.id;
                shown.warnings = view.list_warnings(conn, &assessment, item, &comparison)?;
                shown.has_conflict = assessment.has_overlaps(item);
                shown.link = Some(format!("{}/items/{item}", set.review_path()));
                shown.is_ticked = !assessment.is_excluded(item);
            }
            changes.push(shown);
        }
        let rest = match set.split_from.as_ref().map(|rest| ChangeSet::get(conn, caller, rest)) {
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => None,
            rest => rest.transpose()?,
        };
        let publication = PublicationRecord::find_by_change_set(conn, id)?;
        Ok(Self {
            delivery: publication
                .as_ref()
                .map(|publication| Delivery::load(conn, site, publication.number))
                .transpose()?
                .flatten(),
            may_preview: view.can_read_whole_site(),
            changes,
            change_count: set.count_changes(conn)?,
            next_cursor,
            unticked_elsewhere: exclusions.into_iter().filter(|item| assessment.is_excluded(item)).collect(),
            rest,
            published_parts: set.list_published_parts(conn)?,
            removes_content: assessment.removes_content(conn)?,
            comments: set.list_comments_for(conn, caller)?,
            schedule: set.find_schedule(conn)?,
            publication,
            reverted_by: set.find_reverting_set(conn)?,
            set,
        })
    }
}

#[derive(Template)]
#[template(path = "review/set.html")]
struct ReviewPage<'a> {
    view: &'a PageContext,
    review: &'a ReviewData,
    build: BuildStatus,
    set: &'a ChangeSet,
    caller: Caller,
    /// This page's link.
    here: String,
    typed: ReviewForm,
}

impl ReviewPage<'_> {
    fn is_open(&self) -> bool {
        self.set.state == SetState::Open
    }

    fn may_publish(&self) -> bool {
        self.caller.can(PUBLISH)
    }

    fn may_work(&self) -> bool {
        self.is_open() && (self.may_publish() || self.caller.can(PREPARE))
    }

    fn lacks_delete(&self) -> bool {
        !self.caller.can(DELETE) && self.review.removes_content
    }

    /// Whether the changes have checkboxes.
    fn has_ticks(&self) -> bool {
        self.is_open()
            && self.may_publish()
            && (self.review.change_count > 1 || self.review.changes.iter().any(|shown| !shown.is_ticked))
    }

    /// What is stored, unless a form that was refused had changed it.
    fn is_checked(&self, shown: &DisplayedChange) -> bool {
        let posted =
            self.typed.selection.as_ref().and_then(|selection| selection.get_new_state(&shown.change.id));
        posted.unwrap_or(shown.is_ticked)
    }

    fn may_reopen(&self) -> bool {
        self.set.state == SetState::Discarded
            && !self.review.changes.is_empty()
            && (self.may_publish() || self.caller.can(PREPARE))
    }

    /// The link into the built site: to the page `item`, or else to its root.
    fn find_preview_link(&self, item: Option<&ItemId>) -> Option<String> {
        let report =
            self.build.report.as_ref().filter(|report| report.has_passed && self.review.may_preview)?;
        let path = item.map_or(Some(""), |item| report.preview_paths.get(item).map(String::as_str))?;
        Some(self.view.url(&get_preview_path(self.set, path)))
    }

    fn may_override_build(&self) -> bool {
        let has_base_failed = self.build.report.as_ref().is_some_and(|report| report.has_base_failed);
        self.may_publish() && self.build.state == BuildState::Failed && has_base_failed
    }

    fn list_url_groups(&self) -> Vec<(&'static str, &CappedList<String>)> {
        let differences = self.build.report.iter().filter_map(|report| report.difference.as_ref());
        let groups = differences.flat_map(|difference| {
            [
                ("Changed or new", &difference.changed),
                ("Changed, though their source is not", &difference.untouched),
                ("New", &difference.added),
                ("Removed", &difference.removed),
            ]
        });
        groups.filter(|(_, urls)| urls.total > 0).collect()
    }

    fn size(&self) -> String {
        format_count(self.review.change_count, "change")
    }

    fn build_page_link(&self, cursor: &str) -> String {
        self.view.url(&build_page_path(self.set, cursor))
    }

    fn flagged(&self) -> Vec<&DisplayedChange> {
        self.review.changes.iter().filter(|shown| shown.has_conflict || !shown.warnings.is_empty()).collect()
    }

    fn time_zones() -> Vec<String> {
        let names = jiff::tz::db().available().map(|name| name.to_string());
        names.filter(|name| name.contains('/') && !name.starts_with("Etc/")).collect()
    }
}

/// The path of the page that lists the changes of `set` after `cursor`.
pub(super) fn build_page_path(set: &ChangeSet, cursor: &str) -> String {
    if cursor.is_empty() {
        return set.review_path();
    }
    format!(
        "{}?after={}",
        set.review_path(),
        url::form_urlencoded::byte_serialize(cursor.as_bytes()).collect::<String>()
    )
}

#[derive(Deserialize)]
pub(in crate::panel) struct ReviewQuery {
    #[serde(default)]
    after: String,
}

pub(in crate::panel) async fn show_review(
    person: UserContext,
    id: Path<ChangeSetId>,
    Query(query): Query<ReviewQuery>,
) -> Result<HttpResponse> {
    let mut form = ReviewForm::default();
    form.after = query.after;
    render_review(&person, id.into_inner(), form).await
}

pub(in crate::panel) async fn render_review(
    person: &UserContext,
    id: ChangeSetId,
    mut typed: ReviewForm,
) -> Result<HttpResponse> {
    typed.after = typed.go_after.take().unwrap_or(typed.after);
    let cursor = typed.after.clone();
    let content_db = get_content_db(person)?;
    let site = content_db.site.clone();
    let review = content_db
        .compute(Some(id.clone()), move |conn, view| ReviewData::load(conn, &site, &view, &id, &cursor))
        .await?;
    let set = &review.set;
    let build = match set.state == SetState::Open && review.change_count > 0 {
        true => check_build(&content_db, &set.id, Duration::ZERO).await?,
        false => BuildStatus::OFF,
    };
    let here = person.url(&review.set.review_path());
    person.render(&ReviewPage {
        view: person,
        review: &review,
        build,
        set,
        caller: person.caller(),
        here,
        typed,
    })
}
