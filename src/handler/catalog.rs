//! The items of one server, by name, each with its listing already serialised.

use std::{collections::BTreeMap, fmt, ops::Bound, sync::Arc};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::RwLock;
use serde_json::Value;

use super::{Item, Prompt, Resource, Tool, item::ItemMetadata, mirror::MirroredArgument};
use crate::{
    access::{Caller, Permissions},
    error::{Error, Result},
    protocol::{
        Revision, RpcError,
        write::{Members, push_json, push_list},
    },
};

const PAGE_SIZE: usize = 200;
const FIRST_PAGE_CACHE_CAPACITY: usize = 64;
/// How long a client may cache a list that is the same for everyone.
const PUBLIC_LIST_TTL_MILLIS: u32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CatalogItemKind {
    Tool,
    Resource,
    Prompt,
}

impl fmt::Display for CatalogItemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
        })
    }
}

fn identify_item(item: &Item) -> (CatalogItemKind, &str, &ItemMetadata) {
    match item {
        Item::Tool(tool) => (CatalogItemKind::Tool, &tool.about.name, &tool.about),
        Item::Resource(resource) => (CatalogItemKind::Resource, &resource.uri, &resource.about),
        Item::Prompt(prompt) => (CatalogItemKind::Prompt, &prompt.about.name, &prompt.about),
    }
}

fn build_duplicate_error(
    kind: CatalogItemKind,
    key: &str,
    first: impl fmt::Display,
    second: impl fmt::Display,
) -> Error {
    Error::conflict(format!("The {kind} `{key}` is declared twice: at {first} and at {second}."))
}

pub(crate) struct CatalogEntry {
    item: Item,
    listing: String,
    mirrors: Vec<MirroredArgument>,
}

type EntryMap = BTreeMap<String, Arc<CatalogEntry>>;

/// A snapshot. A change makes a new one, which shares the entries.
#[derive(Clone, Default)]
pub(crate) struct Catalog {
    /// Whether tools declare their OAuth scopes.
    oauth: bool,
    tools: EntryMap,
    resources: EntryMap,
    templates: EntryMap,
    prompts: EntryMap,
    has_mirrors: bool,
    first_pages: FirstPageCache,
}

/// The first page of each list, serialised, cached for each recent kind of caller. A catalog is
/// cloned only to be modified, so the clone's cache starts empty.
#[derive(Default)]
struct FirstPageCache(RwLock<Vec<(PageCacheKey, Members)>>);

/// The list's key, the caller's permissions, whether they are anonymous, and whether their revision is modern.
type PageCacheKey = (&'static str, Permissions, bool, bool);

impl Clone for FirstPageCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Catalog {
    pub(crate) fn build(items: impl Iterator<Item = Item>, oauth: bool) -> Result<Self> {
        let mut catalog = Self { oauth, ..Self::default() };
        for item in items {
            catalog.add(item)?;
        }
        Ok(catalog)
    }

    pub(crate) fn add(&mut self, item: Item) -> Result<CatalogItemKind> {
        let (kind, key, metadata) = identify_item(&item);
        let (entries, listing, mirrors) = match &item {
            Item::Tool(tool) => (
                &mut self.tools,
                tool.build_listing(self.oauth),
                tool.validate_declaration()
                    .and_then(|()| MirroredArgument::collect_from_schema(tool.schema())),
            ),
            Item::Resource(resource) => {
                let entries = if resource.is_fixed() { &mut self.resources } else { &mut self.templates };
                (entries, resource.build_listing(), resource.validate_declaration().map(|()| Vec::new()))
            }
            Item::Prompt(prompt) => (&mut self.prompts, prompt.build_listing(), Ok(Vec::new())),
        };
        let mirrors = mirrors.map_err(|fault| {
            Error::invalid(format!("The {kind} `{key}` at {} is wrong: {fault}.", metadata.location))
        })?;
        if let Some(first) = entries.get(key) {
            return Err(build_duplicate_error(
                kind,
                key,
                identify_item(&first.item).2.location,
                metadata.location,
            ));
        }
        self.has_mirrors |= !mirrors.is_empty();
        entries.insert(
            key.to_owned(),
            Arc::new(CatalogEntry { listing: Value::from(listing).to_string(), mirrors, item }),
        );
        Ok(kind)
    }

    /// Removes the item `key`, and returns whether it existed.
    pub(crate) fn remove(&mut self, kind: CatalogItemKind, key: &str) -> bool {
        match kind {
            CatalogItemKind::Tool => self.tools.remove(key),
            CatalogItemKind::Resource => self.resources.remove(key).or_else(|| self.templates.remove(key)),
            CatalogItemKind::Prompt => self.prompts.remove(key),
        }
        .is_some()
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&Tool> {
        if let Item::Tool(tool) = &self.tools.get(name)?.item { Some(tool) } else { None }
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.keys().filter_map(|name| self.tool(name))
    }

    pub(crate) fn mirrors(&self, tool: &str) -> &[MirroredArgument] {
        self.has_mirrors.then(|| self.tools.get(tool)).flatten().map_or(&[], |entry| &entry.mirrors)
    }

    pub(crate) fn prompt(&self, name: &str) -> Option<&Prompt> {
        if let Item::Prompt(prompt) = &self.prompts.get(name)?.item { Some(prompt) } else { None }
    }

    /// The resource that was declared with exactly this URI or template.
    pub(crate) fn resource_declared_as(&self, uri: &str) -> Option<&Resource> {
        as_resource(self.resources.get(uri).or_else(|| self.templates.get(uri))?)
    }

    /// The resource that serves `uri`: a fixed one, or else the matching template with the longest
    /// text before its first variable.
    pub(crate) fn resource(&self, uri: &str) -> Option<&Resource> {
        self.resources.get(uri).and_then(as_resource).or_else(|| {
            let matching = self
                .templates
                .values()
                .filter_map(as_resource)
                .filter(|resource| resource.match_variables(uri).is_some());
            matching.max_by_key(|resource| (resource.uri.find('{'), resource.uri.len()))
        })
    }

    /// One page of the list that goes under `key` in a result, with what `caller` may use.
    pub(crate) fn list(
        &self,
        key: &'static str,
        caller: &Caller,
        cursor: Option<&str>,
        revision: Revision,
    ) -> Result<Members, RpcError> {
        if cursor.is_some() {
            return self.build_page(key, caller, cursor, revision);
        }
        let permissions = caller.permissions();
        let anonymous = caller.is_anonymous();
        let modern = revision.is_modern();
        let matches_caller = |cache_key: &PageCacheKey| {
            (cache_key.0, &cache_key.1, cache_key.2, cache_key.3) == (key, permissions, anonymous, modern)
        };
        if let Some((_, page)) =
            self.first_pages.0.read().iter().find(|(cache_key, _)| matches_caller(cache_key))
        {
            return Ok(page.clone());
        }
        let page = self.build_page(key, caller, None, revision)?;
        let mut cache = self.first_pages.0.write();
        cache.truncate(FIRST_PAGE_CACHE_CAPACITY - 1);
        cache.insert(0, ((key, permissions.clone(), anonymous, modern), page.clone()));
        Ok(page)
    }

    fn build_page(
        &self,
        key: &str,
        caller: &Caller,
        cursor: Option<&str>,
        revision: Revision,
    ) -> Result<Members, RpcError> {
        let entries = match key {
            "tools" => &self.tools,
            "resources" => &self.resources,
            "resourceTemplates" => &self.templates,
            _ => &self.prompts,
        };
        // A cursor is the last name of its page, so it stays valid when items are added or removed.
        let decode_cursor = |cursor| {
            let text = String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
            Some(text.strip_prefix(key)?.to_owned())
        };
        let start = match cursor.filter(|cursor| !cursor.is_empty()) {
            Some(cursor) => Bound::Excluded(
                decode_cursor(cursor).ok_or_else(|| RpcError::invalid_params("The cursor is not valid."))?,
            ),
            None => Bound::Unbounded,
        };
        let mut visible = entries
            .range((start, Bound::Unbounded))
            .filter(|(_, entry)| identify_item(&entry.item).2.allows(caller));
        let page: Vec<_> = visible.by_ref().take(PAGE_SIZE).collect();

        let mut out =
            Vec::with_capacity(128 + page.iter().map(|(_, entry)| entry.listing.len() + 1).sum::<usize>());
        push_json(&mut out, key);
        out.extend_from_slice(b":[");
        push_list(&mut out, page.iter().map(|(_, entry)| entry.listing.as_bytes()));
        out.push(b']');
        if let (Some((name, _)), Some(_)) = (page.last(), visible.next()) {
            out.extend_from_slice(br#","nextCursor":"#);
            push_json(&mut out, &URL_SAFE_NO_PAD.encode(format!("{key}{name}")));
        }
        if revision.is_modern() {
            let is_public = entries.values().all(|entry| identify_item(&entry.item).2.is_public());
            let (millis, scope) = if is_public { (PUBLIC_LIST_TTL_MILLIS, "public") } else { (0, "private") };
            out.extend_from_slice(format!(r#","ttlMs":{millis},"cacheScope":"{scope}""#).as_bytes());
        }
        Ok(Members::new(out))
    }
}

fn as_resource(entry: &Arc<CatalogEntry>) -> Option<&Resource> {
    if let Item::Resource(resource) = &entry.item { Some(resource) } else { None }
}
