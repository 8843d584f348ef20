//! Finds the links in a document's fields, and replaces their targets.

use std::{collections::HashSet, ops::Range, rc::Rc};

use mandate::{Error, ErrorKind, Result};
use serde_json::Value;

use crate::content::{
    BodyScan, ConfiguredGenerator, Document, Entry, FieldKey, FieldRule, Fields, Kind, Link, LinkSpan,
    LinkStyle, is_same_field_name,
    model::{
        blueprints::is_made_of_rows, entry::MAX_ENTRY_BYTES, fields::get_nested_guards,
        references::find_list_items,
    },
    text::{diff::slice_range, link_targets::find_targets_in_any_dialect},
};

/// No path is longer, even with every byte percent-encoded.
const MAX_TARGET_BYTES: usize = 4000;

/// A link, which may leave the site, and where it is written.
pub(in crate::content) struct FoundLink<'a> {
    pub(in crate::content) link: Link<'a>,
    /// The string that it is in.
    pub(in crate::content) text: &'a str,
    /// The JSON pointer of `text` within the fields.
    pointer: Rc<str>,
    pub(in crate::content) range: Range<usize>,
}

/// A new target for one link.
pub(in crate::content) struct LinkEdit {
    language: Option<String>,
    pointer: Rc<str>,
    range: Range<usize>,
    target: Rc<str>,
}

impl FoundLink<'_> {
    pub(in crate::content) fn build_edit(&self, document: &Document, target: Rc<str>) -> LinkEdit {
        let language = document.language.map(str::to_owned);
        LinkEdit { language, pointer: Rc::clone(&self.pointer), range: self.range.clone(), target }
    }
}

struct LinkFinder<'a, 'b> {
    generator: &'b ConfiguredGenerator,
    document: &'b Document<'a>,
    pointer: String,
    links: Vec<FoundLink<'a>>,
}

impl<'a> LinkFinder<'a, '_> {
    fn add_links(&mut self, text: &'a str, spans: &[LinkSpan]) {
        if spans.is_empty() {
            return;
        }
        let pointer = Rc::from(self.pointer.as_str());
        for LinkSpan { range, style } in spans.iter().filter(|span| span.range.len() <= MAX_TARGET_BYTES) {
            let link = Link { target: slice_range(text, range), style: *style };
            self.links.push(FoundLink { link, text, pointer: Rc::clone(&pointer), range: range.clone() });
        }
    }

    fn visit_child(&mut self, segment: &str, visit: impl FnOnce(&mut Self)) {
        let parent_length = self.pointer.len();
        self.pointer.push('/');
        self.pointer += &segment.replace('~', "~0").replace('/', "~1");
        visit(self);
        self.pointer.truncate(parent_length);
    }

    /// `field` is the top-level key above `fields`.
    fn visit_fields(
        &mut self,
        fields: &'a Fields,
        field: Option<&str>,
        guards: &[FieldRule],
        body: &BodyScan,
    ) {
        for (name, value) in fields {
            let Ok(guards) = get_nested_guards(guards, name) else { continue };
            if guards.iter().any(FieldRule::has_protected_field) && !is_made_of_rows(value) {
                continue;
            }
            let key = FieldKey { name, field: field.unwrap_or(name), is_top_level: field.is_none() };
            self.visit_child(name, |finder| match value {
                Value::String(text) if key.is_top_level && name == "body" => {
                    finder.add_links(text, &body.links)
                }
                _ => finder.visit_value(key, value, guards, body),
            });
        }
    }

    fn visit_value(&mut self, key: FieldKey, value: &'a Value, guards: &[FieldRule], body: &BodyScan) {
        let holds_references =
            || self.generator.reference_fields.iter().any(|name| is_same_field_name(name, key.name));
        let to_id_span = |range| LinkSpan { range, style: LinkStyle::Id };
        match value {
            Value::String(text) if text.starts_with("- ") && holds_references() => {
                self.add_links(text, &Vec::from_iter(find_list_items(text).into_iter().map(to_id_span)));
            }
            Value::Array(items) if items.iter().all(Value::is_string) && holds_references() => {
                for (index, text) in items.iter().filter_map(Value::as_str).enumerate() {
                    self.visit_child(&index.to_string(), |finder| {
                        finder.add_links(text, &[to_id_span(0..text.len())])
                    });
                }
            }
            Value::String(text) => match self.generator.classify_field(self.document, key, text) {
                Some(style) => self.add_links(text, &[LinkSpan { range: 0..text.len(), style }]),
                None => self.add_links(text, &find_targets_in_any_dialect(text)),
            },
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.visit_child(&index.to_string(), |finder| {
                        finder.visit_value(key, item, guards, body)
                    });
                }
            }
            Value::Object(object) if object.get("type").is_none_or(|kind| kind != "code") => {
                self.visit_fields(object, Some(key.field), guards, body);
            }
            _ => {}
        }
    }
}

impl ConfiguredGenerator {
    /// The scan of its body. Only a page's is read by the generator.
    pub(in crate::content) fn scan_document(&self, document: &Document) -> BodyScan {
        match document.kind {
            Kind::Page => self.scan_body(document),
            _ => BodyScan { links: find_targets_in_any_dialect(document.get_body()), ..BodyScan::default() },
        }
    }

    /// The links of `document` that `guards` do not protect, apart from those in code samples.
    pub(in crate::content) fn list_links<'a>(
        &self,
        document: &Document<'a>,
        body: &BodyScan,
        guards: &[FieldRule],
    ) -> Vec<FoundLink<'a>> {
        let mut finder = LinkFinder { generator: self, document, pointer: String::new(), links: Vec::new() };
        finder.visit_fields(document.fields, None, guards, body);
        finder.links
    }

    /// Each different link of `document` once.
    pub(in crate::content) fn list_distinct_links<'a>(
        &self,
        document: &Document<'a>,
        body: &BodyScan,
    ) -> Vec<Link<'a>> {
        let mut seen_links = HashSet::new();
        let links = self.list_links(document, body, &[]).into_iter().map(|found| found.link);
        links.filter(|link| seen_links.insert(*link)).collect()
    }

    /// The links of `entry` in any language.
    pub(in crate::content) fn collect_links<'a>(&'a self, entry: Option<&'a Entry>) -> HashSet<Link<'a>> {
        let documents = entry.into_iter().flat_map(|entry| self.list_documents(entry));
        documents
            .flat_map(|document| self.list_distinct_links(&document, &self.scan_document(&document)))
            .collect()
    }

    /// The edits that give each link of `entry` the target that `retarget` returns, if any.
    pub(in crate::content) fn plan_link_edits(
        &self,
        entry: &Entry,
        guards: &[FieldRule],
        mut retarget: impl FnMut(Link, &Document) -> Result<Option<String>>,
    ) -> Result<Vec<LinkEdit>> {
        let mut edits = Vec::new();
        for document in self.list_documents(entry) {
            // A page can repeat one link without limit.
            let mut new_targets = std::collections::HashMap::<Link, Option<Rc<str>>>::new();
            for found in self.list_links(&document, &self.scan_document(&document), guards) {
                if let std::collections::hash_map::Entry::Vacant(slot) = new_targets.entry(found.link) {
                    let target =
                        retarget(found.link, &document)?.filter(|target| target != found.link.target);
                    slot.insert(target.map(Rc::from));
                }
                if let Some(Some(target)) = new_targets.get(&found.link) {
                    edits.push(found.build_edit(&document, Rc::clone(target)));
                }
            }
        }
        Ok(edits)
    }
}

/// Applies `edits`, which were planned for `entry` as it is.
pub(in crate::content) fn apply_link_edits(entry: &mut Entry, edits: &[LinkEdit]) -> Result<()> {
    if edits.iter().map(|edit| edit.target.len()).sum::<usize>() > MAX_ENTRY_BYTES {
        return Err(Error::new(ErrorKind::TooLarge, "A page would be too large with its links rewritten."));
    }
    if edits.is_empty() {
        return Ok(());
    }
    entry.change_without_outdating(|entry| {
        for text_edits in edits.chunk_by(|a, b| Rc::ptr_eq(&a.pointer, &b.pointer)) {
            let Some(LinkEdit { language, pointer, .. }) = text_edits.first() else { continue };
            let fields = entry.own_fields_mut(language.as_deref());
            let mut root = Value::Object(std::mem::take(fields));
            if let Some(Value::String(text)) = root.pointer_mut(pointer) {
                *text = splice_targets(text, text_edits);
            }
            *fields = root.as_object_mut().map(std::mem::take).unwrap_or_default();
        }
    });
    Ok(())
}

fn splice_targets(text: &str, edits: &[LinkEdit]) -> String {
    let mut spliced = String::new();
    let mut copied_until = 0;
    for LinkEdit { range, target, .. } in edits {
        spliced.extend([slice_range(text, &(copied_until..range.start)), target]);
        copied_until = range.end;
    }
    spliced + slice_range(text, &(copied_until..text.len()))
}
