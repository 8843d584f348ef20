//! Editing and creating pages, and editing the fields of files and of the site.

use diesel::prelude::*;
use mandate::{Conn, Error, FieldErrors, Result};
use serde_json::Value;

use super::{
    retarget::{FormerAddresses, Retargeter},
    validation::{check_entry_size, validate_edit},
};
use crate::content::{
    BlockEdit, Entry, Fields, Item, ItemId, Kind, Layer, MergeChoices, OWN_ADDRESS_KEYS, PagePath, Planner,
    PropertyKeys, Replacement, RevisionId, Status, find_field_rule, is_same_field_name,
    links::{find::apply_link_edits, resolve::Resolver},
    merge_entries,
    model::fields::{FieldEditor, check_field_count},
    store::tables::revisions,
    text::compare::{compare_entries, format_differences},
};

/// The most new links of one edit that are checked for a target that has moved.
const MAX_RETARGETED_LINKS: usize = 1000;

/// What to change on one page or file. What it does not name stays as it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edit {
    pub(crate) language: Option<String>,
    /// `null` removes a field.
    pub(crate) set: Fields,
    pub(crate) replace: Vec<Replacement>,
    pub(crate) blocks: Vec<BlockEdit>,
    pub(crate) status: Option<Status>,
    pub(crate) order: Option<Option<i64>>,
    pub(crate) template: Option<String>,
}

impl Edit {
    pub(crate) fn is_empty(&self) -> bool {
        !self.has_fields() && !self.has_properties()
    }

    fn has_properties(&self) -> bool {
        self.status.is_some() || self.order.is_some() || self.template.is_some()
    }

    fn has_fields(&self) -> bool {
        !(self.set.is_empty() && self.replace.is_empty() && self.blocks.is_empty())
    }
}

impl Layer {
    /// The item `id` at a revision that was published, or is this view's own pending one.
    pub(crate) fn find_at_revision(
        &self,
        conn: &mut Conn,
        id: &ItemId,
        revision: &RevisionId,
    ) -> Result<Option<Item>> {
        let own = revisions::table.find(revision.as_str().replace('\0', "")).filter(revisions::item.eq(id));
        let pending_in: Option<Option<String>> = own.select(revisions::pending_in).first(conn).optional()?;
        let visible = pending_in.is_some_and(|set| set.is_none_or(|set| set == self.scope()));
        visible.then(|| Item::load(conn, revision)).transpose()
    }

    /// A page with no fields. Without a `template`, one in a section has that of its siblings.
    pub(crate) fn build_blank_page(
        &self,
        conn: &mut Conn,
        path: &PagePath,
        mut template: Option<String>,
    ) -> Result<Entry> {
        if let Some(section) = path.parent().filter(|parent| template.is_none() && !parent.is_root()) {
            template =
                self.list_children(conn, Kind::Page, &section, 0, 1)?.pop().map(|sibling| sibling.template);
        }
        let blank = Entry::new(Kind::Page, path.clone());
        Ok(Entry { template: template.unwrap_or(blank.template), ..blank })
    }

    /// Loads the site item, or an empty placeholder if no site field has been set.
    pub(crate) fn load_site_item(&self, conn: &mut Conn) -> Result<Item> {
        let id = "site".into();
        let revision = "none".into();
        let entry = Entry::new(Kind::Site, PagePath::root());
        Ok(self.get(conn, Kind::Site, &entry.path)?.unwrap_or(Item { id, revision, sample: false, entry }))
    }
}

impl Planner<'_> {
    /// Returns the item if `revision` is current in this set. Otherwise the conflict error lists the differences.
    pub(in crate::content) fn require_revision(
        &mut self,
        kind: Kind,
        path: &PagePath,
        revision: &RevisionId,
    ) -> Result<Item> {
        let item = self.readable_layer.require(self.conn, kind, path)?;
        if item.revision == *revision {
            return Ok(item);
        }
        let now = self.blueprints.redact_for_caller(self.by, item.entry.clone());
        let read = self.layer.find_at_revision(self.conn, &item.id, revision)?;
        let what = match read.map(|read| self.blueprints.redact_for_caller(self.by, read.entry)) {
            Some(read) if read == now => return Ok(item),
            Some(read) => {
                format!(
                    "has changed since you read it:\n{}",
                    format_differences(&compare_entries(Some(&read), Some(&now)), 3000)
                )
            }
            None => "has no such revision here.".into(),
        };
        Err(Error::conflict(format!(
            "{path} {what}\nNothing was written. Its revision is now {}. Check your edit against it, and try again.",
            item.revision
        )))
    }

    /// Edits the item that was read at `revision`, and returns its new revision.
    pub(crate) fn edit_item(
        &mut self,
        kind: Kind,
        path: &PagePath,
        revision: &RevisionId,
        edit: Edit,
    ) -> Result<RevisionId> {
        let item = self.require_revision(kind, path, revision)?;
        let entry = self.apply_edit(Some(&item.entry), item.entry.clone(), edit)?;
        self.put_edited(&item.id, Some(item.entry), entry)
    }

    /// Stages `entry`, with its new links to what has moved pointing to where that is now.
    fn put_edited(&mut self, id: &ItemId, before: Option<Entry>, mut entry: Entry) -> Result<RevisionId> {
        check_entry_size(self.blueprints, before.as_ref(), &entry)?;
        let generator = &self.blueprints.generator;
        let published = Layer::Published.get_by_id(self.conn, id)?.map(|item| item.entry);
        let mut known_links = generator.collect_links(before.as_ref());
        known_links.extend(
            generator
                .collect_links(published.as_ref().filter(|published| Some(*published) != before.as_ref())),
        );
        let mut lookup_count = 0;
        let resolver = Resolver::new(&self.layer, generator);
        let retargeter = Retargeter {
            resolver,
            entry: &entry,
            former_paths: &[],
            former_addresses: &FormerAddresses::new(),
        };
        let guards = self.blueprints.get_guards(self.by, &entry);
        let edits = generator.plan_link_edits(&entry, guards, |link, document| {
            if known_links.contains(&link) || lookup_count >= MAX_RETARGETED_LINKS {
                return Ok(None);
            }
            lookup_count += 1;
            retargeter.find_new_target(self.conn, link, document)
        })?;
        apply_link_edits(&mut entry, &edits)?;
        self.put_edit(id, before, entry)
    }

    /// Like [`Self::edit_item`], but merges concurrent changes unless they overlap. `edit` receives the entry
    /// at `revision`. Returns whether `edit` changed that entry.
    pub(crate) fn edit_with_merge(
        &mut self,
        kind: Kind,
        path: &PagePath,
        revision: &RevisionId,
        edit: impl FnOnce(&Self, &Entry) -> Result<Edit>,
    ) -> Result<bool> {
        let now = self.readable_layer.require(self.conn, kind, path)?;
        let read = match self.layer.find_at_revision(self.conn, &now.id, revision)? {
            Some(read) => read.entry,
            None => self.require_revision(kind, path, revision)?.entry,
        };
        let edited = self.apply_edit(Some(&read), read.clone(), edit(self, &read)?)?;
        let merged = merge_entries(&read, &edited, &now.entry, &MergeChoices::default()).map_err(|_| {
            let theirs = format_differences(&compare_entries(Some(&read), Some(&now.entry)), 500);
            Error::conflict(format!("Not saved: someone changed the same part meanwhile. Copy your text, and open the page again. Their edit: {theirs}"))
        })?;
        self.put_edited(&now.id, Some(now.entry), merged)?;
        Ok(edited != read)
    }

    /// Adds a page. Its template is that of the pages beside it, unless `edit` names one. Returns its revision, and
    /// its path, which the generator may need a date in.
    pub(crate) fn create_page(&mut self, path: &PagePath, edit: Edit) -> Result<(RevisionId, PagePath)> {
        let generator = &self.blueprints.generator;
        let date =
            self.get_page_date(&Entry { fields: edit.set.clone(), ..Entry::new(Kind::Page, path.clone()) });
        let path = generator.complete_path(path, date);
        self.check_path_available(Kind::Page, &path, None)?;
        let blank = match generator.conventions.tracks_sources {
            true => self.build_page_like_siblings(&path)?,
            false => self.readable_layer.build_blank_page(self.conn, &path, None)?,
        };
        let mut entry = self.apply_edit(None, blank, edit)?;
        // The template alone is no page in the default language.
        if !entry.translations.is_empty() {
            entry.change_without_outdating(|entry| entry.fields.clear());
        }
        Ok((self.put_edited(&ItemId::generate(), None, entry)?, path))
    }

    /// The day in the field `date` of `entry`, or else today.
    pub(super) fn get_page_date(&self, entry: &Entry) -> jiff::civil::Date {
        let own = entry.fields.get("date").and_then(|date| date.as_str()?.get(..10)?.parse().ok());
        own.unwrap_or_else(|| jiff::tz::Offset::UTC.to_datetime(self.now.into()).date())
    }

    /// A page with no fields. Without a `template`, one in a section has that of its siblings.
    pub(crate) fn build_blank_page(&mut self, path: &PagePath, template: Option<String>) -> Result<Entry> {
        self.readable_layer.build_blank_page(self.conn, path, template)
    }

    /// Fails unless a new item, or the item `moving`, can use `path` on every file system.
    pub(in crate::content) fn check_path_available(
        &mut self,
        kind: Kind,
        path: &PagePath,
        moving: Option<&ItemId>,
    ) -> Result<()> {
        for other in [Kind::Page, Kind::File] {
            if let Some(card) = self
                .layer
                .list_case_insensitive_matches(self.conn, other, path)?
                .iter()
                .find(|card| Some(&card.id) != moving)
            {
                return Err(Error::conflict(format!(
                    "There is already a {other} at {}. Edit it, or choose another path.",
                    card.path
                )));
            }
        }
        for subpath in
            std::iter::once(path.clone()).chain(path.ancestors()).filter(|subpath| !subpath.is_root())
        {
            let is_page = kind == Kind::Page || subpath != *path;
            if subpath != *path {
                let pages = self.layer.list_case_insensitive_matches(self.conn, Kind::Page, &subpath)?;
                if pages.iter().any(|page| page.path == subpath)
                    || self.layer.has_descendants(self.conn, &subpath)?
                {
                    break;
                }
                if let Some(card) = pages
                    .into_iter()
                    .chain(self.layer.list_case_insensitive_matches(self.conn, Kind::File, &subpath)?)
                    .next()
                {
                    return Err(Error::conflict(format!(
                        "{subpath} would clash with the {} at {}.",
                        card.kind, card.path
                    )));
                }
            }
            PagePath::check_new_name(subpath.name(), is_page)?;
        }
        Ok(())
    }

    /// Applies `edit` to `entry`. The result is validated when it is staged.
    pub(in crate::content) fn apply_edit(
        &self,
        before: Option<&Entry>,
        mut entry: Entry,
        edit: Edit,
    ) -> Result<Entry> {
        let has_fields = edit.has_fields();
        let keys = self.blueprints.get_property_keys(&entry);
        let old_status = keys.read_intended_status(&entry.fields);
        let tracks_sources = self.blueprints.generator.conventions.tracks_sources;
        if entry.kind != Kind::Page && edit.has_properties() {
            return Err(Error::invalid("Only a page has a status, an order and a template."));
        }
        check_field_count(&edit.set).map_err(Error::invalid)?;
        let requests_draft = edit.status == Some(Status::Draft) && entry.status != Status::Draft;
        entry.status = edit.status.unwrap_or(entry.status);
        entry.order = edit.order.unwrap_or(entry.order);
        let named_template = self.blueprints.find_named_template(&entry);
        if let Some(template) = edit.template.as_ref().filter(|_| tracks_sources) {
            write_template(keys, &mut entry, template)?;
        }
        let new_template = edit.template.filter(|template| *template != entry.template);
        entry.template = new_template.clone().unwrap_or(entry.template);
        let language = self.blueprints.parse_language(edit.language.as_deref())?;
        let mut errors = FieldErrors::default();
        if has_fields {
            let guards = self.blueprints.get_field_guards(self.by, &entry);
            let fallback = language.as_ref().map(|_| entry.fields.clone());
            let mut outdated =
                language.as_ref().map(|code| entry.list_outdated_fields(code)).unwrap_or_default();
            let edited_names = edit.set.keys().map(String::as_str);
            let edited_names =
                edited_names.chain(edit.replace.iter().map(|replacement| replacement.field.as_str()));
            for name in edited_names.chain(edit.blocks.iter().map(BlockEdit::field)) {
                outdated.retain(|field| !is_same_field_name(field, name));
            }
            if let Some(code) = language.as_ref().filter(|_| tracks_sources && entry.kind == Kind::Page) {
                entry
                    .translations
                    .entry(code.clone())
                    .or_insert_with(|| copy_for_translation(keys, &entry.fields));
            }
            let set: Vec<_> = edit
                .set
                .into_iter()
                .map(|(name, value)| (self.parse_list_text(&entry, &name, value), name))
                .collect();
            let mut fields = FieldEditor {
                fields: entry.own_fields_mut(language.as_deref()),
                fallback: fallback.as_ref(),
                guards,
            };
            let mut record_error = |field: &str, outcome: Result<(), String>| {
                outcome.unwrap_or_else(|reason| errors.add(field, reason))
            };
            set.into_iter().for_each(|(value, name)| record_error(&name, fields.set(&name, value)));
            edit.replace
                .iter()
                .for_each(|replacement| record_error(&replacement.field, fields.replace(replacement)));
            edit.blocks.iter().for_each(|block| record_error(block.field(), block.apply(&mut fields)));
            match language {
                Some(language) if fields.fields.is_empty() => {
                    entry.remove_translation(&language);
                }
                Some(language) => entry.mark_translated(&language, &outdated),
                None => {}
            }
        }
        // An edit that asks for a draft in either way gets one.
        if !requests_draft {
            entry.sync_status_with_front_matter(keys, old_status);
        }
        // The generator takes the template from the fields, and so would the next import.
        match self.blueprints.find_named_template(&entry) {
            named if named == named_template => {}
            Some(named) => entry.template = named,
            None => entry.template = new_template.unwrap_or_else(|| "default".into()),
        }
        if !errors.is_empty() {
            // Validates now, so that one response lists every invalid field.
            validate_edit(self.blueprints, self.by, before, &entry, errors)?;
        }
        Ok(entry)
    }

    /// Models often send a list as its JSON text. For a field that holds a list, this is that list.
    fn parse_list_text(&self, entry: &Entry, name: &str, value: Value) -> Value {
        const LIST_FIELDS: [&str; 6] =
            ["tags", "categories", "keywords", "aliases", "authors", "redirect_from"];
        let rule =
            self.blueprints.get_template(entry).and_then(|template| find_field_rule(&template.fields, name));
        let holds_list = LIST_FIELDS.contains(&name)
            || entry.fields.get(name).is_some_and(Value::is_array)
            || rule.is_some_and(|rule| rule.kind == "tags");
        let text = value.as_str().filter(|_| holds_list && !self.blueprints.is_kirby);
        text.and_then(|text| serde_json::from_str::<Vec<String>>(text).ok())
            .map_or(value.clone(), Value::from)
    }
}

/// Writes `template` into the front matter of `entry`, in each language.
fn write_template(keys: PropertyKeys, entry: &mut Entry, template: &str) -> Result<()> {
    let key = keys.find_template_key(&entry.fields);
    let is_unnamed = template == "default" && !keys.has_default_template;
    if template == entry.template && (key.is_some() || is_unnamed) {
        return Ok(());
    }
    let key = key.or(keys.template.first().copied());
    let key =
        key.ok_or_else(|| Error::field("template", "must be left out: this site's pages have no templates"))?;
    entry.change_without_outdating(|entry| {
        for fields in entry.translations.values_mut().chain([&mut entry.fields]) {
            keys.write_template(fields, key, template);
        }
    });
    Ok(())
}

/// The fields that a new translation starts with. A generator reads each language's file by itself, so it needs them
/// all, apart from the page's own addresses and its status.
fn copy_for_translation(keys: PropertyKeys, fields: &Fields) -> Fields {
    let is_copied = |name: &str| {
        let mut excluded = OWN_ADDRESS_KEYS.iter().chain(keys.draft.iter().map(|(key, _)| key));
        !excluded.any(|key| key.eq_ignore_ascii_case(name))
    };
    fields
        .iter()
        .filter(|(name, _)| is_copied(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
