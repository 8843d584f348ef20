//! Gives a new page, and the page above a new item, the file name at which the generator builds it.

use std::collections::HashSet;

use mandate::{Error, Result};

use super::relink::ChangeBatch;
use crate::content::{ConfiguredGenerator, Entry, Kind, PagePath, Planner, SourceFormat, split_suffix};

/// The most siblings that are looked at for a page to imitate.
const MAX_SIBLING_COUNT: usize = 20;

impl Planner<'_> {
    /// The pages beside `path` that are not sections.
    fn list_leaf_siblings(&mut self, path: &PagePath) -> Result<Vec<Entry>> {
        let Some(parent) = path.parent() else { return Ok(Vec::new()) };
        let mut siblings = Vec::new();
        for summary in self.layer.list_children(self.conn, Kind::Page, &parent, 0, MAX_SIBLING_COUNT)? {
            if self.layer.has_descendant_pages(self.conn, &summary.path)? {
                continue;
            }
            let mut entry = summary.load_item(self.conn)?.entry;
            if !self.blueprints.generator.get_document(&entry, None).is_section() {
                entry.translations.clear();
                entry.fields.shift_remove("body");
                siblings.push(entry);
            }
        }
        Ok(siblings)
    }

    /// A page at `path` that has the file name and the template of most of its siblings.
    pub(super) fn build_page_like_siblings(&mut self, path: &PagePath) -> Result<Entry> {
        let generator = &self.blueprints.generator;
        let conventions = generator.conventions;
        let siblings = self.list_leaf_siblings(path)?;
        let suffixes = siblings.iter().filter_map(|sibling| Some(sibling.source.as_ref()?.suffix.as_str()));
        let (index, extension) = split_suffix(find_most_common(suffixes).unwrap_or(".md"));
        let is_section = path.is_root() || self.layer.has_descendant_pages(self.conn, path)?;
        let index = match (is_section, conventions.has_section_files) {
            (true, true) => "/_index",
            (true, false) => "/index",
            _ if conventions.has_page_resources && self.layer.has_descendants(self.conn, path)? => "/index",
            _ => index,
        };
        let mut page = Entry::new(Kind::Page, path.clone());
        page.source = Some(SourceFormat::with_suffix(format!("{index}{extension}")));

        let keys = generator.get_property_keys(&generator.get_document(&page, None));
        let templates = siblings.iter().map(|sibling| {
            let key = keys.find_template_key(&sibling.fields)?;
            Some((key, sibling.fields.get(key)?))
        });
        // At the root, pages such as the error page have templates of their own.
        let is_at_root = path.parent().is_none_or(|parent| parent.is_root());
        let common = find_most_common(templates.clone())
            .filter(|common| !is_at_root || templates.clone().filter(|own| own == common).count() > 1);
        if let Some((key, value)) = common.flatten().filter(|_| !is_section) {
            page.fields.insert(key.into(), value.clone());
            page.template = self.blueprints.find_named_template(&page).unwrap_or(page.template);
        }
        Ok(page)
    }

    /// Fails if the generator would read the file of `entry` as that of another page or language.
    pub(super) fn check_file_name(&self, entry: &Entry) -> Result<()> {
        let generator = &self.blueprints.generator;
        let document = generator.get_document(entry, None);
        let stem = split_suffix(&document.name).0;
        if entry.kind == Kind::Page && [".md", ".mdx"].iter().any(|extension| stem.ends_with(extension)) {
            return Err(Error::invalid(format!(
                "A page's path has no extension: {} would be {}.",
                entry.path, document.name
            )));
        }
        match document.languages.split(stem).1.filter(|code| *code != document.languages.default) {
            Some(code) if entry.kind == Kind::Page => Err(Error::invalid(format!(
                "{} would read {} as a translation into {code}. Choose another path, or pass `language`.",
                generator.conventions.label, document.name
            ))),
            _ => Ok(()),
        }
    }

    /// Renames the file of each page that gains a child in `batch`, where the generator would not build that child.
    pub(super) fn adapt_parents(&mut self, batch: &mut ChangeBatch) -> Result<()> {
        let generator = &self.blueprints.generator;
        let mut arrivals = Vec::new();
        for change in batch.changes.values() {
            let Some(after) = &change.after else { continue };
            if change.before.as_ref().is_none_or(|before| before.path != after.path) {
                self.check_file_name(after)?;
                arrivals.push((after.kind, after.path.clone()));
            }
        }
        if !generator.conventions.has_page_resources {
            return Ok(());
        }
        let arriving_pages: HashSet<_> =
            arrivals.iter().filter(|(kind, _)| *kind == Kind::Page).map(|(_, path)| path.clone()).collect();
        for (kind, path) in arrivals {
            // A page that moves in this batch keeps its own children as they are.
            for ancestor in path.ancestors().take_while(|ancestor| !arriving_pages.contains(ancestor)) {
                let Some(summary) = self.layer.find_summary(self.conn, Kind::Page, &ancestor)? else {
                    continue;
                };
                let has_pages = self.layer.has_descendant_pages(self.conn, &ancestor)?;
                if let Some(parent) = self.load_into_batch(batch, &summary)? {
                    // A leaf that becomes a directory for a file must still let its pages be built.
                    if adapt_suffix(generator, parent, kind) && has_pages {
                        adapt_suffix(generator, parent, Kind::Page);
                    }
                }
                break;
            }
        }
        for page in batch.changes.values_mut().filter_map(|change| change.after.as_mut()) {
            if page.kind == Kind::Page
                && arriving_pages.contains(&page.path)
                && self.layer.has_descendant_pages(self.conn, &page.path)?
            {
                adapt_suffix(generator, page, Kind::Page);
            }
        }
        Ok(())
    }
}

/// Gives `parent` the suffix that a `child` of this kind needs. Returns whether that is another one.
fn adapt_suffix(generator: &ConfiguredGenerator, parent: &mut Entry, child: Kind) -> bool {
    let suffix = generator.get_parent_suffix(&generator.get_document(parent, None), child);
    if let Some(suffix) = suffix {
        parent.source = Some(SourceFormat::with_suffix(suffix));
    }
    suffix.is_some()
}

/// The earliest of the values that occur most often.
fn find_most_common<T: PartialEq>(values: impl Iterator<Item = T> + Clone) -> Option<T> {
    let count = |value: &T| values.clone().filter(|other| other == value).count();
    values.clone().min_by_key(|value| std::cmp::Reverse(count(value)))
}
