//! MkDocs, with the Material theme.

mod blog;
mod navigation;
mod project;

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::blog::Blog;
use super::shared::{
    braces::scan_braces,
    config::get_strings,
    fields::{FieldType, FieldTypes, SCALAR, TEXT_LIST, check_types, find_attribute_injections},
    links::{self, BaseUrl},
    loose_markdown::{mask_admonitions, scan_loose_markdown},
};
use crate::content::{
    Address, AddressKind, BodyScan, Conventions, Document, FieldKey, Fields, Generator, GeneratorFactory,
    Hazard, Kind, Link, LinkStyle, PropertyKeys, RedirectField, Requirement, find_markdown_targets,
    split_suffix,
};

const NAME: &str = "mkdocs";
const PAGE_TYPES: FieldTypes = &[
    ("title", FieldType::Text),
    ("description", FieldType::Text),
    ("template", FieldType::Name),
    ("hide", TEXT_LIST),
    ("tags", FieldType::ListOf(&SCALAR)),
    ("search", FieldType::Table),
];
/// These name a file or an entry of the project, which the build loads.
const PROJECT_KEYS: [&str; 4] = ["template", "icon", "authors", "categories"];
/// A snippet, which is included even inside a code sample; a call of mkdocstrings; and a sample for markdown-exec.
static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
    let snippet = r"^[ \t>]*-+8<-+[ \t]*\n(?s:.*?)(?:-+8<-+|\z)|^[ \t>]*-+8<-+[^\n]*";
    Regex::new(&format!(
        r"(?m){snippet}|^(?:#+ *)?::: ?[\w.]+ *$|(?:```|~~~)[^\n]*\bexec=(?s:.*?)(?:```|~~~|\z)"
    ))
    .expect("the pattern is valid")
});

static METADATA_LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ {0,3}[\w-]+:").expect("the pattern is valid"));

inventory::submit!(GeneratorFactory::of::<MkDocs>(NAME));

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct MkDocs {
    site_url: BaseUrl,
    /// Whether `a.md` is built as `a.html`, and not as `a/index.html`.
    has_file_urls: bool,
    /// Whether a warning stops the build.
    is_strict: bool,
    has_superfences: bool,
    /// Whether a plugin runs pages as Jinja templates.
    has_macros: bool,
    /// Whether `nav` reaches the configuration file.
    writes_navigation: bool,
    writes_redirects: bool,
    blogs: Vec<Blog>,
}

impl MkDocs {
    fn find_blog(&self, document: &Document) -> Option<&Blog> {
        self.blogs
            .iter()
            .find(|blog| document.kind == Kind::Page && document.name.starts_with(&blog.post_directory))
    }

    /// The URL of the page whose file name without its extension is `stem`.
    fn build_page_url(&self, stem: &str) -> String {
        let (directory, name) = stem.rsplit_once('/').unwrap_or(("", stem));
        self.site_url.join(&match name {
            "index" | "README" => format!("{directory}/"),
            _ if self.has_file_urls => format!("{stem}.html"),
            _ => format!("{stem}/"),
        })
    }
}

/// The directory that `link` starts at. The navigation and a post's related links start at the docs.
fn get_base_directory<'a>(link: Link, from: &'a Document) -> &'a str {
    if link.style == LinkStyle::Reference { "" } else { from.get_directory() }
}

impl Generator for MkDocs {
    fn get_host_and_base_path(&self) -> Option<(&str, &str)> {
        Some(self.site_url.get_host_and_base_path())
    }

    fn get_conventions(&self) -> Conventions {
        Conventions::for_markdown("MkDocs")
    }

    fn get_property_keys(&self, document: &Document) -> PropertyKeys {
        PropertyKeys {
            draft: if self.find_blog(document).is_some() { &[("draft", true)] } else { &[] },
            template: &["template"],
            template_extension: ".html",
            ..PropertyKeys::NONE
        }
    }

    fn build_url(&self, document: &Document) -> Option<String> {
        match (document.kind, self.find_blog(document)) {
            (Kind::Page, Some(blog)) => Some(self.build_page_url(&blog.build_post_stem(document)?)),
            (Kind::Page, None) => Some(self.build_page_url(split_suffix(&document.name).0)),
            (Kind::File, _) => Some(
                self.site_url.join(
                    &self
                        .blogs
                        .iter()
                        .find_map(|blog| blog.find_asset_path(&document.name))
                        .unwrap_or(document.name.clone()),
                ),
            ),
            (Kind::Site, _) => None,
        }
    }

    fn list_addresses(&self, document: &Document) -> Vec<Address> {
        let file = (document.kind != Kind::Site).then(|| Address::new(AddressKind::File, &document.name));
        file.into_iter().chain(document.url.as_deref().map(Address::for_url)).collect()
    }

    /// A link that names no source file reaches the browser as it is.
    fn list_candidates(&self, link: Link, from: &Document) -> Vec<Option<Address>> {
        let mut candidates = self.site_url.list_candidates(link, from);
        let names_file = links::is_file_path(&links::decode_path(link));
        if !candidates.is_empty() {
            let file = links::find_relative_file(link, get_base_directory(link, from));
            candidates.insert(0, file.filter(|_| names_file && link.style != LinkStyle::Html));
        }
        candidates
    }

    fn format_link(&self, link: Link, from: &Document, target: &Address) -> Option<String> {
        match target.kind {
            AddressKind::File => {
                Some(links::format_relative_file(link, get_base_directory(link, from), &target.text, false))
            }
            _ => self.site_url.format_link(link, from, target),
        }
    }

    fn get_requirement(&self, link: Link, from: &Document) -> Requirement {
        let names_file = self.list_candidates(link, from).first().is_some_and(Option::is_some);
        if self.is_strict && names_file && link.style != LinkStyle::Field {
            Requirement::Built
        } else {
            Requirement::None
        }
    }

    fn classify_field(&self, document: &Document, key: FieldKey, text: &str) -> Option<LinkStyle> {
        let is_navigation =
            document.kind == Kind::Site && [navigation::NAV, navigation::REDIRECT_MAPS].contains(&key.field);
        let is_related_link = key.field == "links" && self.find_blog(document).is_some();
        if is_navigation || is_related_link {
            navigation::is_page_name(text).then_some(LinkStyle::Reference)
        } else {
            links::classify_field(key, text)
        }
    }

    fn scan_body(&self, document: &Document) -> BodyScan {
        let text = document.get_body();
        let mut scan = if self.has_macros { scan_braces(text) } else { BodyScan::default() };
        for include in INCLUDE.find_iter(text) {
            scan.code.push(include.as_str().to_owned());
            scan.template_ranges.push(include.range());
        }
        scan.template_ranges.sort_by_key(|range| range.start);
        scan.links = find_markdown_targets(&mask_admonitions(text));
        scan.code.extend(find_attribute_injections(document.fields));
        if document.fields.len() == 1 && METADATA_LINE.is_match(text) {
            scan.errors.push(
                "a first line such as `Word: text` is read as metadata. Start with a heading, or set a title"
                    .into(),
            );
        }
        let is_free = |key: &str| {
            key == "categories" && !self.find_blog(document).is_some_and(|blog| blog.has_fixed_categories)
        };
        for key in PROJECT_KEYS.into_iter().filter(|key| !is_free(key)) {
            scan.tags.extend(get_strings(document.fields, key).map(|value| format!("{key}: {value}")));
        }
        scan
    }

    fn find_script(&self, document: &Document, _: &BodyScan) -> Option<Vec<Hazard>> {
        Some(scan_loose_markdown(document.get_body(), self.has_superfences))
    }

    fn check_fields(&self, document: &Document) -> Vec<(String, String)> {
        match (document.kind, self.find_blog(document)) {
            (Kind::Site, _) => navigation::check_site_fields(document.fields),
            (Kind::Page, blog) => {
                let post_problems = blog.into_iter().flat_map(|_| blog::check_post(document.fields));
                check_types(document.fields, PAGE_TYPES, false).into_iter().chain(post_problems).collect()
            }
            (Kind::File, _) => Vec::new(),
        }
    }

    fn get_redirect_field(&self) -> Option<RedirectField> {
        self.writes_redirects.then_some(RedirectField { kind: Kind::Site, name: navigation::REDIRECT_MAPS })
    }

    fn format_redirect(&self, url: &str, _: &Document) -> Option<String> {
        let path = self.site_url.strip_base_path(url)?.trim_start_matches('/');
        Some(match path.strip_suffix(if self.has_file_urls { ".html" } else { "/" }) {
            Some(stem) => format!("{stem}.md"),
            None => format!("{path}index.md"),
        })
    }

    fn parse_redirect(&self, text: &str, _: &Document) -> Option<String> {
        Some(self.build_page_url(split_suffix(text).0))
    }

    fn read_site_fields(&self, config: &Value) -> Fields {
        navigation::read_site_fields(config)
    }

    fn write_site_fields(&self, config: &mut Value, fields: &Fields) {
        navigation::write_site_fields(config, fields);
    }

    fn list_written_site_fields(&self) -> Vec<&'static str> {
        let fields =
            [(navigation::NAV, self.writes_navigation), (navigation::REDIRECT_MAPS, self.writes_redirects)];
        fields.into_iter().filter(|(_, is_written)| *is_written).map(|(name, _)| name).collect()
    }

    fn remove_from_navigation(&self, fields: &mut Fields, name: &str, has_successor: bool) {
        let is_affected =
            |key: &str| key == navigation::NAV || key == navigation::REDIRECT_MAPS && !has_successor;
        for (_, value) in fields.iter_mut().filter(|(key, _)| is_affected(key)) {
            navigation::retain_other_pages(value, name);
        }
    }
}
