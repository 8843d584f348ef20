//! The docs of Docusaurus.

mod body;
mod project;

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::shared::{
    config::{format_scalar, has_extension},
    fields::{FieldType, FieldTypes, SCALAR, TEXT_LIST, check_types},
    links::{self, BaseUrl},
    mdx,
};
use crate::content::{
    Address, AddressKind, BodyScan, Conventions, Document, FieldKey, Generator, GeneratorFactory, Hazard,
    Kind, Link, LinkStyle, PropertyKeys, Requirement, find_markdown_targets, scan_commonmark, split_suffix,
};

const NAME: &str = "docusaurus";
const SITE_ALIAS: &str = "@site/";
const HEADING_LEVEL: FieldType = FieldType::Integer(2, 6);
const PAGE_TYPES: FieldTypes = &[
    ("id", FieldType::Either(&FieldType::Name, &FieldType::Number)),
    ("title", SCALAR),
    ("description", SCALAR),
    ("slug", FieldType::UrlPath),
    ("sidebar_label", FieldType::Either(&FieldType::Name, &FieldType::Number)),
    ("sidebar_position", FieldType::Number),
    ("sidebar_class_name", FieldType::Name),
    ("sidebar_custom_props", FieldType::Table),
    ("pagination_label", FieldType::Name),
    ("hide_title", FieldType::Flag),
    ("hide_table_of_contents", FieldType::Flag),
    ("parse_number_prefixes", FieldType::Flag),
    ("toc_min_heading_level", HEADING_LEVEL),
    ("toc_max_heading_level", HEADING_LEVEL),
    ("keywords", TEXT_LIST),
    (
        "tags",
        FieldType::ListOf(&FieldType::Either(
            &FieldType::Name,
            &FieldType::TableWith(&["label", "permalink"]),
        )),
    ),
    ("custom_edit_url", FieldType::WebUrl),
    ("image", FieldType::Name),
    ("draft", FieldType::Flag),
    ("unlisted", FieldType::Flag),
    ("last_update", FieldType::Table),
    ("last_update.date", FieldType::LooseDate),
];
/// The URLs below the docs that Docusaurus makes by itself.
const GENERATED_DIRECTORIES: [&str; 4] = ["category/", "tags/", "blog/", "search/"];
/// A name that starts like a date or a version keeps its number.
static NUMBER_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\d+[-_.]\d.*|\d+\s*[-_.]+\s*([^-_.\s].*))$").expect("the pattern is valid")
});

inventory::submit!(GeneratorFactory::of::<Docusaurus>(NAME));

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Docusaurus {
    site_url: BaseUrl,
    /// From the project's root, as the addresses of files are.
    content_directory: String,
    site_directory: String,
    /// The directory of the docs in the site's URLs.
    route: String,
    has_trailing_slash: Option<bool>,
    allows_broken_links: bool,
    /// Whether a `.md` file is CommonMark, and not MDX.
    has_commonmark: bool,
    /// Whether the syntax of MDX 1 is turned off.
    has_strict_mdx: bool,
}

fn strip_number_prefix<'a>(document: &Document, name: &'a str) -> &'a str {
    let is_enabled = document.fields.get("parse_number_prefixes") != Some(&Value::Bool(false));
    NUMBER_PREFIX
        .captures(name)
        .filter(|_| is_enabled)
        .and_then(|parts| parts.get(1))
        .map_or(name, |rest| rest.as_str())
}

/// The directory of `document` without number prefixes, and its own id.
fn split_id(document: &Document) -> (String, String) {
    let names = document.get_directory().split_terminator('/');
    let directory = names.map(|name| format!("{}/", strip_number_prefix(document, name))).collect();
    let own_id = document.fields.get("id").and_then(format_scalar);
    (directory, own_id.unwrap_or_else(|| strip_number_prefix(document, get_file_stem(document)).to_owned()))
}

fn get_file_stem<'a>(document: &'a Document) -> &'a str {
    split_suffix(document.name.rsplit('/').next().unwrap_or_default()).0
}

fn is_category_index(document: &Document) -> bool {
    let directory_name = document.get_directory().split_terminator('/').next_back().unwrap_or_default();
    ["index", "readme", &directory_name.to_lowercase()]
        .contains(&get_file_stem(document).to_lowercase().as_str())
}

fn is_page_link(link: Link) -> bool {
    link.style == LinkStyle::Markdown && has_extension(link.split_path().0, &["md", "mdx"])
}

impl Docusaurus {
    fn is_mdx(&self, document: &Document) -> bool {
        document.is_mdx() || !self.has_commonmark
    }

    fn get_project_directory(&self, document: &Document) -> String {
        format!("{}{}", self.content_directory, document.get_directory())
    }

    /// Markdown links and `<Link>` get the base path if they lack it.
    fn apply_base_path<'a>(&self, link: Link<'a>) -> Link<'a> {
        self.site_url.with_implied_base(link)
    }

    /// The files that `link` may name: from its own directory, from the docs, and from the site.
    fn list_file_candidates(&self, link: Link, from: &Document) -> [Option<Address>; 3] {
        let path = links::decode_path(link);
        let build_address =
            |directory: &str, path: &str| Address::new(AddressKind::File, links::join_path(directory, path));
        if let Some(path) = path.strip_prefix(SITE_ALIAS) {
            return [None, None, Some(build_address(&self.site_directory, path))];
        }
        let is_asset = link.style != LinkStyle::Html && links::is_file_path(&path);
        let own = links::find_relative_file(link, &self.get_project_directory(from))
            .filter(|_| is_asset || link.style == LinkStyle::Import);
        let is_searched = is_page_link(link)
            && links::is_local(&path)
            && !path.starts_with("./")
            && !path.starts_with("../");
        let [in_docs, in_site] = [&self.content_directory, &self.site_directory]
            .map(|root| is_searched.then(|| build_address(root, &path)));
        [own, in_docs, in_site]
    }
}

impl Generator for Docusaurus {
    fn get_host_and_base_path(&self) -> Option<(&str, &str)> {
        Some(self.site_url.get_host_and_base_path())
    }

    fn get_conventions(&self) -> Conventions {
        Conventions { has_mdx_pages: true, ..Conventions::for_markdown("Docusaurus") }
    }

    fn get_property_keys(&self, _: &Document) -> PropertyKeys {
        PropertyKeys {
            draft: &[("draft", true)],
            unlisted: &["unlisted"],
            order: &["sidebar_position"],
            ..PropertyKeys::NONE
        }
    }

    fn build_url(&self, document: &Document) -> Option<String> {
        if document.kind != Kind::Page || document.name.split('/').any(|name| name.starts_with('_')) {
            return None;
        }
        let (directory, own_id) = split_id(document);
        let slug = match document.get_text("slug") {
            Some(slug) if slug.starts_with('/') => slug.to_owned(),
            None if is_category_index(document) => format!("{directory}/"),
            slug => links::join_url(&format!("/{directory}"), slug.unwrap_or(&own_id)),
        };
        let path = format!("{}/{slug}", self.route);
        Some(self.site_url.join(&match self.has_trailing_slash {
            Some(true) => format!("{path}/"),
            Some(false) => path.trim_end_matches('/').to_owned(),
            None => path,
        }))
    }

    fn list_addresses(&self, document: &Document) -> Vec<Address> {
        if document.kind == Kind::Site {
            return Vec::new();
        }
        let mut addresses = links::list_file_addresses(document, &self.content_directory);
        if let Some(url) = &document.url {
            let (directory, own_id) = split_id(document);
            addresses
                .extend([Address::for_page_url(url), Address::new(AddressKind::Name, directory + &own_id)]);
        }
        addresses
    }

    fn list_candidates(&self, link: Link, from: &Document) -> Vec<Option<Address>> {
        if link.style == LinkStyle::Name {
            return vec![Some(Address::new(AddressKind::Name, link.target))];
        }
        let files = self.list_file_candidates(link, from);
        let is_file_only =
            is_page_link(link) || link.style == LinkStyle::Import || link.target.starts_with(SITE_ALIAS);
        let urls = if is_file_only {
            Vec::new()
        } else {
            self.site_url.list_candidates(self.apply_base_path(link), from)
        };
        if urls.is_empty() && files.iter().all(Option::is_none) {
            Vec::new()
        } else {
            files.into_iter().chain(urls).collect()
        }
    }

    fn format_link(&self, link: Link, from: &Document, target: &Address) -> Option<String> {
        let format_from = |start: &str, root: &str| {
            links::replace_path(link, &format!("{start}{}", links::build_relative_path(root, &target.text)))
        };
        match target.kind {
            AddressKind::Name => Some(target.text.clone()),
            AddressKind::File if link.target.starts_with(SITE_ALIAS) => {
                Some(format_from(SITE_ALIAS, &self.site_directory))
            }
            AddressKind::File if link.target.starts_with('/') => {
                Some(format_from("/", &self.content_directory))
            }
            AddressKind::File => Some(links::format_relative_file(
                link,
                &self.get_project_directory(from),
                &target.text,
                link.style == LinkStyle::Import,
            )),
            _ => self.site_url.format_link(self.apply_base_path(link), from, target),
        }
    }

    fn get_requirement(&self, link: Link, from: &Document) -> Requirement {
        let is_among_docs = |address: &Address| {
            let path = address.text.strip_prefix(&self.site_url.join(&format!("{}/", self.route)));
            address.kind == AddressKind::Url
                && path.is_some_and(|path| !GENERATED_DIRECTORIES.iter().any(|name| path.starts_with(name)))
        };
        let is_checked =
            || is_page_link(link) || self.list_candidates(link, from).iter().flatten().any(is_among_docs);
        match link.style {
            LinkStyle::Name => Requirement::Built,
            _ if !links::is_local(link.split_path().0) => Requirement::None,
            LinkStyle::Import | LinkStyle::Image => Requirement::Exists,
            LinkStyle::Markdown if !self.allows_broken_links && is_checked() => Requirement::Built,
            _ => Requirement::None,
        }
    }

    fn classify_field(&self, _: &Document, key: FieldKey, text: &str) -> Option<LinkStyle> {
        if ["pagination_prev", "pagination_next"].contains(&key.field) {
            Some(LinkStyle::Name)
        } else {
            links::classify_field(key, text)
        }
    }

    fn scan_body(&self, document: &Document) -> BodyScan {
        let text = document.get_body();
        let mut scan = if self.is_mdx(document) {
            body::scan_mdx_body(text, !self.has_strict_mdx)
        } else {
            BodyScan { links: find_markdown_targets(text), ..BodyScan::default() }
        };
        body::check_bundled_parts(text, &mut scan);
        mdx::convert_imports_to_tags(&mut scan, &self.get_project_directory(document));
        // These choose another parser than the one that checked the body.
        let formats = ["format", "mdx"]
            .into_iter()
            .filter_map(|key| Some(format!("{key}: {}", document.fields.get(key)?)));
        scan.code.extend(formats);
        scan.tags.extend(document.get_text("displayed_sidebar").map(|name| format!("the sidebar {name}")));
        scan
    }

    fn find_script(&self, document: &Document, _: &BodyScan) -> Option<Vec<Hazard>> {
        let may_be_commonmark =
            !self.is_mdx(document) || ["format", "mdx"].iter().any(|key| document.fields.contains_key(*key));
        Some(if may_be_commonmark { scan_commonmark(document.get_body()) } else { Vec::new() })
    }

    fn measure_complexity(&self, document: &Document) -> usize {
        mdx::measure_complexity(document.get_body())
    }

    fn check_fields(&self, document: &Document) -> Vec<(String, String)> {
        if document.kind != Kind::Page {
            return Vec::new();
        }
        let mut problems = check_types(document.fields, PAGE_TYPES, false);
        if document
            .get_text("id")
            .is_some_and(|id| id.contains('/') || !FieldType::UrlPath.accepts(&id.into()))
        {
            problems.push(("id".into(), "must be one name, such as getting-started".into()));
        }
        for key in ["keywords", "last_update"] {
            if document.fields.get(key).is_some_and(|value| [json!([]), json!({})].contains(value)) {
                problems.push((key.into(), "must be left out, or not be empty".into()));
            }
        }
        if document.get_text("image").is_some_and(|path| path.contains(' ')) {
            problems.push(("image".into(), "must write a space as %20".into()));
        }
        let get_level = |key| document.fields.get(key).and_then(Value::as_i64);
        if get_level("toc_min_heading_level")
            .zip(get_level("toc_max_heading_level"))
            .is_some_and(|(min, max)| min > max)
        {
            problems.push(("toc_min_heading_level".into(), "must not be above toc_max_heading_level".into()));
        }
        if ["draft", "unlisted"].iter().all(|key| document.fields.get(*key) == Some(&Value::Bool(true))) {
            problems.push(("unlisted".into(), "must be left out of a draft".into()));
        }
        problems
    }
}
