//! One change, prepared for a template.

use crate::content::{Action, Change, Comparison, Difference, Entry, PagePath, RevisionId, Span, text_from};

/// How much of one change's diff a list shows.
const DIFF_SUMMARY_BYTES: usize = 3000;

/// A change, ready for a template.
pub(in crate::panel) struct DisplayedChange {
    pub(in crate::panel) change: Change,
    pub(in crate::panel) action: Action,
    pub(in crate::panel) moved_from: Option<PagePath>,
    /// A caption and a revision for each picture.
    pub(in crate::panel) pictures: Vec<(&'static str, RevisionId)>,
    pub(in crate::panel) differences: Vec<Difference>,
    /// Whether `differences` is all of them.
    pub(in crate::panel) complete: bool,
    pub(in crate::panel) warnings: Vec<String>,
    pub(in crate::panel) has_conflict: bool,
    /// The address of its own page, where a list links to that.
    pub(in crate::panel) link: Option<String>,
    pub(in crate::panel) is_ticked: bool,
}

impl DisplayedChange {
    /// Without its differences.
    pub(in crate::panel) fn new(change: Change, comparison: &Comparison) -> Self {
        let action = comparison.action();
        let Comparison { before, after } = comparison;
        let picture = |entry: &Option<Entry>| {
            entry.as_ref().filter(|entry| entry.is_image()).and_then(|entry| entry.blob.clone())
        };
        let pictures = match (picture(before), picture(after), change.previous.clone()) {
            (Some(old), Some(new), Some(previous)) if old != new => {
                vec![("Before", previous), ("After", change.revision.clone())]
            }
            (None, None, _) => Vec::new(),
            _ => vec![("", change.revision.clone())],
        };
        let moved_from = before.as_ref().filter(|_| action == Action::Move).map(|before| before.path.clone());
        Self {
            change,
            action,
            moved_from,
            pictures,
            differences: Vec::new(),
            complete: false,
            warnings: Vec::new(),
            has_conflict: false,
            link: None,
            is_ticked: true,
        }
    }

    pub(super) fn load_full_diff(&mut self, comparison: &Comparison) {
        self.differences = comparison.list_differences();
        self.complete = true;
        self.differences.retain(|difference| difference.label != "path");
    }

    /// Loads the differences, truncated to about `DIFF_SUMMARY_BYTES` for a list.
    pub(in crate::panel) fn load_diff_summary(&mut self, comparison: &Comparison) {
        self.load_full_diff(comparison);
        let mut remaining_bytes = DIFF_SUMMARY_BYTES;
        self.differences.retain_mut(|difference| {
            difference.spans.retain_mut(|span| {
                let fits = remaining_bytes > 0;
                if let Span::Same(text) | Span::Removed(text) | Span::Added(text) = span {
                    // Limits a span to half of the budget, so that a long removal does not displace its replacement.
                    if !fits || text.len() > DIFF_SUMMARY_BYTES / 2 {
                        *text = format!("{}…", text_from(text, 0, DIFF_SUMMARY_BYTES / 3));
                        self.complete = false;
                    }
                    remaining_bytes = remaining_bytes.saturating_sub(text.len());
                }
                fits
            });
            !difference.spans.is_empty() || remaining_bytes > 0
        });
    }

    /// The words and the colour of its badge.
    pub(in crate::panel) fn badge(&self) -> (&'static str, &'static str) {
        match self.action {
            Action::Create => ("New", "good"),
            Action::Edit => ("Edited", ""),
            Action::Move => ("Moved", "info"),
            Action::Delete => ("Deleted", "bad"),
        }
    }
}
