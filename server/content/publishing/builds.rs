//! The record of each change set's build. The job in `build` takes the queued ones, and reports back.

use std::collections::BTreeMap;

use diesel::prelude::*;
use mandate::{Conn, Result, SecretHash, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::{
        ChangeSet, ChangeSetId, ItemId, ItemSummary, Layer, PublicationRecord, SetState,
        store::tables::{self, build_project, builds, change_sets},
    },
    project_tree::ProjectTree,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BuildState {
    Passed,
    Failed,
    Running,
    Off,
}

/// Identifies the content that publishing a set would leave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BuildKey {
    /// A digest of its ticked changes.
    pub(crate) selection: String,
    pub(crate) publication: i64,
}

/// The first items of a list, and its length.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CappedList<T> {
    pub(crate) items: Vec<T>,
    pub(crate) total: usize,
}

impl<T> From<Vec<T>> for CappedList<T> {
    fn from(mut items: Vec<T>) -> Self {
        const MAX_ITEM_COUNT: usize = 100;
        let total = items.len();
        items.truncate(MAX_ITEM_COUNT);
        Self { items, total }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub(crate) struct BrokenLink {
    /// The URL of the page that has it.
    pub(crate) page: String,
    pub(crate) target: String,
}

impl BrokenLink {
    /// A longer target is cut.
    pub(crate) const MAX_TARGET_BYTES: usize = 300;
}

/// How the built site differs from the build of the published one. Each URL is a path, percent-encoded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SiteDifference {
    /// With the added ones.
    pub(crate) changed: CappedList<String>,
    pub(crate) added: CappedList<String>,
    pub(crate) removed: CappedList<String>,
    /// The changed ones whose source the set does not change.
    pub(crate) untouched: CappedList<String>,
    pub(crate) broken_links: CappedList<BrokenLink>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct BuildReport {
    pub(crate) has_passed: bool,
    /// The end of its output.
    pub(crate) log: String,
    /// Whether the published site fails to build.
    pub(crate) has_base_failed: bool,
    /// `None` unless both builds passed.
    pub(crate) difference: Option<SiteDifference>,
    /// For the pages that the set changes: their paths in its preview.
    pub(crate) preview_paths: BTreeMap<ItemId, String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FinishedBuild {
    pub(crate) key: BuildKey,
    /// Of the project's files on disk.
    pub(crate) project_stamp: String,
    pub(crate) started_at: Timestamp,
    pub(crate) report: BuildReport,
}

pub(crate) struct BuildStatus {
    pub(crate) state: BuildState,
    /// While it is running: that of an earlier build of the same changes, if there is one.
    pub(crate) report: Option<BuildReport>,
    /// Whether it counts as running, and has yet to be queued.
    pub(crate) needs_request: bool,
}

impl BuildStatus {
    pub(crate) const OFF: Self = Self { state: BuildState::Off, report: None, needs_request: false };
}

/// The project that every publish has to build, if there is one.
pub(crate) fn load_build_project(conn: &mut Conn) -> Result<Option<ProjectTree>> {
    let json: Option<String> = build_project::table.select(build_project::tree).first(conn).optional()?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
}

/// Turns builds on or off for every process. The finished ones may have had another command, and no longer count.
pub(crate) fn store_build_project(conn: &mut Conn, tree: Option<&ProjectTree>) -> Result<()> {
    tables::lock_content(conn)?;
    diesel::delete(build_project::table).execute(conn)?;
    diesel::delete(builds::table).execute(conn)?;
    if let Some(tree) = tree {
        diesel::insert_into(build_project::table)
            .values(build_project::tree.eq(serde_json::to_string(tree)?))
            .execute(conn)?;
    }
    Ok(())
}

/// The open sets that wait for a build, oldest request first.
pub(crate) fn list_queued_builds(conn: &mut Conn) -> Result<Vec<ChangeSet>> {
    let queued = builds::table.inner_join(change_sets::table.on(change_sets::id.eq(builds::change_set)));
    Ok(queued
        .filter(builds::queued_at.is_not_null())
        .order(builds::queued_at)
        .select(change_sets::all_columns)
        .load(conn)?)
}

/// The sets that have a build or wait for one. Closing a set deletes its record.
pub(crate) fn list_built_sets(conn: &mut Conn) -> Result<Vec<ChangeSetId>> {
    Ok(builds::table.select(builds::change_set).load(conn)?)
}

impl ChangeSet {
    /// Its ticked changes, and the site that they would leave.
    pub(crate) fn load_selection(&self, conn: &mut Conn) -> Result<(Vec<ItemSummary>, Layer)> {
        let exclusions = self.load_exclusions(conn)?;
        let mut selected = ItemSummary::list_staged(conn, &self.id)?;
        selected.retain(|change| !exclusions.contains(&change.id));
        Ok((selected, Layer::Selected(self.id.clone())))
    }

    pub(crate) fn compute_build_key(&self, conn: &mut Conn) -> Result<BuildKey> {
        let revisions: Vec<_> =
            self.load_selection(conn)?.0.into_iter().map(|change| change.revision).collect();
        Ok(BuildKey {
            selection: hex::encode(SecretHash::of(serde_json::to_string(&revisions)?).as_bytes()),
            publication: PublicationRecord::get_latest_number(conn)?,
        })
    }

    /// Whether it waits for a build, and its last one.
    pub(crate) fn load_build(&self, conn: &mut Conn) -> Result<(bool, Option<FinishedBuild>)> {
        let row = builds::table.find(&self.id).select((builds::queued_at.is_not_null(), builds::finished));
        let (is_queued, json): (bool, Option<String>) = row.first(conn).optional()?.unwrap_or_default();
        Ok((is_queued, json.map(|json| serde_json::from_str(&json)).transpose()?))
    }

    /// The state of the build of exactly what publishing it would leave.
    ///
    /// A build that started at or after `requested_at` counts even if a project file has changed since. Otherwise a file
    /// that changes all the time would keep a check from ending.
    pub(crate) fn load_build_status(
        &self,
        conn: &mut Conn,
        requested_at: Option<Timestamp>,
    ) -> Result<BuildStatus> {
        let Some(tree) = load_build_project(conn)?.filter(|_| self.state == SetState::Open) else {
            return Ok(BuildStatus::OFF);
        };
        let key = self.compute_build_key(conn)?;
        let (is_queued, finished) = self.load_build(conn)?;
        let finished = finished.filter(|finished| finished.key.selection == key.selection);
        let has_current_files = |finished: &FinishedBuild| {
            requested_at.is_some_and(|at| at <= finished.started_at)
                || tree.list_entries().is_ok_and(|listing| listing.compute_stamp() == finished.project_stamp)
        };
        let state = match &finished {
            Some(finished) if !is_queued && finished.key == key && has_current_files(finished) => {
                if finished.report.has_passed { BuildState::Passed } else { BuildState::Failed }
            }
            _ => BuildState::Running,
        };
        Ok(BuildStatus {
            state,
            report: finished.map(|finished| finished.report),
            needs_request: state == BuildState::Running && !is_queued,
        })
    }

    /// Queues its build, unless it is queued already, or closed.
    pub(crate) fn request_build(&self, conn: &mut Conn, now: Timestamp) -> Result<()> {
        tables::lock_content(conn)?;
        if Self::load(conn, &self.id)?.state != SetState::Open || load_build_project(conn)?.is_none() {
            return Ok(());
        }
        let row = builds::table.find(&self.id);
        if row.count().get_result::<i64>(conn)? == 0 {
            diesel::insert_into(builds::table).values(builds::change_set.eq(&self.id)).execute(conn)?;
        }
        diesel::update(row.filter(builds::queued_at.is_null()))
            .set(builds::queued_at.eq(now))
            .execute(conn)?;
        Ok(())
    }

    /// Stores `finished`. The set stays queued if it, or the published site, has changed meanwhile.
    pub(crate) fn finish_build(
        &self,
        conn: &mut Conn,
        finished: &FinishedBuild,
        now: Timestamp,
    ) -> Result<()> {
        tables::lock_content(conn)?;
        let queued_at = (self.compute_build_key(conn)? != finished.key).then_some(now);
        let columns =
            (builds::queued_at.eq(queued_at), builds::finished.eq(serde_json::to_string(finished)?));
        diesel::update(builds::table.find(&self.id)).set(columns).execute(conn)?;
        Ok(())
    }

    pub(in crate::content) fn delete_build(&self, conn: &mut Conn) -> Result<()> {
        Ok(diesel::delete(builds::table.find(&self.id)).execute(conn).map(drop)?)
    }
}
