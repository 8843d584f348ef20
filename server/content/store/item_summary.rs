//! The row that holds an item's current revision and the columns that listings show.

use std::collections::HashMap;

use diesel::prelude::*;
use mandate::{Conn, Result};

use super::{sql::Sql, tables::cards};
use crate::content::{ChangeSetId, Entry, Item, ItemId, Kind, PagePath, RevisionId, Status};

/// The scope of the summaries of the published site. Any other is a change set's id.
pub(in crate::content) const LIVE_SCOPE: &str = "";

/// The metadata of a page or file that listings need, without its fields.
#[derive(Clone, Debug, QueryableByName)]
#[diesel(table_name = cards)]
pub(crate) struct ItemSummary {
    pub(crate) id: ItemId,
    pub(in crate::content) scope: String,
    pub(crate) kind: Kind,
    pub(crate) path: PagePath,
    /// In the default language.
    pub(crate) title: String,
    pub(crate) template: String,
    pub(crate) status: Status,
    pub(crate) revision: RevisionId,
    /// In a change set: the published revision that the change starts from.
    pub(in crate::content) base: Option<RevisionId>,
    /// In a change set: whether the change is a deletion.
    pub(in crate::content) removed: bool,
}

impl ItemSummary {
    /// The page or file, with its fields.
    pub(crate) fn load_item(&self, conn: &mut Conn) -> Result<Item> {
        Item::load(conn, &self.revision)
    }

    /// Whether this is a change set's state of the item.
    pub(crate) fn is_pending(&self) -> bool {
        self.scope != LIVE_SCOPE
    }

    pub(in crate::content) fn find_in_scope(
        conn: &mut Conn,
        scope: &str,
        id: &ItemId,
    ) -> Result<Option<Self>> {
        Ok(Sql::new("SELECT * FROM mandate_cards WHERE id = ? AND scope = ?", &[id.as_str(), scope])
            .load(conn)?
            .pop())
    }

    /// An item's summary in `set`, and its published one.
    pub(in crate::content) fn find_staged_and_live(
        conn: &mut Conn,
        set: &ChangeSetId,
        id: &ItemId,
    ) -> Result<[Option<Self>; 2]> {
        let query = "SELECT * FROM mandate_cards WHERE id = ? AND scope IN ('', ?)";
        let summaries = Sql::new(query, &[id.as_str(), set.as_str()]).load(conn)?;
        let (mut staged, mut live): (Vec<_>, Vec<_>) = summaries.into_iter().partition(Self::is_pending);
        Ok([staged.pop(), live.pop()])
    }

    /// The changes in a set, by path.
    pub(in crate::content) fn list_staged(conn: &mut Conn, set: &ChangeSetId) -> Result<Vec<Self>> {
        Sql::new("SELECT *", &[])
            .then(Self::build_set_clause(set))
            .and("ORDER BY path, kind DESC, id", &[])
            .load(conn)
    }

    pub(in crate::content) fn build_set_clause(set: &ChangeSetId) -> Sql {
        Sql::new("FROM mandate_cards WHERE length(scope) > 0 AND scope = ?", &[set.as_str()])
    }

    /// The published summaries of the items that a set changes.
    pub(in crate::content) fn list_live_counterparts(
        conn: &mut Conn,
        set: &ChangeSetId,
    ) -> Result<HashMap<ItemId, Self>> {
        let live = "SELECT l.* FROM mandate_cards s JOIN mandate_cards l ON l.id = s.id AND l.scope = ''
                    WHERE length(s.scope) > 0 AND s.scope = ?";
        let summaries: Vec<Self> = Sql::new(live, &[set.as_str()]).load(conn)?;
        Ok(summaries.into_iter().map(|summary| (summary.id.clone(), summary)).collect())
    }

    /// Loads the entry. Returns `None` for a staged deletion.
    pub(in crate::content) fn load_entry(&self, conn: &mut Conn) -> Result<Option<Entry>> {
        (!self.removed).then(|| Ok(self.load_item(conn)?.entry)).transpose()
    }
}
