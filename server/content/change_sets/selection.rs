//! The changes that a reviewer has excluded. They are stored, so every publish path respects them.

use std::collections::HashSet;

use diesel::prelude::*;
use mandate::{Conn, Operation, Result};
use serde::Deserialize;
use serde_json::json;

use crate::{
    content::{ChangeSet, ChangeSetId, ItemId, ItemSummary, store::tables::exclusions},
    permissions::PUBLISH,
};

/// The checkboxes of a review page.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct SelectionForm {
    /// What is ticked now.
    #[serde(rename = "item")]
    ticked: HashSet<ItemId>,
    /// What was ticked when the page was shown.
    shown_ticked: HashSet<ItemId>,
    /// What was unticked then, on any page of the set.
    shown_unticked: HashSet<ItemId>,
}

impl SelectionForm {
    /// Whether the reviewer takes `item` to be ticked. A change on another page of the set is, unless it was unticked.
    pub(in crate::content) fn expects_ticked(&self, item: &ItemId) -> bool {
        let is_shown = self.shown_ticked.contains(item) || self.shown_unticked.contains(item);
        self.ticked.contains(item) || !(is_shown || self.sets_every_item())
    }

    fn sets_every_item(&self) -> bool {
        self.shown_ticked.is_empty() && self.shown_unticked.is_empty()
    }
    /// The new checkbox state of `item`, or `None` if the user did not toggle it: another user may have
    /// changed it concurrently. A form without the `shown_*` fields sets every item.
    pub(crate) fn get_new_state(&self, item: &ItemId) -> Option<bool> {
        let is_ticked = self.ticked.contains(item);
        let opposite = if is_ticked { &self.shown_unticked } else { &self.shown_ticked };
        let is_toggled = opposite.contains(item) || self.sets_every_item();
        is_toggled.then_some(is_ticked)
    }
}

impl ChangeSet {
    pub(crate) fn load_exclusions(&self, conn: &mut Conn) -> Result<HashSet<ItemId>> {
        let own = exclusions::table.filter(exclusions::change_set.eq(&self.id));
        Ok(own.select(exclusions::item).load::<ItemId>(conn)?.into_iter().collect())
    }

    pub(in crate::content) fn replace_exclusions<'a>(
        &self,
        conn: &mut Conn,
        items: impl IntoIterator<Item = &'a ItemId>,
    ) -> Result<()> {
        diesel::delete(exclusions::table.filter(exclusions::change_set.eq(&self.id))).execute(conn)?;
        for item in items {
            let row = (exclusions::change_set.eq(&self.id), exclusions::item.eq(item));
            diesel::insert_into(exclusions::table).values(row).execute(conn)?;
        }
        Ok(())
    }
}

/// Stores the checkboxes toggled in `form`. Returns whether that cancelled the set's schedule.
pub(crate) fn save_selection(
    conn: &mut Conn,
    operation: Operation<'_>,
    id: &ChangeSetId,
    form: &SelectionForm,
) -> Result<bool> {
    operation.by.require(PUBLISH)?;
    let set = ChangeSet::lock_open(conn, operation.by, id)?;
    let stored = set.load_exclusions(conn)?;
    let mut excluded = stored.clone();
    for card in ItemSummary::list_staged(conn, id)? {
        match form.get_new_state(&card.id) {
            Some(true) => drop(excluded.remove(&card.id)),
            Some(false) => drop(excluded.insert(card.id)),
            None => {}
        }
    }
    if excluded == stored {
        return Ok(false);
    }
    set.replace_exclusions(conn, &excluded)?;
    operation.record_audit_entry(
        conn,
        "changes.select",
        id.as_str(),
        json!({ "title": set.title, "unticked": excluded.len() }),
    )?;
    set.cancel_schedule(
        conn,
        operation.at,
        &format!("{} changed which changes are ticked", operation.by.name()),
    )
}
