//! Keeps old URLs working by the generator's own means, and its navigation free of deleted pages.

use mandate::Result;
use serde_json::Value;

use super::relink::{ChangeBatch, PlannedChange};
use crate::content::{
    Address, AddressKind, Entry, ItemId, Kind, Layer, PagePath, Planner, RedirectField, is_same_field_name,
    links::resolve::subtract_addresses, model::fields::get_nested_guards, store::fact::Fact,
};

/// A URL that has to lead to the item `target`.
struct OldUrl {
    address: Address,
    target: ItemId,
}

/// The value of the redirect `field` in one language of `holder`. It is added if it is missing.
fn get_redirects_mut<'a>(
    holder: &'a mut Entry,
    language: Option<&str>,
    field: RedirectField,
) -> &'a mut Value {
    let fields = holder.own_fields_mut(language);
    let name =
        fields.keys().find(|name| is_same_field_name(name, field.name)).map_or(field.name, String::as_str);
    let value = fields.entry(name.to_owned()).or_insert(Value::Null);
    *value = match (field.kind, value.take()) {
        (Kind::Site, map @ Value::Object(_)) | (Kind::Page, map @ Value::Array(_)) => map,
        (Kind::Site, _) => Value::Object(Default::default()),
        (_, Value::String(text)) => vec![text].into(),
        _ => Value::Array(Vec::new()),
    };
    value
}

impl Planner<'_> {
    fn load_site_into_batch<'b>(&mut self, batch: &'b mut ChangeBatch) -> Result<Option<&'b mut Entry>> {
        match self.layer.find_summary(self.conn, Kind::Site, &PagePath::root())? {
            Some(site) => self.load_into_batch(batch, &site),
            None => Ok(None),
        }
    }

    pub(super) fn remove_from_navigation(&mut self, batch: &mut ChangeBatch) -> Result<()> {
        let generator = &self.blueprints.generator;
        let deleted = batch.changes.values().filter(|change| change.after.is_none());
        let list_names = |change: &PlannedChange| {
            let documents = change.before.iter().flat_map(|entry| generator.list_documents(entry));
            documents.map(|document| (document.name, change.successor.is_some())).collect::<Vec<_>>()
        };
        let names: Vec<_> = deleted.flat_map(list_names).collect();
        if !names.is_empty()
            && let Some(site) = self.load_site_into_batch(batch)?
        {
            for (name, has_successor) in names {
                generator.remove_from_navigation(&mut site.fields, &name, has_successor);
            }
        }
        Ok(())
    }

    /// Removes each redirect from a URL that a page in `batch` takes, since it would replace that page.
    pub(super) fn free_redirected_urls(&mut self, batch: &mut ChangeBatch) -> Result<()> {
        let generator = &self.blueprints.generator;
        let Some(field) = generator.get_redirect_field() else { return Ok(()) };
        let list_own_urls = |entry: &Option<Entry>| {
            let addresses = entry.iter().flat_map(|entry| generator.list_entry_addresses(entry));
            addresses.filter(Address::is_own_url).collect::<Vec<_>>()
        };
        let changes = batch.changes.values();
        let taken: Vec<_> = changes
            .flat_map(|change| {
                subtract_addresses(&list_own_urls(&change.after), &list_own_urls(&change.before))
            })
            .collect();
        for address in taken {
            let key = address.to_key();
            for summary in self.layer.query_summaries(self.conn, Fact::KnownAs(&key).build_condition())? {
                let Some(holder) = self.load_into_batch(batch, &summary)? else { continue };
                let mut obsolete = Vec::new();
                for document in generator.list_documents(holder) {
                    let redirects = generator.list_redirects(&document).into_iter();
                    let texts = redirects
                        .filter(|(_, redirect)| redirect.to_key() == key)
                        .map(|(text, _)| text.to_owned());
                    obsolete.extend(texts.map(|text| (document.language.map(str::to_owned), text)));
                }
                for (language, text) in obsolete {
                    holder.change_without_outdating(|holder| {
                        remove_redirect(holder, language.as_deref(), field, &text)
                    });
                }
            }
        }
        Ok(())
    }

    /// Adds a redirect from each published URL that `batch` takes from its page.
    pub(in crate::content) fn keep_old_urls(&mut self, batch: &mut ChangeBatch) -> Result<()> {
        let generator = &self.blueprints.generator;
        let Some(field) = generator.get_redirect_field() else { return Ok(()) };
        for OldUrl { address, target } in self.list_old_urls(batch)? {
            let summary = self.layer.find_summary_by_id(self.conn, &target)?;
            let page = match summary {
                Some(summary) => self.load_into_batch(batch, &summary)?,
                None => batch.changes.get_mut(&target).and_then(|change| change.after.as_mut()),
            };
            let Some(page) = page else { continue };
            let document = generator.get_document(page, address.language.as_deref());
            let language = document.language.map(str::to_owned);
            let Some(text) = generator.format_redirect(&address.text, &document) else { continue };
            let name = document.name;
            let holder =
                if field.kind == Kind::Site { self.load_site_into_batch(batch)? } else { Some(page) };
            let is_editable = |holder: &&mut Entry| {
                get_nested_guards(self.blueprints.get_guards(self.by, holder), field.name).is_ok()
            };
            let Some(holder) = holder.filter(is_editable) else { continue };
            holder.change_without_outdating(|holder| {
                match get_redirects_mut(holder, language.as_deref(), field) {
                    Value::Object(map) => drop(map.insert(text, name.into())),
                    Value::Array(list) => list.push(text.into()),
                    _ => {}
                }
            });
        }
        Ok(())
    }

    fn list_old_urls(&mut self, batch: &ChangeBatch) -> Result<Vec<OldUrl>> {
        let generator = &self.blueprints.generator;
        let list_addresses = |entry: &Option<Entry>| {
            entry.as_ref().map(|entry| generator.list_entry_addresses(entry)).unwrap_or_default()
        };
        let mut lost = Vec::new();
        for (id, change) in &batch.changes {
            let target = change.successor.as_ref().or(change.after.as_ref().map(|_| id));
            let Some(target) = target.filter(|_| change.before != change.after) else { continue };
            // A redirect that the caller removes stays removed.
            let vacated = subtract_addresses(&list_addresses(&change.before), &list_addresses(&change.after));
            if !vacated.iter().any(Address::is_own_url) {
                continue;
            }
            let published = Layer::Published.get_by_id(self.conn, id)?.map(|item| item.entry);
            let Some(published) = published.filter(|entry| entry.kind == Kind::Page) else { continue };
            for address in generator.list_entry_addresses(&published) {
                let language = address.language.as_deref();
                let keeps_language =
                    change.after.as_ref().is_none_or(|after| after.own_fields(language).is_some());
                if address.kind == AddressKind::Url
                    && keeps_language
                    && generator.is_built(&published, language)
                {
                    lost.push(OldUrl { address, target: target.clone() });
                }
            }
        }
        if lost.is_empty() {
            return Ok(lost);
        }
        let resolver = batch.build_new_resolver(&self.layer, generator);
        let mut old_urls = Vec::new();
        for old_url in lost {
            if resolver.list_holders(self.conn, &old_url.address)?.is_empty() {
                old_urls.push(old_url);
            }
        }
        Ok(old_urls)
    }
}

/// Removes `text` from the redirects of `holder`. A page's field goes with its last one.
fn remove_redirect(holder: &mut Entry, language: Option<&str>, field: RedirectField, text: &str) {
    match get_redirects_mut(holder, language, field) {
        Value::Object(map) => drop(map.shift_remove(text)),
        Value::Array(list) => list.retain(|item| item != text),
        _ => {}
    }
    let is_emptied = |name: &str, value: &Value| {
        is_same_field_name(name, field.name) && value.as_array().is_some_and(Vec::is_empty)
    };
    holder.own_fields_mut(language).retain(|name, value| !is_emptied(name, value));
}
