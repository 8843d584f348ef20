//! Refuses a batch after which the site would not build, as far as that takes other pages to tell.

use mandate::{Error, Result};

use super::relink::{ChangeBatch, PlannedChange};
use crate::content::{
    Address, AddressKind, Entry, ItemId, ItemSummary, Kind, Layer, Planner, ProjectAddress, ProjectRelation,
    Status, is_human_user,
    links::resolve::{Resolver, list_linking_items, subtract_addresses},
    links::site_effects::{describe_site_effects, list_unknown_tags},
    view::unsaved::describe_unsaved_versions,
};

impl Planner<'_> {
    pub(super) fn check_build(&mut self, batch: &ChangeBatch) -> Result<()> {
        let generator = &self.blueprints.generator;
        let layer = self.layer.clone();
        let old = batch.build_old_resolver(&layer, generator);
        let new = batch.build_new_resolver(&layer, generator);
        let mut withdrawn = Vec::new();
        for (id, change) in &batch.changes {
            let built_before = generator.list_built_addresses(change.before.as_ref());
            let built_after = generator.list_built_addresses(change.after.as_ref());
            let lost = subtract_addresses(&built_before, &built_after);
            if let Some(after) = &change.after {
                self.check_tags(change.before.as_ref(), after)?;
                self.check_urls_are_free(&new, id, after, &subtract_addresses(&built_after, &built_before))?;
                self.check_references(&old, &new, change.before.as_ref(), after)?;
            }
            for address in lost.into_iter().chain(self.list_hidden_descendant_addresses(change)?) {
                self.check_project_requirement(&new, change, &address)?;
                withdrawn.push(address);
            }
        }
        let linking = list_linking_items(self.conn, &layer, &withdrawn)?;
        for summary in linking.iter().filter(|summary| !batch.changes.contains_key(&summary.id)) {
            let entry = summary.load_item(self.conn)?.entry;
            self.check_references(&old, &new, Some(&entry), &entry)?;
        }
        Ok(())
    }

    fn build_refusal(&self, cause: &str) -> Error {
        Error::invalid(format!(
            "Nothing was saved: {} would stop the build. {cause}",
            self.blueprints.generator.conventions.label
        ))
    }

    /// The addresses of what is no longer built because `change` makes a draft of the page above it.
    fn list_hidden_descendant_addresses(&mut self, change: &PlannedChange) -> Result<Vec<Address>> {
        let generator = &self.blueprints.generator;
        let is_draft = |entry: &Entry| entry.status == Status::Draft;
        let drafted = change
            .after
            .as_ref()
            .filter(|after| is_draft(after) && !change.before.as_ref().is_some_and(is_draft));
        let Some(page) = drafted.filter(|_| generator.conventions.hides_below_drafts) else {
            return Ok(Vec::new());
        };
        let mut addresses = Vec::new();
        for summary in self.layer.list_descendants(self.conn, &page.path)? {
            addresses.extend(generator.list_entry_addresses(&summary.load_item(self.conn)?.entry));
        }
        Ok(addresses)
    }

    /// A person may know of a tag that no page uses yet, and is warned instead.
    fn check_tags(&mut self, before: Option<&Entry>, after: &Entry) -> Result<()> {
        if is_human_user(self.by) {
            return Ok(());
        }
        let Some(tag) =
            list_unknown_tags(self.conn, &self.blueprints.generator, before, after)?.into_iter().next()
        else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "Nothing was saved: {} has {tag}, which no published page uses in this form. It could stop the build, or run \
             code. Copy the form from a page that has it, with literal arguments.",
            after.path
        )))
    }

    fn check_urls_are_free(
        &mut self,
        new: &Resolver,
        id: &ItemId,
        entry: &Entry,
        gained: &[Address],
    ) -> Result<()> {
        for address in gained.iter().filter(|address| address.kind == AddressKind::Url) {
            let mut holders = new.list_holders(self.conn, address)?.into_iter();
            let other = holders
                .find(|holder| holder.id != *id && !holder.is_draft)
                .map(|holder| holder.path.to_string());
            if let Some(other) =
                other.or(ProjectAddress::find_file(self.conn, address, ProjectRelation::Provides)?)
            {
                return Err(Error::conflict(format!(
                    "Nothing was saved: {} would have the URL {}, which {other} has. Choose another name.",
                    entry.path, address.text
                )));
            }
        }
        Ok(())
    }

    fn check_references(
        &mut self,
        old: &Resolver,
        new: &Resolver,
        before: Option<&Entry>,
        after: &Entry,
    ) -> Result<()> {
        let Some(broken) = new.find_broken_reference(self.conn, old, before, after)? else { return Ok(()) };
        let advice = if before == Some(after) {
            " A deletion takes `redirect_to`: a page that has what the reference names."
        } else {
            ""
        };
        let source = if after.kind == Kind::Site { "The site's configuration" } else { after.path.as_str() };
        Err(self.build_refusal(&format!(
            "{source} would refer to {}. Change that reference first, or create its target.{advice}",
            broken.describe()
        )))
    }

    fn check_project_requirement(
        &mut self,
        new: &Resolver,
        change: &PlannedChange,
        address: &Address,
    ) -> Result<()> {
        let Some(file) = ProjectAddress::find_file(self.conn, address, ProjectRelation::Requires)? else {
            return Ok(());
        };
        let is_still_built = new.list_holders(self.conn, address)?.iter().any(|holder| !holder.is_draft);
        let Some(before) = change.before.as_ref().filter(|_| !is_still_built) else { return Ok(()) };
        Err(self.build_refusal(&format!(
            "{file} names {}, and Mandate does not change that file. A person has to take it out there first.",
            before.path
        )))
    }

    /// Adds to the plan what its caller should know of the effect of `batch` on the built site.
    pub(super) fn collect_warnings(&mut self, batch: &ChangeBatch) -> Result<()> {
        let generator = &self.blueprints.generator;
        if !generator.conventions.has_markdown_files {
            for id in batch.changes.keys() {
                self.plan.warnings.extend(describe_unsaved_versions(
                    self.conn,
                    self.blueprints,
                    self.by,
                    id,
                )?);
            }
            return Ok(());
        }
        let resolver = batch.build_new_resolver(&self.layer, generator);
        for (id, change) in batch.changes.iter().filter(|(_, change)| change.before != change.after) {
            let shown = self.layer.find_summary_by_id(self.conn, id)?;
            let stored = match shown.filter(ItemSummary::is_pending) {
                Some(_) => Some(Layer::Published.get_by_id(self.conn, id)?.map(|item| item.entry)),
                None => None,
            };
            let published = stored.as_ref().unwrap_or(&change.before).as_ref();
            self.plan.warnings.extend(describe_site_effects(
                self.conn,
                &resolver,
                published,
                change.after.as_ref(),
            )?);
        }
        Ok(())
    }
}
