//! Kirby file names. A directory name encodes the page's order and status, and a text file name its
//! template.

use mandate::{Conn, Result};

use super::FileNamer;
use crate::{
    content::{Entry, Kind, PagePath, Status},
    filesystem::directory::{
        layout::{DRAFTS, has_drafts_directory, split_number_and_slug},
        record,
        scan::{get_base_name, get_parent_directory},
        source::SourceFile,
    },
};

impl FileNamer<'_> {
    /// The directory name of the Kirby page `entry`. `old` is its recorded name.
    pub(in crate::filesystem) fn build_kirby_directory_name(
        &mut self,
        conn: &mut Conn,
        entry: &Entry,
        old: Option<&str>,
    ) -> Result<String> {
        if let Some(folder) = self.directories.get(&entry.path).filter(|_| !self.in_place) {
            return Ok(folder.clone());
        }
        let parent = self.resolve_parent_directory(conn, &entry.path)?;
        let (old_number, old_slug) = old.map_or((None, ""), |old| split_number_and_slug(get_base_name(old)));
        let slug = if PagePath::root().join(old_slug).is_ok_and(|old| old.name() == entry.path.name()) {
            old_slug
        } else {
            entry.path.name()
        };
        let was_in_drafts =
            old.is_some_and(|old| get_base_name(get_parent_directory(old)).trim_end_matches('/') == DRAFTS);
        // A descendant of a draft is a draft without a `_drafts` directory of its own.
        let in_drafts = entry.status == Status::Draft
            && (was_in_drafts || old.is_none() || !has_drafts_directory(&parent));
        let kept = old_number.filter(|old| entry.order.is_none() || old.parse().ok() == entry.order);
        let number = match (entry.status, kept, entry.order) {
            (Status::Draft, ..) => kept.filter(|_| in_drafts == was_in_drafts).map(str::to_owned),
            (Status::Unlisted, ..) => None,
            (Status::Listed, Some(kept), _) => Some(kept.to_owned()),
            (Status::Listed, None, Some(order)) => Some(order.max(0).to_string()),
            (Status::Listed, None, None) => {
                Some(self.allocate_sort_number(conn, &parent, entry)?.to_string())
            }
        };
        let drafts = if in_drafts { "_drafts/" } else { "" };
        let number = number.map(|number| number + "_").unwrap_or_default();
        let folder = format!("{parent}{drafts}{number}{slug}/");
        if !self.in_place {
            self.directories.insert(entry.path.clone(), folder.clone());
        }
        Ok(folder)
    }

    /// What a text file's name adds to that of its page's directory, or of the file that it describes.
    pub(in crate::filesystem) fn build_kirby_text_name(
        &self,
        entry: &Entry,
        language: Option<&str>,
        old: Option<&SourceFile>,
        keeps_template: bool,
    ) -> String {
        let languages = &self.layout.languages;
        let old = old.map(|old| languages.split(get_base_name(&old.name).trim_end_matches(".txt")));
        let suffix = match old {
            Some((_, code)) => code.map(|code| format!(".{code}")).unwrap_or_default(),
            None => languages.get_affixes(language).1,
        };
        let stem = match entry.kind {
            Kind::Page => old.filter(|_| keeps_template).map_or(entry.template.as_str(), |(stem, _)| stem),
            Kind::Site => "site",
            Kind::File => "",
        };
        format!("{stem}{suffix}.txt")
    }

    pub(super) fn resolve_parent_directory(&mut self, conn: &mut Conn, path: &PagePath) -> Result<String> {
        let Some(parent) = path.parent().filter(|parent| !parent.is_root()) else { return Ok(String::new()) };
        if let Some(folder) = self.directories.get(&parent) {
            return Ok(folder.clone());
        }
        let Some(page) = self.layer.get(conn, Kind::Page, &parent)? else {
            return Ok(format!("{}{}/", self.resolve_parent_directory(conn, &parent)?, parent.name()));
        };
        match record::load_item_files(conn, &page.id)?.into_iter().next().map(|folder| folder.name) {
            Some(recorded) if self.in_place => Ok(recorded),
            recorded => self.build_kirby_directory_name(conn, &page.entry, recorded.as_deref()),
        }
    }

    /// The page's date if its siblings are numbered by date, or else the number after theirs.
    fn allocate_sort_number(&mut self, conn: &mut Conn, parent: &str, entry: &Entry) -> Result<i64> {
        if !self.numbers.contains_key(parent) {
            let mut highest = 0;
            let path = entry.path.parent().unwrap_or_else(PagePath::root);
            // Those without an order come last, and may have been given a number in the directory.
            for sibling in
                self.layer.list_children(conn, Kind::Page, &path, 0, i32::MAX as usize)?.iter().rev()
            {
                let order = sibling.load_item(conn)?.entry.order;
                let recorded = record::load_item_files(conn, &sibling.id)?;
                let recorded_number = recorded
                    .first()
                    .and_then(|folder| split_number_and_slug(get_base_name(&folder.name)).0?.parse().ok());
                highest = highest.max(order.or(recorded_number).unwrap_or(0));
                if order.is_some() {
                    break;
                }
            }
            self.numbers.insert(parent.to_owned(), highest);
        }
        let highest = self.numbers.entry(parent.to_owned()).or_default();
        let date =
            entry.fields.get("date").and_then(|date| date.as_str()?.get(..10)?.replace('-', "").parse().ok());
        Ok(date.filter(|_| (19_000_000..30_000_000).contains(highest)).unwrap_or_else(|| {
            *highest = highest.saturating_add(1);
            *highest
        }))
    }
}
