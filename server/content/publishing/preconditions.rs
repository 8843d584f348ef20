//! What a publish needs besides changes that fit: an approver who may take their actions, and no colleague in the way.

use std::collections::HashSet;

use mandate::{Caller, Conn, Error, Result};

use crate::content::{
    Assessment, Blueprints, ChangeSet, Entry, ItemId, ItemSummary, UnsavedVersion,
    edit::action_check::ActionCheck, store::revisions::load_entry_at,
};

/// Why the change of `item` from `before` to `after` has to wait for a colleague in Kirby's Panel.
pub(in crate::content) fn find_unsaved_obstacle(
    conn: &mut Conn,
    item: &ItemId,
    before: Option<&Entry>,
    after: Option<&Entry>,
) -> Result<Option<String>> {
    let Some(path) = before.map(|entry| &entry.path) else { return Ok(None) };
    let versions = UnsavedVersion::list_for_item(conn, item)?;
    Ok(versions.iter().find_map(|version| version.merge_change(path, before, after).err()))
}

impl ChangeSet {
    /// Whether a colleague holds a lock on an item that it would publish.
    pub(in crate::content) fn is_waiting_for_lock(&self, conn: &mut Conn) -> Result<bool> {
        let exclusions = self.load_exclusions(conn)?;
        for item in UnsavedVersion::list_items(conn)?.iter().filter(|item| !exclusions.contains(*item)) {
            if ItemSummary::find_in_scope(conn, self.id.as_str(), item)?.is_some()
                && UnsavedVersion::list_for_item(conn, item)?.iter().any(UnsavedVersion::is_locked)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Assessment {
    /// Fails unless `by` may take the actions of the selected changes of `set`.
    pub(in crate::content) fn require_allowed_actions(
        &self,
        conn: &mut Conn,
        set: &ChangeSet,
        by: &Caller,
    ) -> Result<()> {
        let blueprints = &Blueprints::load_for_caller(conn, by)?;
        if !blueprints.has_action_limits() {
            return Ok(());
        }
        let live = ItemSummary::list_live_counterparts(conn, &set.id)?;
        let path_pairs = self
            .selected
            .iter()
            .filter_map(|change| Some((&live.get(&change.id)?.path, &change.path)))
            .collect();
        let check = ActionCheck { blueprints, path_pairs };
        for change in &self.selected {
            let subject = live.get(&change.id).unwrap_or(change);
            if !blueprints.list_denied_actions(subject.kind, &subject.template).is_empty() {
                check.authorize(
                    load_entry_at(conn, change.base.as_ref())?.as_ref(),
                    change.load_entry(conn)?.as_ref(),
                )?;
            }
        }
        Ok(())
    }

    /// Fails if a selected change is to a locked item, or would lose a colleague's unsaved changes.
    pub(in crate::content) fn require_no_unsaved_obstacle(&self, conn: &mut Conn) -> Result<()> {
        let items: HashSet<_> = UnsavedVersion::list_items(conn)?.into_iter().collect();
        for change in self.selected.iter().filter(|change| items.contains(&change.id)) {
            let before = load_entry_at(conn, change.base.as_ref())?;
            let after = change.load_entry(conn)?;
            if let Some(obstacle) = find_unsaved_obstacle(conn, &change.id, before.as_ref(), after.as_ref())?
            {
                return Err(Error::conflict(format!("Nothing was published. {obstacle}")));
            }
        }
        Ok(())
    }
}
