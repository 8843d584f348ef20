//! A change on disk that cannot be applied without a decision.

use std::fmt;

use mandate::{Conn, Result};
use serde::{Deserialize, Serialize};

use crate::content::{Blob, ItemAccess, ItemId, Side, View, list_item_history};

/// Why a change cannot be applied automatically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SyncIssueKind {
    /// The file cannot be read, and must be corrected on disk.
    Unreadable,
    /// The file contains merge conflict markers.
    Markers,
    /// The directory and Mandate changed the same thing.
    Conflict,
    /// The change reverts a recent publish that git has not committed.
    Undo,
    /// A mass deletion.
    Deletion,
}

/// A change that awaits a decision. [`Side::Ours`] is Mandate and [`Side::Theirs`] the directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SyncIssue {
    /// A hash of the kind, name and fingerprint.
    pub(crate) id: String,
    pub(crate) kind: SyncIssueKind,
    /// The file's name; empty if it is about the whole directory.
    pub(crate) name: String,
    pub(crate) line: Option<usize>,
    pub(crate) reason: String,
    /// Whether taking the directory's side removes something from the site.
    pub(crate) removes: bool,
    /// The pages and files whose published state taking the directory's side would replace.
    #[serde(default)]
    items: Vec<ItemId>,
}

impl SyncIssue {
    /// `fingerprint` is hashed into the id with `reason`, so a change to either requires a new decision.
    pub(in crate::filesystem) fn new(
        kind: SyncIssueKind,
        name: &str,
        reason: impl fmt::Display,
        fingerprint: &str,
    ) -> Self {
        Self::for_items(kind, name, &reason, &format!("{reason} {fingerprint}"), Vec::new())
    }

    /// An issue whose id depends on `fingerprint` and not on `reason`. A choice for Mandate's side then
    /// still applies after `items` are published again.
    pub(in crate::filesystem) fn for_items(
        kind: SyncIssueKind,
        name: &str,
        reason: impl fmt::Display,
        fingerprint: &str,
        items: Vec<ItemId>,
    ) -> Self {
        let digest = Blob::from_reader(format!("{kind:?} {name} {fingerprint}").as_bytes());
        let id = digest.map(|digest| digest.hash).unwrap_or_default();
        Self {
            id,
            kind,
            name: name.to_owned(),
            line: None,
            reason: reason.to_string(),
            removes: false,
            items,
        }
    }

    pub(in crate::filesystem) fn with_removal(self) -> Self {
        Self { removes: true, ..self }
    }

    pub(in crate::filesystem) fn at_line(self, line: Option<usize>) -> Self {
        Self { line, ..self }
    }

    /// The least access that `view` has to any of its items.
    pub(crate) fn check_access(&self, conn: &mut Conn, view: &View) -> Result<ItemAccess> {
        self.items
            .iter()
            .try_fold(ItemAccess::Update, |least, item| Ok(least.min(view.check_item_access(conn, item)?)))
    }

    /// Whether choosing `side` would replace something published after the publication `reviewed`.
    pub(super) fn is_stale_choice(&self, conn: &mut Conn, side: Side, reviewed: i64) -> Result<bool> {
        for item in self.items.iter().filter(|_| side == Side::Theirs) {
            if list_item_history(conn, item, None, 1)?
                .0
                .iter()
                .any(|(_, publication)| publication.number > reviewed)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl fmt::Display for SyncIssue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name.as_str(), self.line) {
            ("", _) => f.write_str(&self.reason),
            (name, None) => write!(f, "{name}: {}", self.reason),
            (name, Some(line)) => write!(f, "{name}:{line}: {}", self.reason),
        }
    }
}
