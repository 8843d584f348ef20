//! Jekyll, with the plugins jekyll-redirect-from and jekyll-relative-links.

mod exclusion;
mod liquid;
mod project;
mod urls;

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shared::{
    config::has_extension,
    config::{compile_glob, get_strings, get_time_zone, list_path_prefixes},
    dates::parse_timestamp,
    fields::{FieldType, FieldTypes, SCALAR, URL_LIST, check_types, find_attribute_injections},
    links::{self, BaseUrl},
    loose_markdown::scan_loose_markdown,
    templates,
};
use crate::content::{
    Address, AddressKind, BodyScan, Conventions, Document, FieldKey, Fields, Generator, GeneratorFactory,
    Hazard, Kind, Link, LinkStyle, PagePath, PropertyKeys, PublishPeriod, RedirectField, Requirement,
    find_markdown_targets,
};

const NAME: &str = "jekyll";
const POSTS: &str = "posts";
const WORDS: FieldType = FieldType::Either(&SCALAR, &FieldType::ListOf(&SCALAR));
const FIELD_TYPES: FieldTypes = &[
    ("title", SCALAR),
    ("date", FieldType::LooseDate),
    ("published", FieldType::Flag),
    ("layout", FieldType::Text),
    ("permalink", FieldType::UrlPath),
    ("slug", FieldType::UrlPath),
    ("redirect_from", FieldType::Either(&FieldType::UrlPath, &URL_LIST)),
    ("redirect_to", FieldType::UrlPath),
    ("category", WORDS),
    ("categories", WORDS),
    ("tags", WORDS),
];
static POST_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(\d{2,4}-\d{1,2}-\d{1,2})-(.*)").expect("the pattern is valid"));

inventory::submit!(GeneratorFactory::of::<Jekyll>(NAME));

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Collection {
    permalink: Option<String>,
    builds_future: bool,
}

/// Front matter for the files below a path, in one collection or in any.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct DefaultValues {
    path: String,
    collection: Option<String>,
    values: Fields,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Jekyll {
    site_url: BaseUrl,
    /// The directory that the site is built from, and the one in that with the collections. Each is empty, or ends
    /// with `/`.
    source: String,
    collections_directory: String,
    /// A style's name, or a pattern.
    permalink: String,
    /// Those that have output, by label.
    collections: BTreeMap<String, Collection>,
    /// Of those that apply, the last counts.
    defaults: Vec<DefaultValues>,
    builds_future: bool,
    time_zone: Option<String>,
    has_redirect_plugin: bool,
    has_relative_links: bool,
    has_optional_front_matter: bool,
}

/// The date and the rest of a post's file name or path.
fn split_post_name(name: &str) -> Option<(&str, &str)> {
    let (_, [date, rest]) = POST_NAME.captures(name.rsplit('/').next()?)?.extract();
    Some((date, rest))
}

impl Jekyll {
    /// The name by which Jekyll knows the file `name`: from its source, or in a collection from their directory.
    fn get_relative_name<'a>(&self, name: &'a str) -> &'a str {
        let name = name.strip_prefix(&self.source).unwrap_or(name);
        name.strip_prefix(&self.collections_directory).unwrap_or(name)
    }

    /// The collection that the file `name` is in, if that is one with output.
    fn find_collection<'a>(&self, name: &'a str) -> Option<&'a str> {
        let name = name.strip_prefix(&self.source)?.strip_prefix(&self.collections_directory)?;
        let label = name.strip_prefix('_').and_then(|rest| rest.split_once('/')).map(|(label, _)| label);
        let is_post = name.split('/').any(|segment| segment == "_posts");
        if is_post { Some(POSTS) } else { label.filter(|label| self.collections.contains_key(*label)) }
    }

    /// The value that the file `name` inherits for `key`.
    fn get_default(&self, name: &str, key: &str) -> Option<&Value> {
        let collection = self.find_collection(name).unwrap_or("pages");
        let name = self.get_relative_name(name);
        let matches_path = |path: &str| match path.contains('*') {
            true => compile_glob(path, true).is_some_and(|glob| {
                list_path_prefixes(name).any(|step| glob.is_match(step.trim_end_matches('/')))
            }),
            false => name.starts_with(path),
        };
        let applies = |set: &&DefaultValues| {
            set.values.contains_key(key)
                && set.collection.as_deref().is_none_or(|label| label == collection)
                && matches_path(&set.path)
        };
        self.defaults.iter().rfind(applies)?.values.get(key)
    }

    fn get_period(&self, name: &str, fields: &Fields) -> PublishPeriod {
        let builds_future = |label: &str| {
            self.builds_future
                || self.collections.get(label).is_some_and(|collection| collection.builds_future)
        };
        let excludes_future = self.find_collection(name).is_some_and(|label| !builds_future(label));
        let zone = get_time_zone(self.time_zone.as_deref());
        let mut dates = get_strings(fields, "date")
            .chain(split_post_name(name).map(|(date, _)| date))
            .filter(|_| excludes_future);
        PublishPeriod { from: dates.find_map(|date| parse_timestamp(date, &zone)), until: None }
    }

    /// Whether `link` names a file from the page's own, and not a URL.
    fn is_relative_file(&self, link: Link) -> bool {
        let is_markdown = matches!(link.style, LinkStyle::Markdown | LinkStyle::Image);
        link.style == LinkStyle::Import
            || self.has_relative_links
                && is_markdown
                && (has_extension(link.split_path().0, &["md", "markdown"]) || link.style == LinkStyle::Image)
    }

    fn with_implied_base<'a>(&self, link: Link<'a>) -> Link<'a> {
        if link.style == LinkStyle::Field { self.site_url.with_implied_base(link) } else { link }
    }

    fn get_directory<'a>(&self, document: &'a Document) -> &'a str {
        self.get_relative_name(document.get_directory())
    }
}

impl Generator for Jekyll {
    fn get_host_and_base_path(&self) -> Option<(&str, &str)> {
        Some(self.site_url.get_host_and_base_path())
    }

    fn get_conventions(&self) -> Conventions {
        Conventions { has_jekyll_layout: true, ..Conventions::for_markdown("Jekyll") }
    }

    fn get_property_keys(&self, _: &Document) -> PropertyKeys {
        PropertyKeys {
            draft: &[("published", false)],
            template: &["layout"],
            has_default_template: true,
            ..PropertyKeys::NONE
        }
    }

    fn get_publish_period(&self, document: &Document) -> PublishPeriod {
        self.get_period(&document.name, document.fields)
    }

    fn build_url(&self, document: &Document) -> Option<String> {
        self.build_relative_url(document).map(|url| self.site_url.join(&url))
    }

    fn list_addresses(&self, document: &Document) -> Vec<Address> {
        if document.kind == Kind::Site {
            return Vec::new();
        }
        let name = self.get_relative_name(&document.name);
        let mut addresses = vec![Address::new(AddressKind::File, name)];
        if let Some(url) = &document.url {
            // A permalink without an ending is written as an HTML file.
            let is_bare = document.kind == Kind::Page
                && !url.ends_with('/')
                && !has_extension(url, &["html", "md", "markdown", "xml"]);
            addresses.push(Address::for_url(&if is_bare { format!("{url}.html") } else { url.clone() }));
        }
        if document.kind == Kind::Page && self.find_collection(&document.name) == Some(POSTS) {
            let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem).replacen("_posts/", "", 1);
            let bare = stem.rsplit('/').next().filter(|bare| *bare != stem).map(str::to_owned);
            addresses.extend(
                [Some(stem), bare].into_iter().flatten().map(|text| Address::new(AddressKind::Name, text)),
            );
        }
        addresses
    }

    fn list_candidates(&self, link: Link, from: &Document) -> Vec<Option<Address>> {
        let rooted = |kind| Some(Address::new(kind, link.target.trim_start_matches('/')));
        match link.style {
            LinkStyle::Reference => vec![rooted(AddressKind::File)],
            LinkStyle::Name => vec![rooted(AddressKind::Name)],
            _ => {
                let mut candidates = self.site_url.list_candidates(self.with_implied_base(link), from);
                if self.is_relative_file(link) && links::is_local(link.target) {
                    let from_root =
                        || Address::new(AddressKind::File, links::join_path("", &links::decode_path(link)));
                    candidates.insert(
                        0,
                        Some(
                            links::find_relative_file(link, self.get_directory(from))
                                .unwrap_or_else(from_root),
                        ),
                    );
                }
                candidates
            }
        }
    }

    fn format_link(&self, link: Link, from: &Document, target: &Address) -> Option<String> {
        let slash = if link.target.starts_with('/') { "/" } else { "" };
        match (link.style, target.kind) {
            (LinkStyle::Reference, AddressKind::File) | (LinkStyle::Name, AddressKind::Name) => {
                Some(format!("{slash}{}", target.text))
            }
            (LinkStyle::Reference | LinkStyle::Name, _) => None,
            (_, AddressKind::File) if !self.is_relative_file(link) => None,
            (_, AddressKind::File) if !slash.is_empty() => {
                Some(links::replace_path(link, &format!("/{}", target.text)))
            }
            // `include_relative` cannot leave its page's directory.
            (_, AddressKind::File) => {
                Some(links::format_relative_file(link, self.get_directory(from), &target.text, false))
                    .filter(|path| link.style != LinkStyle::Import || !path.starts_with(".."))
            }
            (LinkStyle::Import, _) => None,
            _ => self.site_url.format_link(self.with_implied_base(link), from, target),
        }
    }

    fn get_requirement(&self, link: Link, _: &Document) -> Requirement {
        match link.style {
            LinkStyle::Reference | LinkStyle::Name => Requirement::Built,
            LinkStyle::Import => Requirement::Exists,
            _ => Requirement::None,
        }
    }

    fn classify_field(&self, _: &Document, key: FieldKey, text: &str) -> Option<LinkStyle> {
        links::classify_field(key, text)
    }

    fn scan_body(&self, document: &Document) -> BodyScan {
        let text = document.get_body();
        let mut scan = match document.fields.get("render_with_liquid") {
            Some(Value::Bool(false)) => {
                BodyScan { links: find_markdown_targets(text), ..BodyScan::default() }
            }
            _ => liquid::scan_liquid(text),
        };
        scan.code.extend(find_attribute_injections(document.fields));
        scan
    }

    fn find_script(&self, document: &Document, scan: &BodyScan) -> Option<Vec<Hazard>> {
        // An excerpt is rendered by itself, and may end inside a code sample.
        let separators = [document.get_text("excerpt_separator").unwrap_or("\n\n"), "<!--more-->"];
        let scan_with_excerpts = |text: &str| {
            let excerpts =
                separators.iter().filter_map(|separator| Some(text.trim_start().split_once(separator)?.0));
            let cut = excerpts.filter(|excerpt| excerpt.contains(['`', '~']));
            cut.chain([text]).flat_map(|text| scan_loose_markdown(text, false)).collect()
        };
        Some(templates::find_script(document, scan, scan_with_excerpts))
    }

    fn check_fields(&self, document: &Document) -> Vec<(String, String)> {
        if document.kind != Kind::Page {
            return Vec::new();
        }
        let mut problems = check_types(document.fields, FIELD_TYPES, false);
        let date =
            split_post_name(&document.name).filter(|_| self.find_collection(&document.name) == Some(POSTS));
        if date.is_some_and(|(date, _)| parse_timestamp(date, &jiff::tz::TimeZone::UTC).is_none()) {
            problems.push(("path".into(), "must start with a date such as 2030-12-31".into()));
        }
        problems
    }

    fn get_redirect_field(&self) -> Option<RedirectField> {
        self.has_redirect_plugin.then_some(RedirectField { kind: Kind::Page, name: "redirect_from" })
    }

    fn format_redirect(&self, url: &str, target: &Document) -> Option<String> {
        self.site_url.strip_base_path(url).filter(|_| !target.lacks_front_matter).map(str::to_owned)
    }

    fn parse_redirect(&self, text: &str, _: &Document) -> Option<String> {
        let ending = if text.ends_with('/') || has_extension(text, &["html", "htm"]) { "" } else { ".html" };
        Some(self.site_url.join(&format!("{text}{ending}")))
    }

    /// A post is built only if its name starts with a date.
    fn complete_path(&self, path: &PagePath, date: jiff::civil::Date) -> PagePath {
        let is_undated_post = self.find_collection(path.as_str().trim_start_matches('/')) == Some(POSTS)
            && split_post_name(path.name()).is_none();
        let dated = path
            .parent()
            .filter(|_| is_undated_post)
            .and_then(|parent| parent.join(&format!("{date}-{}", path.name())).ok());
        dated.unwrap_or_else(|| path.clone())
    }
}
