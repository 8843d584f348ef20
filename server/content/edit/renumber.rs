//! Makes room among Kirby's numbered directories, where two pages with one number are sorted by name.

use std::collections::BTreeMap;

use mandate::Result;

use super::relink::ChangeBatch;
use crate::content::{Entry, ItemId, Kind, Planner, Status};

impl Planner<'_> {
    /// Adds to `batch` the siblings that give way to the new order of the page `id`.
    pub(super) fn renumber_siblings(
        &mut self,
        batch: &mut ChangeBatch,
        id: &ItemId,
        before: Option<&Entry>,
        after: &Entry,
    ) -> Result<()> {
        let is_sorted_manually = |entry: &Entry| {
            entry.status == Status::Listed
                && self.blueprints.get_template(entry).is_none_or(|template| template.numbering.is_none())
        };
        let old_order =
            before.filter(|before| before.status == Status::Listed).and_then(|before| before.order);
        let new_order = after.order.filter(|order| {
            Some(*order) != old_order && self.blueprints.is_kirby && is_sorted_manually(after)
        });
        let Some((mut order, parent)) =
            new_order.zip(after.path.parent()).filter(|_| after.kind == Kind::Page)
        else {
            return Ok(());
        };
        let mut siblings = BTreeMap::new();
        for summary in self.readable_layer.list_children(self.conn, Kind::Page, &parent, 0, usize::MAX)? {
            let entry = summary.load_item(self.conn)?.entry;
            if summary.id != *id
                && is_sorted_manually(&entry)
                && self.blueprints.allows_action(Kind::Page, &entry.template, "sort")
            {
                siblings.extend(entry.order.map(|order| (order, (summary.id, entry))));
            }
        }
        let step = if old_order.is_some_and(|old| old < order) { -1 } else { 1 };
        while let Some((sibling_id, entry)) = siblings.remove(&order) {
            order = order.saturating_add(step);
            self.add_to_batch(
                batch,
                &sibling_id,
                Some(entry.clone()),
                Some(Entry { order: Some(order), ..entry }),
            )?;
        }
        Ok(())
    }
}
