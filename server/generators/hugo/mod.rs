//! Hugo.

mod exclusion;
mod project;
mod references;
mod shortcodes;
mod urls;

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

pub(super) use self::exclusion::HugoExclusions;
use self::{
    references::{
        build_name_address, build_page_address, format_reference, is_source_file, list_reference_candidates,
    },
    urls::Permalink,
};
use super::shared::{
    config::{get_ignoring_case, get_time_zone},
    dates::parse_timestamp,
    fields::{FieldType, FieldTypes, SCALAR, TEXT_LIST, URL_LIST, check_types},
    links::{self, BaseUrl},
    loose_markdown::find_active_attribute_lists,
    templates,
};
use crate::content::{
    Address, AddressKind, BodyScan, Conventions, Document, FieldKey, Fields, Generator, GeneratorFactory,
    Hazard, Kind, Link, LinkStyle, PagePath, PropertyKeys, PublishPeriod, RedirectField, Requirement,
    find_code_ranges, is_within_ranges, scan_commonmark,
};

const NAME: &str = "hugo";
/// In each list, the first key with a valid date applies.
const PUBLISH_DATE_KEYS: [&str; 4] = ["publishdate", "pubdate", "published", "date"];
const EXPIRY_DATE_KEYS: [&str; 2] = ["expirydate", "unpublishdate"];

const FIELD_TYPES: FieldTypes = &[
    ("title", SCALAR),
    ("linktitle", SCALAR),
    ("description", SCALAR),
    ("summary", SCALAR),
    ("date", FieldType::Date),
    ("publishdate", FieldType::Date),
    ("pubdate", FieldType::Date),
    ("lastmod", FieldType::Date),
    ("modified", FieldType::Date),
    ("expirydate", FieldType::Date),
    ("unpublishdate", FieldType::Date),
    ("draft", FieldType::Flag),
    ("headless", FieldType::Flag),
    ("weight", FieldType::Number),
    ("slug", FieldType::UrlPath),
    ("url", FieldType::UrlPath),
    ("aliases", URL_LIST),
    ("keywords", FieldType::Either(&FieldType::Text, &TEXT_LIST)),
    // Themes range over a taxonomy's terms.
    ("tags", FieldType::ListOf(&SCALAR)),
    ("categories", FieldType::ListOf(&SCALAR)),
    ("params", FieldType::Table),
    ("build", FieldType::Table),
    ("build.publishresources", FieldType::Flag),
    ("published", FieldType::Either(&FieldType::Flag, &FieldType::Date)),
    ("sitemap", FieldType::Table),
    ("sitemap.priority", FieldType::Number),
    ("resources", FieldType::ListOf(&FieldType::Table)),
    ("layout", FieldType::Text),
    ("type", FieldType::Text),
];
/// These change how a page, or the pages below it, are parsed or built.
const BUILD_KEYS: [&str; 8] = ["_build", "sites", "markup", "outputs", "cascade", "kind", "lang", "path"];

const SUMMARY_DIVIDER: &str = "<!--more-->";
static LAST_BRACES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)\{[^\n]*(?i:style)[^\n]*\}[ \t#]*$").expect("the pattern is valid"));

inventory::submit!(GeneratorFactory::of::<Hugo>(NAME));

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HugoDates {
    builds_future: bool,
    builds_expired: bool,
    time_zone: Option<String>,
}

impl HugoDates {
    pub(super) fn get_period(&self, fields: &Fields) -> PublishPeriod {
        let zone = get_time_zone(self.time_zone.as_deref());
        let find_date = |keys: &[&str]| {
            keys.iter().find_map(|key| parse_timestamp(get_ignoring_case(fields, key)?.as_str()?, &zone))
        };
        PublishPeriod {
            from: find_date(&PUBLISH_DATE_KEYS).filter(|_| !self.builds_future),
            until: find_date(&EXPIRY_DATE_KEYS).filter(|_| !self.builds_expired),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Hugo {
    site_url: BaseUrl,
    /// The language whose URLs have no prefix, if there is one.
    root_language: Option<String>,
    /// The first that matches applies.
    permalinks: Vec<Permalink>,
    /// The sections whose pages end in `.html`. An empty name stands for all.
    ugly_sections: Vec<String>,
    keeps_path_case: bool,
    /// Whether a date at the start of a file's name is the page's, and the rest its slug.
    reads_file_dates: bool,
    /// Whether a render hook reads a Markdown link as a page's path.
    has_link_hook: bool,
    has_aliases: bool,
    /// The directories whose section has a `cascade` that renders none of its pages.
    unrendered_directories: Vec<String>,
    /// Whether a `ref` to a missing page is only a warning.
    allows_broken_refs: bool,
    dates: HugoDates,
}

impl Hugo {
    /// Whether Hugo or its theme looks up `link` as a page's path, beside taking it for a URL.
    fn is_page_path(&self, link: Link) -> bool {
        let is_hooked = link.style == LinkStyle::Markdown && self.has_link_hook;
        is_hooked
            || matches!(link.style, LinkStyle::Field | LinkStyle::Import)
            || is_source_file(link.split_path().0)
    }

    fn with_implied_base<'a>(&self, link: Link<'a>) -> Link<'a> {
        if link.style == LinkStyle::Field { self.site_url.with_implied_base(link) } else { link }
    }

    fn get_language_prefix(&self, document: &Document) -> String {
        let code = document.get_language_code();
        if self.root_language.as_deref() == Some(code) { String::new() } else { format!("/{code}") }
    }
}

/// The hazards in Markdown as Hugo renders it: with attributes on headings and blocks, and split at its summary.
fn scan_goldmark(text: &str) -> Vec<Hazard> {
    let mut hazards = scan_commonmark(text);
    if text.contains(SUMMARY_DIVIDER) {
        hazards.extend(scan_commonmark(&text.replacen(SUMMARY_DIVIDER, "\n\n", 1)));
    }
    let samples = find_code_ranges(text);
    let lists = LAST_BRACES.find_iter(text).filter(|list| !is_within_ranges(&samples, list.start()));
    hazards.extend(lists.flat_map(|list| find_active_attribute_lists(list.as_str())));
    hazards
}

impl Hugo {
    fn inherits_no_rendering(&self, page: &Document) -> bool {
        let is_below = |directory: &String| page.name.starts_with(directory);
        self.unrendered_directories.iter().any(is_below) && get_ignoring_case(page.fields, "build").is_none()
    }
}

impl Generator for Hugo {
    fn get_host_and_base_path(&self) -> Option<(&str, &str)> {
        Some(self.site_url.get_host_and_base_path())
    }

    fn get_conventions(&self) -> Conventions {
        Conventions { has_section_files: true, has_page_resources: true, ..Conventions::for_markdown("Hugo") }
    }

    fn get_property_keys(&self, _: &Document) -> PropertyKeys {
        PropertyKeys {
            unlisted: &["build", "list"],
            unlisted_text: Some("never"),
            template: &["layout", "type"],
            ..PropertyKeys::COMMON
        }
    }

    fn get_publish_period(&self, document: &Document) -> PublishPeriod {
        self.dates.get_period(document.fields)
    }

    fn build_url(&self, document: &Document) -> Option<String> {
        match document.kind {
            Kind::Page if self.inherits_no_rendering(document) => None,
            Kind::Page => self.build_page_url(document),
            Kind::File => self.build_file_url(document),
            Kind::Site => None,
        }
    }

    fn list_addresses(&self, document: &Document) -> Vec<Address> {
        let language = document.get_language_code();
        let mut addresses = match document.kind {
            Kind::Page => vec![
                build_page_address(language, document.path.as_str()),
                build_name_address(language, document.path.name()),
            ],
            Kind::File => links::list_file_addresses(document, ""),
            Kind::Site => Vec::new(),
        };
        addresses.extend(document.url.as_deref().map(Address::for_url));
        addresses
    }

    fn list_candidates(&self, link: Link, from: &Document) -> Vec<Option<Address>> {
        let language = from.get_language_code();
        match link.style {
            LinkStyle::Reference | LinkStyle::Import => list_reference_candidates(link, from, language),
            LinkStyle::ForeignReference => {
                let codes = std::iter::once(&from.languages.default).chain(from.languages.list_others());
                codes.flat_map(|code| list_reference_candidates(link, from, code)).collect()
            }
            _ => {
                let mut candidates = self.site_url.list_candidates(self.with_implied_base(link), from);
                if !candidates.is_empty() {
                    // A translation shares the files of the default language's page.
                    let directory =
                        from.languages.get_affixes(None).0 + from.path.prefix().trim_start_matches('/');
                    let own = links::find_page_resource(link, from);
                    let shared = own.as_ref().and(links::find_relative_file(link, &directory));
                    candidates.splice(0..0, [own, shared]);
                    candidates.extend(
                        self.is_page_path(link)
                            .then(|| list_reference_candidates(link, from, language))
                            .into_iter()
                            .flatten(),
                    );
                }
                candidates
            }
        }
    }

    fn format_link(&self, link: Link, from: &Document, target: &Address) -> Option<String> {
        let is_reference =
            matches!(link.style, LinkStyle::Reference | LinkStyle::ForeignReference | LinkStyle::Import);
        match target.kind {
            AddressKind::Url if !is_reference => {
                self.site_url.format_link(self.with_implied_base(link), from, target)
            }
            AddressKind::File if !is_reference => links::format_page_resource(link, from, target),
            _ if is_reference || self.is_page_path(link) => format_reference(link, from, target),
            _ => None,
        }
    }

    fn get_requirement(&self, link: Link, _: &Document) -> Requirement {
        match link.style {
            LinkStyle::Reference if !self.allows_broken_refs && !link.split_path().0.is_empty() => {
                Requirement::Built
            }
            LinkStyle::Import => Requirement::Exists,
            _ => Requirement::None,
        }
    }

    /// Each directory at the top is a section.
    fn find_implicit_section(&self, address: &Address) -> Option<PagePath> {
        let path = match address.kind {
            AddressKind::Page => address.text.split_once(':')?.1,
            AddressKind::Url => {
                self.site_url.strip_base_path(&address.text).filter(|path| path.ends_with('/'))?
            }
            _ => return None,
        };
        path.parse().ok().filter(|path: &PagePath| path.names().count() <= 1)
    }

    fn classify_field(&self, _: &Document, key: FieldKey, text: &str) -> Option<LinkStyle> {
        links::classify_field(key, text).filter(|_| !["cascade", "resources"].contains(&key.field))
    }

    fn scan_body(&self, document: &Document) -> BodyScan {
        let mut scan = shortcodes::scan_shortcodes(document.get_body());
        let build_fields =
            document.fields.iter().filter(|(name, _)| BUILD_KEYS.contains(&name.to_lowercase().as_str()));
        scan.tags.extend(build_fields.map(|(name, value)| format!("`{name}: {value}`")));
        scan
    }

    fn find_script(&self, document: &Document, scan: &BodyScan) -> Option<Vec<Hazard>> {
        Some(templates::find_script(document, scan, scan_goldmark))
    }

    fn check_fields(&self, document: &Document) -> Vec<(String, String)> {
        if document.kind == Kind::Page { check_types(document.fields, FIELD_TYPES, true) } else { Vec::new() }
    }

    fn get_redirect_field(&self) -> Option<RedirectField> {
        self.has_aliases.then_some(RedirectField { kind: Kind::Page, name: "aliases" })
    }

    /// Hugo puts the base path and the language's prefix before an alias.
    fn format_redirect(&self, url: &str, target: &Document) -> Option<String> {
        let path = self.site_url.strip_base_path(url)?.strip_prefix(&self.get_language_prefix(target))?;
        (path.starts_with('/') && target.url.is_some()).then(|| path.to_owned())
    }

    fn parse_redirect(&self, text: &str, holder: &Document) -> Option<String> {
        match text.starts_with('/') && holder.url.is_some() {
            true => Some(self.site_url.join(&format!("{}{text}", self.get_language_prefix(holder)))),
            false => Some(links::join_url(holder.url.as_ref()?.trim_end_matches('/'), text)),
        }
    }

    /// The Markdown files beside an `index.md` are not pages, and other files belong to a page only in its directory.
    fn get_parent_suffix(&self, parent: &Document, child: Kind) -> Option<&'static str> {
        match (child, parent.is_index()) {
            (Kind::Page, is_index)
                if !parent.is_section() && (is_index || parent.path.names().count() == 1) =>
            {
                Some("/_index.md")
            }
            (Kind::File, false) => Some("/index.md"),
            _ => None,
        }
    }
}
