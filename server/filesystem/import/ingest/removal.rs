//! Deletes the items whose files are missing, unless it is a mass deletion or would lose work done in
//! Mandate.

use std::collections::HashSet;

use mandate::Result;

use super::{IngestRun, has_unverified_writes, undo::describe_publish};
use crate::{
    content::{Item, ItemId, Layer, Side},
    filesystem::{
        SyncIssue, SyncIssueKind,
        directory::{record, source::SourceFile},
        export::{output::FileRenderer, write_back},
    },
};

/// This many simultaneous deletions need confirmation, regardless of the site's size.
const MASS_DELETION_THRESHOLD: usize = 20;
/// The fact that lists the items of a held mass deletion. They stay held when some of the files come back.
const HELD_FACT: &str = "held_deletions";

/// An item whose files are no longer in the directory.
struct MissingItem {
    id: ItemId,
    /// The name of its first file.
    name: String,
    live: Option<Item>,
    /// Why deleting it would lose work that was done in Mandate, if it would.
    issue: Option<SyncIssue>,
}

impl IngestRun<'_> {
    /// Deletes the items in `missing_files`. Returns false if a mass deletion awaits confirmation.
    pub(super) fn remove_missing_items(
        &mut self,
        missing_files: Vec<(ItemId, Vec<SourceFile>)>,
        recorded_count: usize,
    ) -> Result<bool> {
        let mut writer = FileRenderer::new(self.layout, &Layer::Published, true);
        let mut missing = Vec::new();
        for (id, files) in missing_files {
            let live = self.load_published(&id)?;
            let name = files.first().map(|file| file.name.clone()).unwrap_or_default();
            let hold = live
                .as_ref()
                .map(|live| self.find_lost_work(&mut writer, live, &name, &files))
                .transpose()?
                .flatten();
            missing.push(MissingItem { id, name, live, issue: hold });
        }
        missing.sort_by(|a, b| a.name.cmp(&b.name));

        let mass_deletion = self.find_mass_deletion(&missing, recorded_count)?;
        let mass_choice = mass_deletion.map(|hold| self.resolve_issue(hold));
        let held: Vec<_> =
            missing.iter().filter(|_| mass_choice == Some(None)).map(|item| &item.id).collect();
        record::set_fact(self.conn, HELD_FACT, &held)?;
        for MissingItem { id, live, issue: hold, .. } in missing {
            let side = match (mass_choice, hold) {
                (Some(None), _) => return Ok(false),
                (Some(Some(Side::Ours)), _) => Some(Side::Ours),
                // In the Panel, the one choice is for all. An import has a separate flag for conflicts.
                (Some(Some(Side::Theirs)), _) if self.ingest.syncing => Some(Side::Theirs),
                (_, Some(hold)) => self.resolve_issue(hold),
                (_, None) => Some(Side::Theirs),
            };
            match side {
                Some(Side::Theirs) => {
                    self.report.removed += usize::from(live.is_some());
                    self.publication.remove(self.conn, &id)?;
                    record::replace_item_files(self.conn, &id, Vec::new())?;
                }
                Some(Side::Ours) => {
                    record::mark_absent(self.conn, &id)?;
                    write_back::enqueue_item(self.conn, &id)?;
                }
                None => {}
            }
        }
        Ok(true)
    }

    fn find_lost_work(
        &mut self,
        writer: &mut FileRenderer<'_>,
        live: &Item,
        name: &str,
        files: &[SourceFile],
    ) -> Result<Option<SyncIssue>> {
        let (kind, reason) =
            if has_unverified_writes(files) || writer.has_unwritten_changes(self.conn, live)? {
                (SyncIssueKind::Conflict, "it is not in the folder, and was edited in Mandate".to_owned())
            } else if let Some(publication) = self.find_undone_arrival(live)? {
                (
                    SyncIssueKind::Undo,
                    format!("it is not in the folder, and came with {}", describe_publish(&publication)),
                )
            } else {
                return Ok(None);
            };
        Ok(Some(SyncIssue::for_items(kind, name, reason, "", vec![live.id.clone()]).with_removal()))
    }

    fn find_mass_deletion(
        &mut self,
        missing: &[MissingItem],
        recorded_count: usize,
    ) -> Result<Option<SyncIssue>> {
        let already_held: HashSet<ItemId> = record::get_fact(self.conn, HELD_FACT)?.unwrap_or_default();
        // A file that is still there has become another kind of item, as an `.mdx` file does.
        let is_gone = |item: &&MissingItem| {
            item.id != record::get_unowned_id() && !self.ingest.listing.contains(&item.name)
        };
        let owned: Vec<_> = missing.iter().filter(is_gone).collect();
        let count = owned.len();
        let is_many = count >= MASS_DELETION_THRESHOLD
            || count >= 3 && count * 2 > recorded_count
            || count > 0 && count == recorded_count;
        if !is_many && !owned.iter().any(|item| already_held.contains(&item.id)) {
            return Ok(None);
        }
        let names: Vec<_> = owned.iter().map(|item| item.name.as_str()).collect();
        let examples = names.iter().take(3).copied().collect::<Vec<_>>().join(", ");
        let mut reason = format!(
            "{count} of {recorded_count} pages and files are no longer in the folder, such as {examples}"
        );
        let edited_count = owned.iter().filter(|item| item.issue.is_some()).count();
        if edited_count > 0 {
            reason += &format!(". Work that was published in Mandate is in {edited_count} of them");
        }
        let items = owned.iter().map(|item| item.id.clone()).collect();
        Ok(Some(
            SyncIssue::for_items(SyncIssueKind::Deletion, "", reason, &names.concat(), items).with_removal(),
        ))
    }
}
