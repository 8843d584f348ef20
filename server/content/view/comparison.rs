//! The two states of one changed item.

use crate::content::{Difference, Entry, model::entry::word_enum, text::compare::compare_entries};

word_enum! {
    /// What a change does.
    Action { Create = "create", Edit = "edit", Move = "move", Delete = "delete" }
}

/// The two states of a change, as one caller may see them.
pub(crate) struct Comparison {
    pub(crate) before: Option<Entry>,
    pub(crate) after: Option<Entry>,
}

impl Comparison {
    pub(crate) fn action(&self) -> Action {
        match (&self.before, &self.after) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            (Some(before), Some(after)) if before.path != after.path => Action::Move,
            _ => Action::Edit,
        }
    }

    /// Leaves only what a reader of `language` sees; `None` is the default language.
    pub(crate) fn restrict_to_language(&mut self, language: Option<&str>) {
        for entry in self.before.iter_mut().chain(&mut self.after) {
            entry.fields = entry.fields_in(language);
            entry.translations.clear();
            entry.translated_from.clear();
        }
    }

    pub(crate) fn list_differences(&self) -> Vec<Difference> {
        compare_entries(self.before.as_ref(), self.after.as_ref())
    }
}
