//! Moves a page with its descendants and files, and rewrites the links to them.

use mandate::{Error, FieldErrors, Result};
use serde::{Deserialize, Serialize};

use super::{
    generator_rules::check_front_matter,
    relink::{ChangeBatch, PlannedChange},
};
use crate::content::{
    Entry, ItemId, ItemSummary, Kind, PagePath, Planner, RevisionId, SourceFormat,
    change_sets::directory_moves::PathMove,
};

/// What a move came to.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) struct Moved {
    /// The number of pages that moved, children included.
    pages: usize,
    files: usize,
    /// The number of links that were rewritten.
    links: usize,
}

impl Planner<'_> {
    /// Moves a page, or a folder of pages, with everything below it, and rewrites the links to them.
    pub(crate) fn move_page(
        &mut self,
        from: &PagePath,
        to: &PagePath,
        revision: Option<&RevisionId>,
    ) -> Result<Moved> {
        if from.is_root() || to.is_root() || to.apply_move(from, to).is_some() {
            return Err(Error::invalid(
                "The home page cannot move, and no page can move to / or into itself.",
            ));
        }
        let page = self.layer.find_summary(self.conn, Kind::Page, from)?;
        if page.is_some() {
            self.readable_layer.require(self.conn, Kind::Page, from)?;
        }
        let below = self.list_descendants(from)?;
        match revision {
            Some(revision) => drop(self.require_revision(Kind::Page, from, revision)?),
            None if below.is_empty() => drop(self.readable_layer.require(self.conn, Kind::Page, from)?),
            None => {}
        }
        self.check_path_available(Kind::Page, to, page.as_ref().map(|page| &page.id))?;
        if self.layer.has_descendants(self.conn, to)? {
            return Err(Error::conflict(format!(
                "There are already pages or files below {to}. Choose another path."
            )));
        }
        self.plan.path_move = Some((PathMove { from: from.clone(), to: to.clone() }, page.is_none()));
        let mut batch = ChangeBatch { is_contested: self.is_path_contested(from)?, ..ChangeBatch::default() };
        if page.is_none() {
            self.add_implicit_section(&mut batch, from, to);
        }
        let mut outcome = Moved::default();
        for summary in page.into_iter().chain(below) {
            let path = summary.path.apply_move(from, to).unwrap_or(Ok(summary.path.clone()))?;
            let before = summary.load_item(self.conn)?.entry;
            let after = Entry { path, ..before.clone() };
            self.check_moved_entry(&before, &after)?;
            self.add_to_batch(&mut batch, &summary.id, Some(before), Some(after))?;
            match summary.kind {
                Kind::File => outcome.files += 1,
                Kind::Page | Kind::Site => outcome.pages += 1,
            }
        }
        outcome.links = self.put_batch(batch)?.link_count;
        Ok(outcome)
    }

    /// Adds the move of the page that the generator makes for the directory `from`, if it makes one.
    fn add_implicit_section(&self, batch: &mut ChangeBatch, from: &PagePath, to: &PagePath) {
        let generator = &self.blueprints.generator;
        let [before, after] = [from, to].map(|path| Entry {
            source: Some(SourceFormat::with_suffix("/_index.md")),
            ..Entry::new(Kind::Page, path.clone())
        });
        let is_implicit = |entry: &Entry| {
            generator
                .list_entry_addresses(entry)
                .iter()
                .any(|address| generator.find_implicit_section(address).is_some())
        };
        if is_implicit(&before) {
            let after = Some(after).filter(is_implicit);
            batch.changes.insert(
                ItemId::generate(),
                PlannedChange { before: Some(before), after, successor: None, is_implicit: true },
            );
        }
    }

    /// Fails if the generator has other rules at the new path, which the entry does not meet.
    fn check_moved_entry(&self, before: &Entry, after: &Entry) -> Result<()> {
        let generator = &self.blueprints.generator;
        let complete_path = generator.complete_path(&after.path, self.get_page_date(after));
        if after.kind == Kind::Page && complete_path != after.path && generator.is_built(before, None) {
            let label = generator.conventions.label;
            return Err(Error::field(
                "to",
                format!("must be a path that {label} builds, such as {complete_path}"),
            ));
        }
        let mut errors = FieldErrors::default();
        check_front_matter(self.blueprints, Some(before), after, &mut errors);
        errors.into_result()
    }

    /// Whether the set has a page at `path`, and another was published there meanwhile.
    fn is_path_contested(&mut self, path: &PagePath) -> Result<bool> {
        let pages = self.layer.list_case_insensitive_matches(self.conn, Kind::Page, path)?;
        Ok(pages.iter().filter(|page| page.path == *path).count() > 1)
    }

    /// The pages and files below the page that the set shows at `path`. Those that were published
    /// below another page at that path are not among them.
    pub(in crate::content) fn list_descendants(&mut self, path: &PagePath) -> Result<Vec<ItemSummary>> {
        let mut below = self.layer.list_descendants(self.conn, path)?;
        if below.iter().any(|summary| !self.blueprints.can_read(summary.kind, &summary.template)) {
            return Err(Error::forbidden(format!(
                "Nothing was done: your role cannot access all that is below {path}."
            )));
        }
        if self.is_path_contested(path)? {
            let live = ItemSummary::list_live_counterparts(self.conn, &self.set.id)?;
            below.retain(|card| {
                card.is_pending() && live.get(&card.id).is_none_or(|live| live.path != card.path)
            });
        }
        Ok(below)
    }
}
