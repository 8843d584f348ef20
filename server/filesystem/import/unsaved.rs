//! Turns the changes that people left unsaved in Kirby's Panel into a change set, for a site that is not synced.

use std::collections::BTreeMap;

use mandate::{Caller, Conn, Operation, Result};

use crate::{
    content::{ChangeSet, Fields, ItemId, Layer, Stage},
    filesystem::{
        SyncIssue, Syntax,
        directory::{file_role::FileRole, source::SourceFile},
        unsaved::LOCK_FIELD,
    },
};

/// The unsaved versions that an import came across.
#[derive(Default)]
pub(in crate::filesystem) struct UnsavedChanges(Vec<(ItemId, Option<String>, Fields)>);

impl UnsavedChanges {
    /// Collects the unsaved versions in `files` that are not recorded. Returns an issue for each unreadable
    /// one.
    pub(in crate::filesystem) fn collect_from_files(
        &mut self,
        item: &ItemId,
        files: &[SourceFile],
        recorded_files: &[SourceFile],
    ) -> Vec<SyncIssue> {
        let is_new = |file: &&SourceFile| {
            !recorded_files.iter().any(|old| old.role == FileRole::Unsaved && old.blob == file.blob)
        };
        let note = |file: &SourceFile| {
            let fields = file.parse_fields(Syntax::Kirby);
            fields.map(|fields| self.0.push((item.clone(), file.language.clone(), fields))).err()
        };
        files.iter().filter(|file| file.role == FileRole::Unsaved).filter(is_new).filter_map(note).collect()
    }

    /// Stages the collected versions in one new change set, and returns their count.
    pub(in crate::filesystem) fn stage(self, conn: &mut Conn, operation: Operation<'_>) -> Result<usize> {
        if self.0.is_empty() {
            return Ok(0);
        }
        let kirby = Caller::anonymous("Kirby", [""; 0]);
        let operation = operation.with_caller(&kirby);
        let count = self.0.len();
        let set = ChangeSet::start(
            conn,
            operation,
            "Unsaved changes from Kirby",
            "These were left unsaved in Kirby's Panel.",
        )?;
        let mut entries = BTreeMap::new();
        for (item, language, mut fields) in self.0 {
            let Some(published) = Layer::Published.get_by_id(conn, &item)? else { continue };
            let entry = entries.entry(item).or_insert(published.entry);
            fields.shift_remove(LOCK_FIELD);
            match language {
                Some(code) => entry.translations.entry(code).or_default().extend(fields),
                None => entry.fields.extend(fields),
            }
        }
        let mut stage = Stage::for_set(conn, operation, set)?;
        for (item, entry) in entries {
            stage.put_trusted(&item, entry)?;
        }
        stage.finish("page.edit").map(|_| count)
    }
}
