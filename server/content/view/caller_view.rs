//! Content as one caller may see it. The tools, the Panel and the site read through nothing else.
//!
//! A [`Layer`] decides which pages and files there are. A view chooses the layer that its caller
//! may use, and removes from each entry what is hidden from them.

use mandate::{Caller, Conn, Error, Result};

use super::{render, visitor_schema};
use crate::{
    content::{
        Address, Blueprints, Change, ChangeSet, Comparison, ConfiguredGenerator, Entry, Item, ItemId,
        ItemSummary, Kind, Layer, PagePath, PublicationRecord, RevisionId, Search, SearchPage,
        SearchPosition, SetState, is_human_user,
        links::resolve::Resolver,
        list_item_history,
        store::{history::build_no_history_error, revisions::load_entry_at},
    },
    permissions::READ,
};

pub(crate) struct View {
    pub(in crate::content) layer: Layer,
    caller: Caller,
    pub(in crate::content) blueprints: Blueprints,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ItemAccess {
    None,
    Read,
    Update,
}

/// One published revision, and what it changed.
pub(crate) struct HistoryEntry {
    pub(crate) change: Change,
    pub(crate) comparison: Comparison,
    pub(crate) publication: PublicationRecord,
}

impl View {
    /// The site as `set` would leave it, if that is open. The caller must be allowed to see the set.
    pub(in crate::content) fn through_set(
        conn: &mut Conn,
        caller: &Caller,
        set: Option<&ChangeSet>,
    ) -> Result<Self> {
        let mut view = Self::of_published(conn, caller)?;
        if let Some(set) = set.filter(|set| set.state == SetState::Open) {
            view.layer = view.blueprints.filter_layer(set.layer());
        }
        Ok(view)
    }

    /// What is published. An anonymous caller gets no drafts.
    pub(crate) fn of_published(conn: &mut Conn, caller: &Caller) -> Result<Self> {
        caller.require(READ)?;
        let layer = if caller.is_anonymous() { Layer::Public } else { Layer::Published };
        let blueprints = Blueprints::load_for_caller(conn, caller)?;
        Ok(Self { layer: blueprints.filter_layer(layer), caller: caller.clone(), blueprints })
    }

    pub(crate) fn for_visitor(conn: &mut Conn) -> Result<Self> {
        Self::of_published(conn, &Caller::anonymous("a visitor", [READ]))
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(crate) fn default_language(&self) -> &str {
        &self.blueprints.default_language
    }

    /// Validates and normalizes `code`. Returns `None` for the default language.
    pub(crate) fn parse_language(&self, code: Option<&str>) -> Result<Option<String>> {
        self.blueprints.parse_language(code)
    }

    /// The languages, templates and fields that the caller may know of.
    pub(crate) fn load_blueprints(&self, conn: &mut Conn) -> Result<Blueprints> {
        let mut blueprints = self.blueprints.clone();
        blueprints.resolve_options();
        let configured = self.blueprints.generator.config.languages.list_others();
        blueprints
            .languages
            .extend(configured.filter(|code| !self.blueprints.languages.contains(code)).cloned());
        if self.caller.is_anonymous() {
            blueprints.block_types.clear();
            visitor_schema::retain_public(conn, &mut blueprints)?;
        }
        if !is_human_user(&self.caller) {
            blueprints.remove_hidden_rules();
        }
        Ok(blueprints)
    }

    fn filter_entry(&self, entry: Entry) -> Entry {
        self.blueprints.redact_for_caller(&self.caller, entry)
    }

    fn filter_item(&self, item: Item) -> Item {
        Item { entry: self.filter_entry(item.entry), ..item }
    }

    /// The page or file of a summary that this view gave.
    pub(crate) fn load_item(&self, conn: &mut Conn, summary: &ItemSummary) -> Result<Item> {
        Ok(self.filter_item(summary.load_item(conn)?))
    }

    pub(crate) fn find_card(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
    ) -> Result<Option<ItemSummary>> {
        self.layer.find_summary(conn, kind, path)
    }

    pub(crate) fn find_item(&self, conn: &mut Conn, kind: Kind, path: &PagePath) -> Result<Option<Item>> {
        Ok(self.layer.get(conn, kind, path)?.map(|item| self.filter_item(item)))
    }

    /// Like [`Self::find_item`], with an error that says where to look instead.
    pub(crate) fn require_item(&self, conn: &mut Conn, kind: Kind, path: &PagePath) -> Result<Item> {
        Ok(self.filter_item(self.layer.require(conn, kind, path)?))
    }

    /// What `path` leads to, if nothing is there.
    pub(crate) fn find_redirect(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
    ) -> Result<Option<ItemSummary>> {
        self.layer.find_redirect(conn, kind, path)
    }

    pub(crate) fn list_files(
        &self,
        conn: &mut Conn,
        parent: &PagePath,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<ItemSummary>> {
        self.layer.list_children(conn, Kind::File, parent, offset, limit)
    }

    /// Up to `limit` children of `parent` from `offset`: pages, then directories that are not pages.
    pub(crate) fn list_pages_and_directories(
        &self,
        conn: &mut Conn,
        parent: &PagePath,
        offset: usize,
        limit: usize,
    ) -> Result<(Vec<ItemSummary>, Vec<PagePath>)> {
        self.layer.list_pages_and_directories(conn, parent, offset, limit)
    }

    pub(crate) fn has_descendants(&self, conn: &mut Conn, path: &PagePath) -> Result<bool> {
        self.layer.has_descendants(conn, path)
    }

    pub(crate) fn has_descendant_pages(&self, conn: &mut Conn, path: &PagePath) -> Result<bool> {
        self.layer.has_descendant_pages(conn, path)
    }

    /// Returns up to `limit` matches from `position`, and the total count.
    pub(crate) fn search(
        &self,
        conn: &mut Conn,
        search: &Search,
        kind: Kind,
        position: &SearchPosition,
        limit: usize,
    ) -> Result<SearchPage> {
        search.run(conn, &self.layer, kind, position, limit)
    }

    /// A page with no fields. Without a `template`, one in a section has that of its siblings.
    pub(crate) fn build_blank_page(
        &self,
        conn: &mut Conn,
        path: &PagePath,
        template: Option<String>,
    ) -> Result<Entry> {
        self.layer.build_blank_page(conn, path, template)
    }

    /// Renders `entry` as safe HTML. Links to what this view has get the URL that `get_url` returns.
    pub(crate) fn render_entry(
        &self,
        conn: &mut Conn,
        entry: &Entry,
        language: Option<&str>,
        get_url: impl Fn(&ItemSummary) -> String,
    ) -> Result<String> {
        render::render_entry(
            conn,
            &Resolver::new(&self.layer, &self.blueprints.generator),
            entry,
            language,
            get_url,
        )
    }

    pub(crate) fn get_generator(&self) -> &ConfiguredGenerator {
        &self.blueprints.generator
    }

    /// The page that the built site serves at the path `url`, and the translation that it is.
    pub(crate) fn find_page_by_url(
        &self,
        conn: &mut Conn,
        url: &str,
    ) -> Result<Option<(PagePath, Option<String>)>> {
        let generator = &self.blueprints.generator;
        let summary = Resolver::new(&self.layer, generator).find_by_url(conn, url)?;
        let Some(summary) = summary.filter(|summary| summary.kind == Kind::Page) else { return Ok(None) };
        let entry = self.load_item(conn, &summary)?.entry;
        let keys: Vec<_> = Address::list_for_request(url).iter().map(Address::to_key).collect();
        let address = generator
            .list_entry_addresses(&entry)
            .into_iter()
            .find(|address| keys.contains(&address.to_key()));
        Ok(address.map(|address| (entry.path, address.language)))
    }

    /// The path of the URL at which `entry` is built in `language`, if it is.
    pub(crate) fn find_built_url(
        &self,
        conn: &mut Conn,
        entry: &Entry,
        language: Option<&str>,
    ) -> Result<Option<String>> {
        let generator = &self.blueprints.generator;
        let is_built = Resolver::new(&self.layer, generator).is_built(conn, entry, language)?;
        Ok(generator.get_document(entry, language).url.filter(|_| is_built))
    }

    /// The two states of `change`.
    pub(crate) fn compare_change(&self, conn: &mut Conn, change: &Change) -> Result<Comparison> {
        let before = load_entry_at(conn, change.previous.as_ref())?;
        let after = load_entry_at(conn, Some(&change.revision).filter(|_| !change.removed))?;
        Ok(Comparison {
            before: before.map(|entry| self.filter_entry(entry)),
            after: after.map(|entry| self.filter_entry(entry)),
        })
    }

    /// The page or file at `path`, or the last that was there, as it was at `revision`.
    pub(crate) fn require_revision(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
        revision: &RevisionId,
    ) -> Result<Item> {
        self.require_history_access("revision")?;
        let id = self.require_readable_item_id(conn, kind, path)?;
        let item = self.layer.find_at_revision(conn, &id, revision)?;
        let missing = || Error::not_found(format!("{path} has no such revision. get_history lists them."));
        Ok(self.filter_item(item.ok_or_else(missing)?))
    }

    /// Up to `limit` revisions from before the publication `before`, newest first, and the `before`
    /// that gives the next ones.
    pub(crate) fn list_history(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
        before: Option<i64>,
        limit: usize,
    ) -> Result<(Vec<HistoryEntry>, Option<i64>)> {
        self.require_history_access("path")?;
        let id = self.require_readable_item_id(conn, kind, path)?;
        let (revisions, next_cursor) = list_item_history(conn, &id, before, limit)?;
        let mut entries = Vec::new();
        for (change, mut publication) in revisions {
            publication.apply_credit(conn, &change.revision)?;
            entries.push(HistoryEntry {
                comparison: self.compare_change(conn, &change)?,
                change,
                publication,
            });
        }
        Ok((entries, next_cursor))
    }

    /// The item at `path`, or else the one that was last published there, if the caller may read its last state.
    fn require_readable_item_id(&self, conn: &mut Conn, kind: Kind, path: &PagePath) -> Result<ItemId> {
        let id = self.layer.require_current_or_past_item_id(conn, kind, path)?;
        if self.check_item_access(conn, &id)? == ItemAccess::None {
            return Err(build_no_history_error(kind, path));
        }
        Ok(id)
    }

    /// Whether the caller may read the last published state of `item`, and whether they may update it.
    pub(crate) fn check_item_access(&self, conn: &mut Conn, item: &ItemId) -> Result<ItemAccess> {
        let last = if self.blueprints.has_action_limits() {
            list_item_history(conn, item, None, 1)?.0.pop()
        } else {
            None
        };
        let Some((change, _)) = last else { return Ok(ItemAccess::Update) };
        let entry = Item::load(conn, &change.revision)?.entry;
        let allows = |action| self.blueprints.allows_action(entry.kind, &entry.template, action);
        Ok(match self.blueprints.can_read_entry(conn, &entry)? {
            false => ItemAccess::None,
            true if allows("update") => ItemAccess::Update,
            true => ItemAccess::Read,
        })
    }

    /// Past revisions include drafts and what was deleted.
    fn require_history_access(&self, argument: &str) -> Result<()> {
        if self.caller.is_anonymous() {
            return Err(Error::field(argument, "is only for those who sign in"));
        }
        Ok(())
    }
}
