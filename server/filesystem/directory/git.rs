//! Reads a directory's recent git history. It is empty if there is no repository or git fails.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use mandate::{Conn, Result, Timestamp};

use super::source::SourceFile;
use crate::{filesystem::export::disk, git_command::GitCommand};

const TIMEOUT: Duration = Duration::from_secs(5);

/// One commit's change to one file.
struct CommittedVersion {
    committed_at_seconds: i64,
    /// `None` for a deletion.
    object_id: Option<String>,
}

/// The recent commits of every branch and tag. The stash is none of them.
pub(in crate::filesystem) struct RecentCommits {
    root: PathBuf,
    changes_by_name: HashMap<String, Vec<CommittedVersion>>,
}

impl RecentCommits {
    pub(in crate::filesystem) fn load(root: &Path, since: Timestamp) -> Self {
        let max_age = format!("--max-age={}", since.millis() / 1000);
        let arguments = [
            "log",
            "HEAD",
            "--branches",
            "--tags",
            "--remotes",
            &max_age,
            "--raw",
            // A version may exist only in a merge commit.
            "-m",
            "--encoding=UTF-8",
            "--root",
            "--no-abbrev",
            "--no-renames",
            "--no-show-signature",
            "--relative",
            "--format=%ct",
            "-z",
            "--",
        ];
        let log = GitCommand::new(root, arguments).with_timeout(TIMEOUT).run();
        let absolute_root = root.canonicalize().unwrap_or_default();
        if let Err(error) = &log
            && absolute_root.ancestors().any(|directory| directory.join(".git").exists())
        {
            tracing::warn!(%error, "the git history cannot be read, so no publish counts as committed");
        }
        Self { root: root.to_owned(), changes_by_name: parse_log(&log.unwrap_or_default()) }
    }

    fn list_changes(&self, name: &str, since: Timestamp) -> impl Iterator<Item = &CommittedVersion> {
        let changes = self.changes_by_name.get(name).into_iter().flatten();
        changes.filter(move |change| change.committed_at_seconds >= since.millis() / 1000)
    }

    /// Whether a commit at or after `since` deleted the file `name`.
    pub(in crate::filesystem) fn has_deletion(&self, name: &str, since: Timestamp) -> bool {
        self.list_changes(name, since).any(|change| change.object_id.is_none())
    }

    /// Whether a commit at or after `since` has `file` with the bytes that are on record.
    pub(in crate::filesystem) fn has_version(
        &self,
        conn: &mut Conn,
        file: &SourceFile,
        since: Timestamp,
    ) -> Result<bool> {
        let mut object_ids =
            self.list_changes(&file.name, since).filter_map(|change| change.object_id.as_ref()).peekable();
        if object_ids.peek().is_none() {
            return Ok(false);
        }
        // With the path, git converts line ends and applies filters as it did for the commit.
        let command =
            GitCommand::new(&self.root, ["hash-object", "--stdin", &format!("--path={}", file.name)]);
        let command = command.with_input(|mut input| disk::write_contents(conn, file, &mut input))?;
        let own_id = command.with_timeout(TIMEOUT).run();
        Ok(own_id.is_ok_and(|own_id| object_ids.any(|id| id == own_id.trim())))
    }
}

/// Reads NUL-separated tokens: a commit's time, and then for each file `:MODE MODE OLD NEW STATUS` and its name.
fn parse_log(log: &str) -> HashMap<String, Vec<CommittedVersion>> {
    let mut changes: HashMap<_, Vec<_>> = HashMap::new();
    let mut committed_at_seconds = 0;
    let mut tokens = log.split('\0');
    while let Some(token) = tokens.next().map(str::trim) {
        if !token.starts_with(':') {
            committed_at_seconds = token.parse().unwrap_or(committed_at_seconds);
        } else if let Some(name) = tokens.next() {
            let object_id = token.split(' ').nth(3).filter(|_| !token.ends_with('D')).map(str::to_owned);
            changes
                .entry(name.to_owned())
                .or_default()
                .push(CommittedVersion { committed_at_seconds, object_id });
        }
    }
    changes
}
