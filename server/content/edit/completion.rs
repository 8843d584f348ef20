//! Lets the site's generator complete an edit.

use mandate::Result;

use crate::content::{
    Address, EditContext, Entry, Kind, PagePath, Planner, SiteLookup, links::resolve::Resolver,
};

impl Planner<'_> {
    pub(in crate::content) fn complete_edit(
        &mut self,
        before: Option<&Entry>,
        entry: &mut Entry,
    ) -> Result<()> {
        let blueprints = self.blueprints;
        blueprints
            .generator
            .complete_edit(entry, EditContext { before, blueprints, now: self.now, site: self })
    }
}

impl SiteLookup for Planner<'_> {
    fn find_entry(&mut self, address: &Address) -> Result<Option<Entry>> {
        let holders = Resolver::new(&self.readable_layer, &self.blueprints.generator)
            .list_holders(self.conn, address)?;
        let Some(holder) = holders.first() else { return Ok(None) };
        Ok(self.layer.get_by_id(self.conn, &holder.id)?.map(|item| item.entry))
    }

    fn list_child_pages(&mut self, parent: &PagePath) -> Result<Vec<Entry>> {
        let children = self.layer.list_children(self.conn, Kind::Page, parent, 0, usize::MAX)?;
        children.iter().map(|summary| Ok(summary.load_item(self.conn)?.entry)).collect()
    }
}
