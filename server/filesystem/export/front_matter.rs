//! Writes a Markdown page's status, order and template into its front matter.

use mandate::{Error, Result};
use serde_json::Value;

use crate::{
    content::{Entry, Fields, PropertyKeys, Status, is_draft, parse_flag},
    filesystem::directory::{
        layout::is_among_drafts,
        source::{DRAFT_KEY, ExclusionReason, SourceFile},
    },
};

/// One file of a page that is about to be written.
pub(in crate::filesystem) struct FrontMatterUpdate<'a> {
    pub(in crate::filesystem) entry: &'a Entry,
    /// The page as the record has it.
    pub(in crate::filesystem) base: Option<&'a Entry>,
    /// The file as the record has it.
    pub(in crate::filesystem) old: Option<&'a SourceFile>,
    /// The front matter of `old`, or else of the file whose style the new one copies.
    pub(in crate::filesystem) like: Fields,
    /// Whether the page takes its status from this file. Each of the others can be a draft by itself.
    pub(in crate::filesystem) is_main: bool,
    pub(in crate::filesystem) keys: PropertyKeys,
}

impl FrontMatterUpdate<'_> {
    /// Writes the changed status, order and template into `fields`. Returns the exclusion reason that still
    /// applies, if any.
    pub(in crate::filesystem) fn apply(&self, fields: &mut Fields) -> Result<Option<ExclusionReason>> {
        let withheld = self.write_status(fields)?;
        if self.entry.status != Status::Draft
            && (self.old.is_none() || self.has_changed(|entry| &entry.status))
        {
            self.keys.write_unlisted(fields, self.entry.status == Status::Unlisted);
        }
        if self.old.map_or(self.keys.read_order(fields).is_none(), |_| self.has_changed(|entry| &entry.order))
        {
            self.keys.write_order(fields, self.entry.order);
        }
        self.write_template(fields);
        Ok(withheld)
    }

    fn has_changed<T: PartialEq>(&self, property: fn(&Entry) -> &T) -> bool {
        self.base.is_none_or(|base| property(base) != property(self.entry))
    }

    fn write_status(&self, fields: &mut Fields) -> Result<Option<ExclusionReason>> {
        let withheld = self.old.and_then(|old| old.withheld);
        let was_draft = self.base.is_some_and(|base| base.status == Status::Draft);
        let page_is_draft = self.entry.status == Status::Draft;
        let draft = page_is_draft || !self.is_main && is_draft(fields);
        // A translation that is withheld was read with this key, which its file need not have.
        if withheld.is_some() && !self.is_main && fields.get(DRAFT_KEY) == Some(&Value::Bool(true)) {
            match self.like.get(DRAFT_KEY) {
                Some(own) => fields.insert(DRAFT_KEY.into(), own.clone()),
                None => fields.shift_remove(DRAFT_KEY),
            };
        }
        if is_among_drafts(&self.entry.path) {
            return Ok(withheld);
        }
        let was_hidden_by_location =
            matches!(withheld, Some(ExclusionReason::Ignored | ExclusionReason::Inherited))
                || self.base.is_some_and(|base| is_among_drafts(&base.path));
        if page_is_draft && (self.old.is_none() || !was_draft)
            || draft && was_hidden_by_location && self.has_changed(|entry| &entry.path)
        {
            self.write_draft_key(fields, true)?;
        } else if !draft && withheld == Some(ExclusionReason::Inherited) {
            self.write_draft_key(fields, false)?;
            return Ok(None);
        } else if !draft && was_draft {
            self.set_draft_switches(fields, false);
        }
        Ok(withheld)
    }

    /// Fails if the generator has no such key, since it would build the draft.
    fn write_draft_key(&self, fields: &mut Fields, draft: bool) -> Result<()> {
        self.set_draft_switches(fields, draft);
        let (key, draft_value) = self
            .keys
            .draft
            .first()
            .ok_or_else(|| Error::invalid("it is a draft, which the site's generator would build"))?;
        let value = *draft_value == draft;
        if !fields
            .iter()
            .any(|(name, own)| self.keys.is_same_key(name, key) && parse_flag(own) == Some(value))
        {
            fields.insert((*key).into(), value.into());
        }
        Ok(())
    }

    /// Sets the existing draft keys in `fields` to match `draft`.
    fn set_draft_switches(&self, fields: &mut Fields, draft: bool) {
        for (name, value) in fields {
            if let Some((_, draft_value)) =
                self.keys.draft.iter().find(|(key, _)| self.keys.is_same_key(name, key))
                && parse_flag(value) == Some(*draft_value != draft)
            {
                *value = (*draft_value == draft).into();
            }
        }
    }

    fn write_template(&self, fields: &mut Fields) {
        let keys = self.keys;
        let template = &self.entry.template;
        let needs_write = match self.old {
            Some(_) => self.has_changed(|entry| &entry.template),
            None => keys.find_template_key(fields).is_none() && template != "default",
        };
        let key = keys
            .find_template_key(fields)
            .or(keys.find_template_key(&self.like))
            .or(keys.template.first().copied());
        if let Some(key) = key.filter(|_| needs_write) {
            keys.write_template(fields, key, template);
        }
    }
}
