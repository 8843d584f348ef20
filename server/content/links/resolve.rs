//! Follows links and addresses in one state of the site.

use std::collections::HashMap;

use diesel::prelude::*;
use mandate::{Conn, Result};

use super::project::{ProjectAddress, ProjectRelation};
use crate::content::{
    Address, AddressKind, ConfiguredGenerator, Document, Entry, ItemId, ItemSummary, Kind, Layer, Link,
    PagePath, Status,
    store::{fact::Fact, sql::Sql, tables::redirects},
};

/// A layer, with planned entries laid over it.
pub(in crate::content) struct Resolver<'a> {
    pub(in crate::content) layer: &'a Layer,
    pub(in crate::content) generator: &'a ConfiguredGenerator,
    /// `None` for a deletion.
    planned: HashMap<&'a ItemId, Option<&'a Entry>>,
    planned_by_key: HashMap<String, Vec<&'a ItemId>>,
}

/// An item that has an address.
#[derive(Clone)]
pub(in crate::content) struct AddressHolder {
    pub(in crate::content) id: ItemId,
    pub(in crate::content) kind: Kind,
    pub(in crate::content) path: PagePath,
    pub(in crate::content) is_draft: bool,
}

impl From<ItemSummary> for AddressHolder {
    fn from(ItemSummary { id, kind, path, status, .. }: ItemSummary) -> Self {
        Self { id, kind, path, is_draft: status == Status::Draft }
    }
}

/// What a link leads to.
pub(in crate::content) struct Target {
    /// `None` for what the project provides outside its content.
    pub(in crate::content) item: Option<AddressHolder>,
    pub(in crate::content) address: Address,
    /// The position of `address` among the link's candidates.
    pub(in crate::content) candidate_index: usize,
    /// Whether the item has left that address.
    pub(in crate::content) has_moved: bool,
}

impl Target {
    pub(in crate::content) fn get_id(&self) -> Option<&ItemId> {
        self.item.as_ref().map(|item| &item.id)
    }

    pub(in crate::content) fn is_file_url(&self) -> bool {
        self.address.kind == AddressKind::Url
            && self.item.as_ref().is_some_and(|item| item.kind == Kind::File)
    }
}

/// The items in `layer` that have the address `key`. A pending one comes first.
fn list_stored_holders(conn: &mut Conn, layer: &Layer, key: &str) -> Result<Vec<ItemSummary>> {
    let mut holders = layer.query_summaries(conn, Fact::KnownAs(key).build_condition())?;
    holders.sort_by_key(|holder| (holder.kind, !holder.is_pending(), holder.path.clone()));
    Ok(holders)
}

impl<'a> Resolver<'a> {
    pub(in crate::content) fn new(layer: &'a Layer, generator: &'a ConfiguredGenerator) -> Self {
        Self { layer, generator, planned: HashMap::new(), planned_by_key: HashMap::new() }
    }

    /// Lays `entry` over the item `id`.
    pub(in crate::content) fn plan(&mut self, id: &'a ItemId, entry: Option<&'a Entry>) {
        self.planned.insert(id, entry);
        for address in entry.iter().flat_map(|entry| self.generator.list_entry_addresses(entry)) {
            let holders = self.planned_by_key.entry(address.to_key()).or_default();
            if holders.last() != Some(&id) {
                holders.push(id);
            }
        }
    }

    pub(in crate::content) fn list_holders(
        &self,
        conn: &mut Conn,
        address: &Address,
    ) -> Result<Vec<AddressHolder>> {
        mandate::check_cancellation()?;
        let key = address.to_key();
        let planned = self.planned_by_key.get(&key).into_iter().flatten().filter_map(|id| {
            let Entry { kind, path, status, .. } = (*self.planned.get(id)?)?;
            Some(AddressHolder {
                id: (*id).clone(),
                kind: *kind,
                path: path.clone(),
                is_draft: *status == Status::Draft,
            })
        });
        let stored = list_stored_holders(conn, self.layer, &key)?.into_iter();
        let stored =
            stored.filter(|summary| !self.planned.contains_key(&summary.id)).map(AddressHolder::from);
        let mut holders: Vec<_> = planned.chain(stored).collect();
        if self.generator.conventions.tracks_sources && holders.iter().any(|holder| !holder.is_draft) {
            holders.retain(|holder| !holder.is_draft);
        }
        holders.sort_by_key(|holder| holder.kind);
        Ok(holders)
    }

    /// Whether the project or the generator itself has something at `address`.
    pub(in crate::content) fn is_provided(&self, conn: &mut Conn, address: &Address) -> Result<bool> {
        if !self.generator.conventions.tracks_sources {
            return Ok(false);
        }
        if let Some(directory) = self.generator.find_implicit_section(address)
            && self.has_pages_below(conn, &directory)?
        {
            return Ok(true);
        }
        Ok(ProjectAddress::find_file(conn, address, ProjectRelation::Provides)?.is_some())
    }

    fn has_pages_below(&self, conn: &mut Conn, directory: &PagePath) -> Result<bool> {
        if self.planned.is_empty() {
            return self.layer.has_descendant_pages(conn, directory);
        }
        let prefix = directory.prefix();
        if self
            .planned
            .values()
            .flatten()
            .any(|entry| entry.kind == Kind::Page && entry.path.as_str().starts_with(&prefix))
        {
            return Ok(true);
        }
        let stored = self.layer.list_descendants(conn, directory)?;
        Ok(stored.iter().any(|summary| summary.kind == Kind::Page && !self.planned.contains_key(&summary.id)))
    }

    /// What the generator finds for `link`.
    pub(in crate::content) fn resolve(
        &self,
        conn: &mut Conn,
        link: Link,
        from: &Document,
    ) -> Result<Option<Target>> {
        for (candidate_index, address) in self.generator.list_candidates(link, from).into_iter().enumerate() {
            let Some(address) = address else { continue };
            let holders = self.list_holders(conn, &address)?;
            if address.kind == AddressKind::Name && holders.len() > 1 {
                return Ok(None);
            }
            let item = holders.into_iter().next();
            if item.is_some() || self.is_provided(conn, &address)? {
                return Ok(Some(Target { item, address, candidate_index, has_moved: false }));
            }
        }
        Ok(None)
    }

    /// Like [`Self::resolve`], or else the item that `link` led to before that moved.
    pub(in crate::content) fn resolve_or_follow_move(
        &self,
        conn: &mut Conn,
        link: Link,
        from: &Document,
    ) -> Result<Option<Target>> {
        if let Some(target) = self.resolve(conn, link, from)? {
            return Ok(Some(target));
        }
        for (candidate_index, address) in self.generator.list_candidates(link, from).into_iter().enumerate() {
            let Some(address) = address else { continue };
            if let Some(summary) = self.find_former_holder(conn, &address)? {
                return Ok(Some(Target {
                    item: Some(summary.into()),
                    address,
                    candidate_index,
                    has_moved: true,
                }));
            }
        }
        Ok(None)
    }

    /// The item that the layer's set takes away from `address`, or else the one that a publication did.
    fn find_former_holder(&self, conn: &mut Conn, address: &Address) -> Result<Option<ItemSummary>> {
        let key = address.to_key().replace('\0', " ");
        let mut ids = Vec::new();
        if self.layer.has_change_set() {
            ids.extend(
                list_stored_holders(conn, &Layer::Published, &key)?.into_iter().map(|holder| holder.id),
            );
        }
        if ids.is_empty() {
            let moved = redirects::table.filter(redirects::folded.eq(&key)).order(redirects::kind.desc());
            ids = moved.select(redirects::item).load(conn)?;
        }
        ids.first().map_or(Ok(None), |id| self.layer.find_summary_by_id(conn, id))
    }

    /// The page or file that the built site serves at the path `url`.
    pub(in crate::content) fn find_by_url(&self, conn: &mut Conn, url: &str) -> Result<Option<ItemSummary>> {
        for address in Address::list_for_request(url) {
            if let Some(holder) =
                self.list_holders(conn, &address)?.into_iter().find(|holder| holder.kind != Kind::Site)
            {
                return self.layer.find_summary_by_id(conn, &holder.id);
            }
        }
        Ok(None)
    }

    /// Calls `read` with the entry of the item `id`, if there is one.
    pub(in crate::content) fn read_entry<T>(
        &self,
        conn: &mut Conn,
        id: &ItemId,
        read: impl FnOnce(&Entry) -> T,
    ) -> Result<Option<T>> {
        match self.planned.get(id) {
            Some(planned) => Ok(planned.map(read)),
            None => Ok(self.layer.get_by_id(conn, id)?.map(|item| read(&item.entry))),
        }
    }

    pub(in crate::content) fn list_item_addresses(
        &self,
        conn: &mut Conn,
        id: &ItemId,
    ) -> Result<Vec<Address>> {
        Ok(self.read_entry(conn, id, |entry| self.generator.list_entry_addresses(entry))?.unwrap_or_default())
    }

    /// Whether the generator builds `entry` in `language`.
    pub(in crate::content) fn is_built(
        &self,
        conn: &mut Conn,
        entry: &Entry,
        language: Option<&str>,
    ) -> Result<bool> {
        Ok(self.generator.is_built(entry, language) && !self.is_below_draft(conn, &entry.path)?)
    }

    /// Whether the generator leaves out `path` because of a draft above it.
    pub(in crate::content) fn is_below_draft(&self, conn: &mut Conn, path: &PagePath) -> Result<bool> {
        for ancestor in path.ancestors().filter(|_| self.generator.conventions.hides_below_drafts) {
            let is_draft_section = |entry: &Entry| {
                entry.path == ancestor
                    && entry.status == Status::Draft
                    && self.generator.get_document(entry, None).is_section()
            };
            if let Some(summary) = self.layer.find_summary(conn, Kind::Page, &ancestor)?
                && (summary.status == Status::Draft || self.planned.contains_key(&summary.id))
                && self.read_entry(conn, &summary.id, is_draft_section)? == Some(true)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A link in `from`, in the style of `link`, to the item `id`. `old_address` is the one of that item, or of its
    /// predecessor, that `link` named, and `written` is how `link` spelled it.
    pub(in crate::content) fn format_link_to_item(
        &self,
        conn: &mut Conn,
        link: Link,
        from: &Document,
        id: &ItemId,
        [old_address, written]: [&Address; 2],
    ) -> Result<Option<String>> {
        let get_anchor =
            |address: &Address| address.text.split_once('#').map(|(_, anchor)| anchor.to_owned());
        let mut addresses = self.list_item_addresses(conn, id)?;
        addresses.retain(|address| !address.is_redirect && get_anchor(address) == get_anchor(written));
        addresses
            .sort_by_key(|address| (address.language != old_address.language, address.kind != written.kind));
        // A link in lower case to a name with capitals is to the URL that the generator makes.
        let is_lowercased =
            written.text != old_address.text && written.text == old_address.text.to_lowercase();
        for mut address in addresses {
            if is_lowercased {
                address.text = address.text.to_lowercase();
            }
            let Some(target) = self.generator.format_link(link, from, &address) else { continue };
            let reached = self.resolve(conn, Link { target: &target, ..link }, from)?;
            if reached.is_some_and(|reached| reached.get_id() == Some(id)) {
                return Ok(Some(target));
            }
        }
        Ok(None)
    }
}

/// The condition that the summary `c` may link to the current revision of `target`.
pub(in crate::content) fn build_backlink_condition(target: &ItemSummary) -> Sql {
    Sql::new(
        "AND c.revision IN (SELECT revision FROM mandate_search_facts WHERE fact IN (
            SELECT 'links ' || substr(a.fact, 4) FROM mandate_search_facts a
            WHERE a.revision = ? AND a.fact > 'is ' AND a.fact < 'is!'))",
        &[target.revision.as_str()],
    )
}

/// The items in `layer` that may link to any of `addresses`, by path.
pub(in crate::content) fn list_linking_items<'a>(
    conn: &mut Conn,
    layer: &Layer,
    addresses: impl IntoIterator<Item = &'a Address>,
) -> Result<Vec<ItemSummary>> {
    let mut linking = std::collections::BTreeMap::new();
    for address in addresses {
        mandate::check_cancellation()?;
        for summary in layer.query_summaries(conn, Fact::LinksTo(&address.to_key()).build_condition())? {
            linking.insert((summary.path.clone(), summary.id.clone()), summary);
        }
    }
    Ok(linking.into_values().collect())
}

/// Those of `addresses` that are not among `others`.
pub(in crate::content) fn subtract_addresses(addresses: &[Address], others: &[Address]) -> Vec<Address> {
    let other_keys: std::collections::HashSet<_> = others.iter().map(Address::to_key).collect();
    addresses.iter().filter(|address| !other_keys.contains(&address.to_key())).cloned().collect()
}
