//! The content collections of Astro, and the docs of Starlight.

mod project;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::shared::{
    fields::{FieldType, FieldTypes, check_types},
    links::{self, BaseUrl},
    mdx,
    slugs::remove_punctuation,
};
use crate::content::{
    Address, AddressKind, BodyScan, Conventions, Document, FieldKey, Generator, GeneratorFactory, Hazard,
    Kind, Link, LinkStyle, PropertyKeys, Requirement, find_code_ranges, find_markdown_targets,
    scan_commonmark, split_suffix,
};

const NAME: &str = "astro";
const COMMON_TYPES: FieldTypes = &[("slug", FieldType::UrlPath), ("draft", FieldType::Flag)];
const FLAG_OR_TABLE: FieldType = FieldType::Either(&FieldType::Flag, &FieldType::Table);
const PAGINATION: FieldType = FieldType::Either(&FieldType::Text, &FLAG_OR_TABLE);
const STARLIGHT_TYPES: FieldTypes = &[
    ("title", FieldType::Text),
    ("description", FieldType::Text),
    ("template", FieldType::OneOf(&["doc", "splash"])),
    ("editUrl", FieldType::Either(&FieldType::Flag, &FieldType::WebUrl)),
    ("lastUpdated", FieldType::Either(&FieldType::Flag, &FieldType::Date)),
    ("tableOfContents", FLAG_OR_TABLE),
    ("prev", PAGINATION),
    ("next", PAGINATION),
    ("pagefind", FieldType::Flag),
    ("hero", FieldType::Table),
    ("hero.actions", FieldType::ListOf(&FieldType::TableWith(&["text", "link"]))),
    ("banner", FieldType::TableWith(&["content"])),
    ("sidebar", FieldType::Table),
    ("sidebar.order", FieldType::Number),
    ("sidebar.label", FieldType::Text),
    ("sidebar.hidden", FieldType::Flag),
    ("sidebar.badge", FieldType::Either(&FieldType::Text, &FieldType::TableWith(&["text"]))),
];
/// These add elements or attributes to a page, or import a component.
const CODE_KEYS: [&str; 2] = ["head", "layout"];

inventory::submit!(GeneratorFactory::of::<Astro>(NAME));

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Astro {
    site_url: BaseUrl,
    /// From the project's root, as the addresses of files are.
    content_directory: String,
    is_starlight: bool,
    /// Whether `a.md` is built as `a.html`.
    has_file_urls: bool,
    /// Without Starlight, by a collection's directory: the directory of its URLs.
    routes: BTreeMap<String, String>,
}

/// The id of `document` in its collection. `name` is its file's name there.
fn build_id(document: &Document, name: &str) -> String {
    let segments: Vec<_> = split_suffix(name).0.split('/').map(remove_punctuation).collect();
    let id = document.get_text("slug").map_or(segments.join("/"), |slug| slug.trim_matches('/').to_owned());
    id.strip_suffix("/index").map_or(id.clone(), str::to_owned)
}

/// Whether `value` has the key `attrs`, with which Starlight sets any attribute of a link.
fn has_attributes(value: &serde_json::Value) -> bool {
    let children = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|table| table.values()));
    value.get("attrs").is_some() || children.into_iter().any(has_attributes)
}

impl Astro {
    fn build_route_url(&self, route: &str) -> String {
        self.site_url.join(&match route {
            "index" | "" => String::new(),
            _ if self.has_file_urls || route == "404" => format!("{route}.html"),
            _ => format!("{route}/"),
        })
    }

    fn get_project_directory(&self, document: &Document) -> String {
        format!("{}{}", self.content_directory, document.get_directory())
    }

    /// The id of a Starlight page without the directory of its language.
    fn build_unlocalized_id(document: &Document) -> String {
        let id = build_id(document, &document.name) + "/";
        let id = document.languages.split_directory(&id).0.trim_end_matches('/');
        if id == "index" { "" } else { id }.to_owned()
    }
}

/// Whether the bundler resolves `link` from its page's file.
fn is_bundled(link: Link) -> bool {
    matches!(link.style, LinkStyle::Image | LinkStyle::Import | LinkStyle::Reference)
        && links::is_relative(link.target)
        && !link.target.starts_with(['~', '@', '#'])
}

impl Generator for Astro {
    fn get_host_and_base_path(&self) -> Option<(&str, &str)> {
        Some(self.site_url.get_host_and_base_path())
    }

    fn get_conventions(&self) -> Conventions {
        Conventions { has_mdx_pages: true, ..Conventions::for_markdown("Astro") }
    }

    fn get_property_keys(&self, _: &Document) -> PropertyKeys {
        let keys = PropertyKeys { draft: &[("draft", true)], ..PropertyKeys::NONE };
        let starlight_keys = PropertyKeys {
            unlisted: &["sidebar", "hidden"],
            order: &["sidebar", "order"],
            template: &["template"],
            ..keys
        };
        if self.is_starlight { starlight_keys } else { keys }
    }

    fn build_url(&self, document: &Document) -> Option<String> {
        let route = match document.kind {
            Kind::Page if self.is_starlight => build_id(document, &document.name),
            Kind::Page => {
                let (collection, name) = document.name.split_once('/')?;
                format!("{}{}", self.routes.get(collection)?, build_id(document, name))
            }
            _ => return None,
        };
        Some(self.build_route_url(&route))
    }

    fn list_addresses(&self, document: &Document) -> Vec<Address> {
        if document.kind == Kind::Site {
            return Vec::new();
        }
        let mut addresses = links::list_file_addresses(document, &self.content_directory);
        addresses.extend(document.url.as_deref().map(Address::for_url));
        if self.is_starlight && document.kind == Kind::Page && document.language.is_none() {
            let id = Self::build_unlocalized_id(document);
            // A language that has no translation of the page shows this one.
            for code in document.languages.list_others() {
                let route = format!("{}/{id}", document.languages.get_directory_name(code));
                let url = self.build_route_url(route.trim_end_matches('/'));
                addresses.push(Address { language: Some(code.clone()), ..Address::for_url(&url) });
            }
            addresses.push(Address::new(AddressKind::Name, id));
        }
        addresses
    }

    fn list_candidates(&self, link: Link, from: &Document) -> Vec<Option<Address>> {
        if is_bundled(link) {
            vec![links::find_relative_file(link, &self.get_project_directory(from))]
        } else {
            self.site_url.list_candidates(link, from)
        }
    }

    fn format_link(&self, link: Link, from: &Document, target: &Address) -> Option<String> {
        match target.kind {
            AddressKind::File => {
                Some(links::format_relative_file(link, &self.get_project_directory(from), &target.text, true))
            }
            _ => self.site_url.format_link(link, from, target),
        }
    }

    fn get_requirement(&self, link: Link, _: &Document) -> Requirement {
        if is_bundled(link) { Requirement::Exists } else { Requirement::None }
    }

    fn classify_field(&self, _: &Document, key: FieldKey, text: &str) -> Option<LinkStyle> {
        let style = links::classify_field(key, text)?;
        let is_image = text.starts_with('.') && crate::content::media_type(text).starts_with("image/");
        Some(if is_image { LinkStyle::Reference } else { style })
    }

    fn scan_body(&self, document: &Document) -> BodyScan {
        let text = document.get_body();
        let mut scan = match document.is_mdx() {
            true => mdx::scan_mdx(text, |_| false),
            false => BodyScan {
                links: find_markdown_targets(text),
                code: mdx::find_directive_end_in_code(text, &find_code_ranges(text)),
                ..BodyScan::default()
            },
        };
        mdx::convert_imports_to_tags(&mut scan, &self.get_project_directory(document));
        let code_fields = document
            .fields
            .iter()
            .filter(|(name, value)| CODE_KEYS.contains(&name.as_str()) || has_attributes(value));
        scan.code.extend(code_fields.map(|(name, value)| format!("{name}: {value}")));
        scan
    }

    fn find_script(&self, document: &Document, _: &BodyScan) -> Option<Vec<Hazard>> {
        Some(if document.is_mdx() { Vec::new() } else { scan_commonmark(document.get_body()) })
    }

    fn measure_complexity(&self, document: &Document) -> usize {
        if document.is_mdx() { mdx::measure_complexity(document.get_body()) } else { 0 }
    }

    fn check_fields(&self, document: &Document) -> Vec<(String, String)> {
        if document.kind != Kind::Page {
            return Vec::new();
        }
        let types = [COMMON_TYPES, if self.is_starlight { STARLIGHT_TYPES } else { &[] }].concat();
        let mut problems = check_types(document.fields, &types, false);
        if document.get_text("slug").is_some_and(|slug| slug.trim_matches('/') != slug) {
            problems.push(("slug".into(), "must not start or end with /".into()));
        }
        if self.is_starlight && document.url.is_some() && !document.fields.contains_key("title") {
            problems.push(("title".into(), "must be given, as text".into()));
        }
        problems
    }
}
