//! Compares the build of a change set with that of the published site.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    io,
    rc::Rc,
};

use percent_encoding::percent_decode_str;
use url::Url;

use super::{
    html::{PageLinks, find_links},
    noise,
    outputs::{Manifest, OutputStore},
    site_urls::{SiteUrls, is_page},
};
use crate::content::{Blob, BrokenLink, SiteDifference};

pub(super) struct SiteComparison<'a> {
    pub(super) store: &'a OutputStore,
    pub(super) urls: &'a SiteUrls,
    /// The newest build of the published site.
    pub(super) base: &'a Manifest,
    /// The one before it, of the same source.
    pub(super) older_base: Option<&'a Manifest>,
    pub(super) new: &'a Manifest,
    /// The pages that are built from what the set changes.
    pub(super) touched_names: &'a HashSet<&'a str>,
}

impl SiteComparison<'_> {
    /// The pages of both builds whose bytes differ, each with its old and its new blob.
    fn list_differing_pages(&self) -> impl Iterator<Item = (&str, &Blob, &Blob)> {
        let pairs =
            self.new.iter().filter_map(|(name, new)| Some((name.as_str(), self.base.get(name)?, new)));
        pairs.filter(|(name, old, new)| is_page(name) && old != new)
    }

    /// Whether it takes another build of the published site to tell what is noise.
    pub(super) fn needs_newer_base(&self) -> io::Result<bool> {
        for (_, old, new) in
            self.list_differing_pages().filter(|(name, ..)| !self.touched_names.contains(name))
        {
            if self.older_base.is_none()
                || noise::may_be_time(&self.store.read_file(old)?, &self.store.read_file(new)?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_real_change(&self, name: &str, old: &Blob, new: &Blob) -> io::Result<bool> {
        match self.older_base.and_then(|manifest| manifest.get(name)).filter(|older| *older != old) {
            None => Ok(true),
            Some(older) if older == new => Ok(false),
            Some(older) => Ok(noise::has_real_change(
                &self.store.read_file(older)?,
                &self.store.read_file(old)?,
                &self.store.read_file(new)?,
            )),
        }
    }

    pub(super) fn compute_difference(&self) -> io::Result<SiteDifference> {
        let mut changed = Vec::new();
        for (name, old, new) in self.list_differing_pages() {
            changed.extend(self.is_real_change(name, old, new)?.then_some(name));
        }
        let list_missing = |from: &'_ Manifest, other: &Manifest| -> Vec<String> {
            from.keys().filter(|name| is_page(name) && !other.contains_key(*name)).cloned().collect()
        };
        let added = list_missing(self.new, self.base);
        let removed = list_missing(self.base, self.new);
        let added: Vec<_> = added.iter().map(String::as_str).collect();
        let removed: Vec<_> = removed.iter().map(String::as_str).collect();
        let broken_links = self.find_broken_links(&changed, &added, &removed)?;
        let (touched, untouched): (Vec<&str>, Vec<&str>) =
            changed.iter().partition(|name| self.touched_names.contains(*name));
        let to_urls = |names: &[&str]| {
            Vec::from_iter(names.iter().map(|name| self.urls.get_url(name).path().to_owned())).into()
        };
        Ok(SiteDifference {
            changed: to_urls(&[touched.as_slice(), &added, &untouched].concat()),
            added: to_urls(&added),
            removed: to_urls(&removed),
            untouched: to_urls(&untouched),
            broken_links: Vec::from_iter(broken_links).into(),
        })
    }

    /// The links that are broken now, and were not before.
    fn find_broken_links(
        &self,
        changed: &[&str],
        added: &[&str],
        removed: &[&str],
    ) -> io::Result<BTreeSet<BrokenLink>> {
        let mut checker = LinkChecker { store: self.store, urls: self.urls, pages_by_hash: HashMap::new() };
        let mut has_lost_target = self.base.keys().any(|name| !self.new.contains_key(name));
        for name in changed {
            has_lost_target |= !checker
                .load_page(self.base, name)?
                .anchors
                .is_subset(&checker.load_page(self.new, name)?.anchors);
        }
        // A new page has the theme's links, and a moved one its own from before.
        let mut inherited_targets = HashSet::new();
        for name in removed.iter().chain(&["index.html"]).filter(|_| !added.is_empty()) {
            inherited_targets.extend(checker.list_targets(self.base, name)?);
        }
        let names = match has_lost_target {
            true => self.new.keys().map(String::as_str).filter(|name| is_page(name)).collect(),
            false => [changed, added].concat(),
        };
        let mut broken_links = BTreeSet::new();
        for name in names {
            let mut old_targets = None;
            for target in checker.list_targets(self.new, name)? {
                if checker.has_target(self.new, &target)? {
                    continue;
                }
                let old_targets = match &old_targets {
                    _ if !self.base.contains_key(name) => &inherited_targets,
                    Some(targets) => targets,
                    None => old_targets.insert(checker.list_targets(self.base, name)?),
                };
                if !old_targets.contains(&target) || checker.has_target(self.base, &target)? {
                    let target = target[url::Position::BeforePath..]
                        .chars()
                        .take(BrokenLink::MAX_TARGET_BYTES)
                        .collect();
                    broken_links
                        .insert(BrokenLink { page: self.urls.get_url(name).path().to_owned(), target });
                }
            }
        }
        Ok(broken_links)
    }
}

struct LinkChecker<'a> {
    store: &'a OutputStore,
    urls: &'a SiteUrls,
    pages_by_hash: HashMap<String, Rc<PageLinks>>,
}

impl LinkChecker<'_> {
    /// The most parsed pages that are kept.
    const MAX_CACHED_PAGES: usize = 2000;

    fn load_page(&mut self, manifest: &Manifest, name: &str) -> io::Result<Rc<PageLinks>> {
        let Some(blob) = manifest.get(name) else { return Ok(Rc::default()) };
        if let Some(page) = self.pages_by_hash.get(&blob.hash) {
            return Ok(Rc::clone(page));
        }
        if self.pages_by_hash.len() >= Self::MAX_CACHED_PAGES {
            self.pages_by_hash.clear();
        }
        let page = Rc::new(find_links(&self.store.read_file(blob)?));
        self.pages_by_hash.insert(blob.hash.clone(), Rc::clone(&page));
        Ok(page)
    }

    fn list_targets(&mut self, manifest: &Manifest, name: &str) -> io::Result<HashSet<Url>> {
        let page = self.load_page(manifest, name)?;
        let page_url = self.urls.get_page_base(name, &page);
        Ok(page
            .targets
            .iter()
            .chain(&page.redirect)
            .filter_map(|target| self.urls.resolve(&page_url, target))
            .collect())
    }

    /// What lies outside the base path is another site's.
    fn has_target(&mut self, manifest: &Manifest, url: &Url) -> io::Result<bool> {
        let Some(relative_path) = self.urls.strip_base_path(url.path()) else { return Ok(true) };
        let Some(name) = SiteUrls::find_file(manifest, relative_path) else { return Ok(false) };
        // A browser or a script handles these without an element.
        let is_anchor = |fragment: &&str| {
            !fragment.is_empty() && *fragment != "top" && !fragment.starts_with(['/', '!', ':'])
        };
        let Some(fragment) = url.fragment().filter(is_anchor).filter(|_| is_page(name)) else {
            return Ok(true);
        };
        let page = self.load_page(manifest, name)?;
        let has_anchor = |id: &str| page.anchors.contains(id);
        Ok(page.redirect.is_some()
            || has_anchor(fragment)
            || has_anchor(&percent_decode_str(fragment).decode_utf8_lossy()))
    }
}
