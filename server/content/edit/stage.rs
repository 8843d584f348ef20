//! Stores planned edits in a change set, and gives it a new version.

use diesel::prelude::*;
use mandate::{Conn, Operation, Result};
use serde_json::json;

use super::{plan::Plan, planner::CheckLevel};
use crate::content::{
    Blueprints, ChangeSet, ChangeSetId, Entry, ItemId, ItemSummary, Layer, Planner,
    change_sets::{change_set::require_edit_permission, title::generate_title},
    store::tables::change_sets,
};

/// An open change set, locked for editing until the transaction ends.
pub(crate) struct Stage<'a> {
    pub(in crate::content) conn: &'a mut Conn,
    pub(in crate::content) set: ChangeSet,
    pub(in crate::content) layer: Layer,
    pub(crate) blueprints: Blueprints,
    pub(in crate::content) operation: Operation<'a>,
    /// The paths of what has changed so far.
    changed: Vec<String>,
}

/// A call that may be retried.
pub(in crate::content) struct RecordedCall {
    /// Of its action and arguments.
    pub(in crate::content) digest: String,
    /// As JSON.
    pub(in crate::content) result: String,
}

impl<'a> Stage<'a> {
    /// Opens the set `id`, which must be at the reviewed `version`.
    pub(crate) fn open_at_version(
        conn: &'a mut Conn,
        operation: Operation<'a>,
        id: &ChangeSetId,
        version: i64,
    ) -> Result<Self> {
        let set = ChangeSet::lock_at_version(conn, operation, id, version)?;
        require_edit_permission(operation.by)?;
        Self::for_set(conn, operation, set)
    }

    /// Works on a set that the caller has just started or opened.
    pub(crate) fn for_set(conn: &'a mut Conn, operation: Operation<'a>, set: ChangeSet) -> Result<Self> {
        let blueprints = Blueprints::load(conn)?;
        Ok(Self { conn, layer: set.layer(), set, blueprints, operation, changed: Vec::new() })
    }

    /// Plans `work` and stores it, all in this transaction. It is for edits that Mandate makes itself.
    pub(in crate::content) fn plan_and_store<T>(
        &mut self,
        work: impl FnOnce(&mut Planner<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut planner = Planner::new(self.conn, self.operation.by, &self.set, &self.blueprints);
        let value = work(&mut planner)?;
        let plan = planner.plan;
        self.set.add_stored_bytes(self.conn, plan.stored_bytes)?;
        self.store_plan(plan)?;
        Ok(value)
    }

    /// Stages `entry`, which is from the site's own files or from Mandate itself.
    pub(crate) fn put_trusted(&mut self, id: &ItemId, entry: Entry) -> Result<()> {
        self.plan_and_store(|planner| planner.put(id, entry, CheckLevel::None).map(drop))
    }

    /// Stages `entry`, in which only the path and link targets differ.
    pub(in crate::content) fn put_relocated(&mut self, id: &ItemId, entry: Entry) -> Result<()> {
        self.plan_and_store(|planner| planner.put(id, entry, CheckLevel::Authorization).map(drop))
    }

    /// Runs the remaining steps of `plan`, and makes its revisions the set's current ones.
    pub(in crate::content) fn store_plan(&mut self, plan: Plan) -> Result<()> {
        plan.steps.into_iter().try_for_each(|step| step.run(self.conn))?;
        plan.summary_updates.into_iter().try_for_each(|update| update.run(self.conn))?;
        if let Some((path_move, is_directory)) = plan.path_move {
            self.set.record_move(self.conn, path_move, is_directory)?;
        }
        self.changed.extend(plan.changed_paths);
        Ok(())
    }

    /// Records a change that was written directly to `changed`.
    pub(in crate::content) fn record_change(&mut self, changed: &ItemSummary) {
        self.changed.push(changed.path.to_string());
    }

    pub(in crate::content) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Records the edit as `action`, which reads `noun.verb`. It makes a new version of the set, so
    /// a review or a scheduled approval of the old one no longer counts.
    pub(crate) fn finish(self, action: &str) -> Result<ChangeSet> {
        self.finish_call(action, None)
    }

    /// Like [`Self::finish`], for an action on the whole set, which becomes the audit subject.
    pub(in crate::content) fn finish_set_action(mut self, action: &str) -> Result<ChangeSet> {
        self.save_version(None)?;
        let detail = json!({ "title": self.set.title, "author": self.set.account });
        self.operation.record_audit_entry(self.conn, action, self.set.id.as_str(), detail)?;
        ChangeSet::load(self.conn, &self.set.id)
    }

    pub(in crate::content) fn finish_call(
        mut self,
        action: &str,
        call: Option<RecordedCall>,
    ) -> Result<ChangeSet> {
        let Some(first_path) = self.changed.first().cloned() else { return Ok(self.set) };
        self.save_version(call)?;
        let detail = json!({ "change_set": self.set.id, "changes": self.changed.len() });
        self.operation.record_audit_entry(self.conn, action, &first_path, detail)?;
        ChangeSet::load(self.conn, &self.set.id)
    }

    fn save_version(&mut self, call: Option<RecordedCall>) -> Result<()> {
        use change_sets::dsl as row;
        let Self { conn, set, operation, changed, .. } = self;
        set.cancel_schedule(conn, operation.at, "the changes were edited")?;
        let generated_title = match set.find_path_in_title(conn)? {
            Some(path) if path.is_empty() => generate_title(conn, &set.id, changed.first().unwrap_or(&path))?,
            Some(path) => generate_title(conn, &set.id, &path)?,
            None => None,
        };
        let agent = match (set.agent.clone(), operation.by.agent().map(ToString::to_string)) {
            (Some(known), Some(agent))
                if !known.split(", ").any(|name| name == agent) && !known.ends_with(&agent) =>
            {
                Some(format!("{known}, {agent}"))
            }
            (known, agent) => known.or(agent),
        };
        let edit = (
            row::title.eq(generated_title.as_ref().unwrap_or(&set.title)),
            row::agent.eq(agent),
            row::version.eq(set.allocate_version(conn)?),
            row::updated_at.eq(operation.at),
        );
        diesel::update(change_sets::table.find(&set.id)).set(edit).execute(*conn)?;
        // A system edit between a call and its retry must not reset retry detection.
        if call.is_some() || !operation.by.is_anonymous() {
            let (last_call, last_result) = call.map(|call| (call.digest, call.result)).unzip();
            let publication = set.merged_publication;
            let last = (
                row::last_call.eq(last_call),
                row::last_result.eq(last_result),
                row::last_call_publication.eq(publication),
            );
            diesel::update(change_sets::table.find(&set.id)).set(last).execute(*conn)?;
        }
        Ok(())
    }
}
