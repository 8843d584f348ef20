//! `mandate import`: reads a directory once, all of it or nothing.

use std::path::{Path, PathBuf};

use mandate::{Conn, Error, Operation, Result};

use super::ingest::Ingest;
use crate::{
    content::{Blueprints, Side},
    filesystem::{
        DirectoryLayout, PrivateFiles, ProjectOptions, SyncIssue, SyncIssueKind, Syntax, TransferReport,
        blueprints,
        directory::{layout::strip_page_extension, record, scan::DirectoryListing},
        project::locate::Project,
        sync,
    },
};

/// A validated import that has not yet accessed the database.
pub(crate) struct Import {
    directory: PathBuf,
    blueprint_directory: Option<PathBuf>,
    options: ProjectOptions,
    /// The language of the files that name none.
    pub(crate) language: Option<String>,
    /// Who wins where both the directory and Mandate changed something.
    pub(crate) prefer: Option<Side>,
    /// Whether to apply a mass deletion.
    pub(crate) delete: bool,
}

impl Import {
    /// Checks that `folder` has pages, and reads the blueprints.
    pub(crate) fn prepare(folder: &Path, blueprints: Option<&Path>, options: ProjectOptions) -> Result<Self> {
        let folder = &DirectoryListing::resolve_root(folder)?;
        // Of two generators, the last import may decide for one.
        let content_path =
            Project::locate(folder, &options, None).map_or(folder.clone(), |project| project.content_path);
        let listing = DirectoryListing::scan(&content_path, &PrivateFiles::default())?;
        let is_page = |name: &String| {
            strip_page_extension(Syntax::Markdown, name)
                .or(strip_page_extension(Syntax::Kirby, name))
                .is_some()
        };
        if !listing.entries.keys().any(is_page) {
            let folder = folder.display();
            return Err(Error::invalid(format!(
                "{folder} has no pages: no Markdown files, and no Kirby text files."
            )));
        }
        if let Some(directory) = blueprints {
            let unreadable = blueprints::read_blueprints(directory, false)?.unreadable;
            if !unreadable.is_empty() {
                return Err(build_import_error(&unreadable));
            }
        }
        let blueprint_directory = blueprints.map(Path::canonicalize).transpose()?;
        Ok(Self {
            directory: folder.clone(),
            blueprint_directory,
            options,
            language: None,
            prefer: None,
            delete: false,
        })
    }

    /// Publishes what the directory holds. An error lists every problem, and must undo the transaction.
    pub(crate) fn run(
        self,
        conn: &mut Conn,
        operation: Operation<'_>,
        private_files: &PrivateFiles,
        progress: &dyn Fn(usize, usize),
    ) -> Result<TransferReport> {
        record::lock_directory(conn)?;
        Blueprints::load(conn)?.parse_language(self.language.as_deref())?;
        // Listed anew under the lock, since sync may have moved files meanwhile.
        let is_written_to = sync::is_syncing(conn, operation.at)?;
        let options = &ProjectOptions { is_synced: self.options.is_synced || is_written_to, ..self.options };
        let project =
            Project::locate(&self.directory, options, DirectoryLayout::load_recorded(conn)?.as_ref())?;
        let listing = &project.scan(options, private_files)?;
        let language = self.language.as_deref();
        let choice = &|issue: &SyncIssue| match issue.kind {
            SyncIssueKind::Conflict | SyncIssueKind::Undo => self.prefer,
            SyncIssueKind::Markers => self.prefer.filter(|side| *side == Side::Theirs),
            SyncIssueKind::Deletion => self.delete.then_some(Side::Theirs),
            SyncIssueKind::Unreadable => None,
        };
        let blueprint_directory = self.blueprint_directory.as_deref();
        let report = Ingest {
            listing,
            operation,
            options,
            language,
            syncing: false,
            is_written_to,
            blueprint_directory,
            choice,
            progress,
        }
        .run(conn)?;
        if report.issues.is_empty() { Ok(report) } else { Err(build_import_error(&report.issues)) }
    }
}

fn build_import_error(holds: &[SyncIssue]) -> Error {
    let advice = [
        (SyncIssueKind::Conflict, "To settle conflicts, add --prefer folder or --prefer mandate."),
        (
            SyncIssueKind::Undo,
            "To take a publish back, add --prefer folder. To keep it, add --prefer mandate.",
        ),
        (SyncIssueKind::Markers, "If the markers are meant as text, add --prefer folder."),
        (SyncIssueKind::Deletion, "To delete them from the site too, add --delete."),
    ];
    let advice = advice.into_iter().filter(|(kind, _)| holds.iter().any(|issue| issue.kind == *kind));
    let lines: Vec<_> = holds
        .iter()
        .map(|issue| format!("  {issue}"))
        .chain(advice.map(|(_, text)| text.to_owned()))
        .collect();
    Error::invalid(format!("Nothing was imported.\n{}", lines.join("\n")))
}
