//! What Mandate has to know of the program that builds a site: [`Generator`], and the values that it works with.
//!
//! A generator is a set of pure functions of one [`Document`]. Links are matched to pages through [`Address`]es, which
//! the search index stores, so no generator needs the database.

mod address;
mod configured;
mod document;
mod edit_context;
mod languages;
mod path_links;
mod properties;
mod scan;

use serde_json::Value;

pub(crate) use self::{
    address::{Address, AddressKind},
    configured::{ConfiguredGenerator, GeneratorConfig, GeneratorFactory},
    document::{Document, SourceFormat, split_suffix},
    edit_context::{EditContext, SiteLookup},
    languages::{Languages, is_language_code, split_language_suffix},
    path_links::{FieldKey, OWN_ADDRESS_KEYS, classify_path_field},
    properties::{PropertyKeys, PublishPeriod},
    scan::{BodyScan, Link, LinkSpan, LinkStyle},
};
use super::{Entry, Fields, Kind, PagePath, text::link_targets::find_targets_in_any_dialect, text::markup};

/// The rules of one site generator. The defaults are those of a site that has none: links name Mandate's own paths.
pub(crate) trait Generator: Send + Sync {
    fn get_conventions(&self) -> Conventions;

    /// The host of the built site, which is empty if it is not known, and the path that it is served below.
    fn get_host_and_base_path(&self) -> Option<(&str, &str)> {
        None
    }

    /// The front matter keys for the status, order and template of `document`.
    fn get_property_keys(&self, _document: &Document) -> PropertyKeys {
        PropertyKeys::COMMON
    }

    /// When `document` is built, by its own dates.
    fn get_publish_period(&self, _document: &Document) -> PublishPeriod {
        PublishPeriod::default()
    }

    /// The path of its URL on the built site, not percent-encoded. `document.url` is not set yet.
    fn build_url(&self, _document: &Document) -> Option<String> {
        None
    }

    /// Every address by which a link can reach `document`, apart from its redirects.
    fn list_addresses(&self, document: &Document) -> Vec<Address> {
        path_links::list_addresses(document)
    }

    /// The addresses that `link` may mean, in the order in which the generator tries them. It is empty for a link that
    /// leaves the site. A position has the same meaning wherever `from` is, so one that gives no address is `None`.
    fn list_candidates(&self, link: Link, from: &Document) -> Vec<Option<Address>> {
        path_links::list_candidates(link, from)
    }

    /// A link in `from` to `target`, in the style of `link`. `None` if that style cannot name such an address.
    fn format_link(&self, link: Link, _from: &Document, target: &Address) -> Option<String> {
        path_links::format_link(link, target)
    }

    /// What the build needs of the target of `link`.
    fn get_requirement(&self, _link: Link, _from: &Document) -> Requirement {
        Requirement::None
    }

    /// The directory that `address` names, if the generator builds a page for it even when it has no file.
    fn find_implicit_section(&self, _address: &Address) -> Option<PagePath> {
        None
    }

    /// How the whole `text` of a field is a link, if it is one.
    fn classify_field(&self, _document: &Document, key: FieldKey, text: &str) -> Option<LinkStyle> {
        classify_path_field(key, text)
    }

    fn scan_body(&self, document: &Document) -> BodyScan {
        BodyScan { links: find_targets_in_any_dialect(document.get_body()), ..BodyScan::default() }
    }

    /// What the body of `document` would run in a browser. `None` if its dialect is not known.
    fn find_script(&self, _document: &Document, _scan: &BodyScan) -> Option<Vec<markup::Hazard>> {
        None
    }

    /// For a parser that is not linear: a measure whose square bounds its work on `document`.
    fn measure_complexity(&self, _document: &Document) -> usize {
        0
    }

    /// What the generator would refuse in the front matter: each field, and the form that it must have.
    fn check_fields(&self, _document: &Document) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Adds to the edited `entry` what the generator's own editor would, and gives its values their stored form.
    fn complete_edit(&self, _entry: &mut Entry, _context: EditContext) -> mandate::Result<()> {
        Ok(())
    }

    /// Fails if the site would break when an item changes from `before` to `after`. `None` is an item that does not exist.
    fn check_change(&self, _before: Option<&Entry>, _after: Option<&Entry>) -> mandate::Result<()> {
        Ok(())
    }

    /// Where the site keeps its old URLs, if it can.
    fn get_redirect_field(&self) -> Option<RedirectField> {
        None
    }

    /// The text in the redirect field that stands for `url`, for a page in the language of `target`.
    fn format_redirect(&self, _url: &str, _target: &Document) -> Option<String> {
        None
    }

    /// The URL that `text` in the redirect field of `holder` stands for.
    fn parse_redirect(&self, _text: &str, _holder: &Document) -> Option<String> {
        None
    }

    /// The path that a new page gets when it is asked for at `path`. `date` is its own, or else today's.
    fn complete_path(&self, path: &PagePath, _date: jiff::civil::Date) -> PagePath {
        path.clone()
    }

    /// The suffix that the file of `parent` needs for a child of this kind to be built, if it needs another.
    fn get_parent_suffix(&self, _parent: &Document, _child: Kind) -> Option<&'static str> {
        None
    }

    /// The fields of the site that its configuration holds.
    fn read_site_fields(&self, _config: &Value) -> Fields {
        Fields::new()
    }

    /// The inverse of [`Self::read_site_fields`].
    fn write_site_fields(&self, _config: &mut Value, _fields: &Fields) {}

    /// The names of the site's fields that reach its configuration file.
    fn list_written_site_fields(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Takes the page with this file `name` out of the navigation in the site's `fields`. The redirects to it stay if
    /// it `has_successor`, which they are to follow.
    fn remove_from_navigation(&self, _fields: &mut Fields, _name: &str, _has_successor: bool) {}
}

/// What holds for all of a site.
#[derive(Clone, Copy)]
pub(crate) struct Conventions {
    /// The generator's name, for people.
    pub(crate) label: &'static str,
    /// Whether each page knows its [`SourceFormat`], and so its URL and how links reach it.
    pub(crate) tracks_sources: bool,
    /// Whether the content is written to Markdown files, which cannot hold all that Mandate can.
    pub(crate) has_markdown_files: bool,
    pub(crate) has_mdx_pages: bool,
    /// Whether a directory's own page is `_index.md`.
    pub(crate) has_section_files: bool,
    /// Whether the files beside an `index.md` are served below that page's URL.
    pub(crate) has_page_resources: bool,
    /// Whether nothing below a draft is built.
    pub(crate) hides_below_drafts: bool,
    /// Whether the project's root is the content directory, with templates among the pages and dated posts in `_posts`.
    pub(crate) has_jekyll_layout: bool,
}

impl Conventions {
    pub(crate) const NONE: Self = Self {
        label: "the generator",
        tracks_sources: false,
        has_markdown_files: false,
        has_mdx_pages: false,
        has_section_files: false,
        has_page_resources: false,
        hides_below_drafts: false,
        has_jekyll_layout: false,
    };

    pub(crate) const fn for_markdown(label: &'static str) -> Self {
        Self { label, tracks_sources: true, has_markdown_files: true, ..Self::NONE }
    }
}

/// What a link's target must be for the site to build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Requirement {
    None,
    /// It may be a draft, as a page that is only included in others.
    Exists,
    Built,
}

/// On a page it is a list of old URLs. On the site it maps each of them to a page's file name.
#[derive(Clone, Copy)]
pub(crate) struct RedirectField {
    pub(crate) kind: Kind,
    pub(crate) name: &'static str,
}
