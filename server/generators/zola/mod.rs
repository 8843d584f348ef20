//! Zola.

mod anchors;
mod project;
mod tera;

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shared::{
    fields::{FieldType, FieldTypes, TEXT_LIST, URL_LIST, check_types},
    links::{self, BaseUrl},
    templates,
};
use crate::content::{
    Address, AddressKind, BodyScan, Conventions, Document, FieldKey, Generator, GeneratorFactory, Hazard,
    Kind, Link, LinkStyle, PropertyKeys, RedirectField, Requirement, find_markdown_targets, scan_commonmark,
};

const NAME: &str = "zola";
const COMMON_TYPES: FieldTypes = &[
    ("title", FieldType::Text),
    ("description", FieldType::Text),
    ("weight", FieldType::Integer(0, i64::MAX)),
    ("draft", FieldType::Flag),
    ("render", FieldType::Flag),
    ("hidden", FieldType::Flag),
    ("in_search_index", FieldType::Flag),
    ("template", FieldType::Name),
    ("aliases", URL_LIST),
    ("extra", FieldType::Table),
];
const PAGE_TYPES: FieldTypes = &[
    ("date", FieldType::Date),
    ("updated", FieldType::Date),
    ("slug", FieldType::Name),
    ("path", FieldType::UrlPath),
    ("authors", TEXT_LIST),
    ("taxonomies", FieldType::Table),
    ("include_in_feeds", FieldType::Flag),
];
/// With the common ones, these are all that a section may have.
const SECTION_TYPES: FieldTypes = &[
    (
        "sort_by",
        FieldType::OneOf(&[
            "date",
            "update_date",
            "title",
            "title_bytes",
            "weight",
            "slug",
            "permalink",
            "none",
        ]),
    ),
    ("paginate_by", FieldType::Integer(0, i64::MAX)),
    ("paginate_reversed", FieldType::Flag),
    ("paginate_path", FieldType::UrlPath),
    ("insert_anchor_links", FieldType::OneOf(&["left", "right", "heading", "none"])),
    ("redirect_to", FieldType::UrlPath),
    ("transparent", FieldType::Flag),
    ("page_template", FieldType::Name),
    ("generate_feeds", FieldType::Flag),
];
static DATED_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d))?\s?[_-](.+)")
        .expect("the pattern is valid")
});

inventory::submit!(GeneratorFactory::of::<Zola>(NAME));

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SlugStrategy {
    #[default]
    On,
    Safe,
    Off,
}

impl SlugStrategy {
    fn apply_to_path(self, text: &str) -> String {
        match self {
            Self::On => slug::slugify(text),
            Self::Safe => {
                text.trim_end_matches([' ', '.']).replace(['<', '>', ':', '"', '/', '\\', '|', '?', '*'], "")
            }
            Self::Off => text.to_owned(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Zola {
    site_url: BaseUrl,
    path_slugs: SlugStrategy,
    anchor_slugs: SlugStrategy,
    keeps_dates: bool,
    /// Whether a broken internal link is only a warning.
    allows_broken_links: bool,
    /// Whether the project is for a version before 0.23, in which only shortcodes are template code.
    has_shortcodes: bool,
    /// The pages that `skip_content_templating` matches.
    untemplated_files: Vec<String>,
    /// `None` without a configuration.
    taxonomies: Option<Vec<String>>,
    templates: Option<Vec<String>>,
}

fn is_internal_link(link: Link) -> bool {
    link.target.starts_with("@/") && link.style != LinkStyle::Html
}

/// The name by which `@/` reaches `document`. The default language has no code in it.
fn get_canonical_name(document: &Document) -> String {
    let marked = format!(".{}.md", document.languages.default);
    document.name.strip_suffix(&marked).map_or(document.name.clone(), |stem| format!("{stem}.md"))
}

impl Zola {
    /// The anchor of `link`, if the build checks it.
    fn get_checked_anchor(&self, link: Link) -> Option<String> {
        let anchor = link.target.split_once('#')?.1;
        let is_checked = link.style == LinkStyle::Markdown
            && !self.allows_broken_links
            && !anchor.is_empty()
            && !anchor.eq_ignore_ascii_case("top");
        is_checked.then(|| percent_encoding::percent_decode_str(anchor).decode_utf8_lossy().into_owned())
    }

    fn build_page_path(&self, document: &Document) -> Option<String> {
        let prefix = document.language.map(|code| format!("/{code}")).unwrap_or_default();
        if document.is_section() || document.path.is_root() {
            return Some(format!("{prefix}{}/", document.path));
        }
        if let Some(path) = document.get_text("path") {
            return Some(format!("{}/", path.trim()));
        }
        let name = document.path.name();
        let undated = DATED_NAME.captures(name).filter(|_| !self.keeps_dates).and_then(|parts| parts.get(1));
        let slug = self
            .path_slugs
            .apply_to_path(document.get_text("slug").or(undated.map(|slug| slug.as_str())).unwrap_or(name));
        Some(format!("{prefix}{}{slug}/", document.path.parent()?.prefix()))
    }

    fn check_taxonomies(&self, document: &Document) -> Vec<(String, String)> {
        let mut problems = Vec::new();
        for (name, terms) in
            document.fields.get("taxonomies").and_then(Value::as_object).into_iter().flatten()
        {
            let has_slug = |term: &Value| term.as_str().is_some_and(|term| !slug::slugify(term).is_empty());
            if let Some(known) = self.taxonomies.as_ref().filter(|known| !known.contains(name)) {
                problems.push((
                    format!("taxonomies.{name}"),
                    format!("must be a taxonomy of the configuration: [{}]", known.join(", ")),
                ));
            } else if !terms.as_array().is_some_and(|terms| terms.iter().all(has_slug)) {
                problems.push((format!("taxonomies.{name}"), "must be a list of words".into()));
            }
        }
        problems
    }
}

impl Generator for Zola {
    fn get_host_and_base_path(&self) -> Option<(&str, &str)> {
        Some(self.site_url.get_host_and_base_path())
    }

    fn get_conventions(&self) -> Conventions {
        Conventions {
            has_section_files: true,
            has_page_resources: true,
            hides_below_drafts: true,
            ..Conventions::for_markdown("Zola")
        }
    }

    fn get_property_keys(&self, document: &Document) -> PropertyKeys {
        PropertyKeys {
            draft: &[("draft", true)],
            // Earlier versions refuse the key in a section, and ignore it in a page.
            unlisted: if document.is_section() || self.has_shortcodes { &[] } else { &["hidden"] },
            order: &["weight"],
            template: &["template"],
            template_extension: ".html",
            ..PropertyKeys::NONE
        }
    }

    fn build_url(&self, document: &Document) -> Option<String> {
        let path = match document.kind {
            Kind::Page if document.fields.get("render") != Some(&Value::Bool(false)) => {
                self.build_page_path(document)?
            }
            Kind::File => document.name.clone(),
            _ => return None,
        };
        Some(self.site_url.join(&path))
    }

    fn list_addresses(&self, document: &Document) -> Vec<Address> {
        let name = get_canonical_name(document);
        let mut addresses =
            Vec::from_iter((document.kind != Kind::Site).then(|| Address::new(AddressKind::File, &name)));
        addresses.extend(document.url.as_deref().map(Address::for_url));
        if document.kind == Kind::Page && !self.allows_broken_links {
            let anchors = anchors::list_anchors(document.get_body(), self.anchor_slugs);
            addresses.extend(
                anchors.iter().map(|anchor| Address::new(AddressKind::File, format!("{name}#{anchor}"))),
            );
        }
        addresses
    }

    fn list_candidates(&self, link: Link, from: &Document) -> Vec<Option<Address>> {
        let anchor = self.get_checked_anchor(link).map(|anchor| format!("#{anchor}"));
        let path = links::decode_path(link);
        let name = match (path.strip_prefix("@/").filter(|_| is_internal_link(link)), &anchor) {
            (Some(name), _) => name.to_owned(),
            (None, Some(_)) if path.is_empty() => get_canonical_name(from),
            _ => {
                let link =
                    if link.style == LinkStyle::Field { self.site_url.with_implied_base(link) } else { link };
                let mut candidates = self.site_url.list_candidates(link, from);
                if !candidates.is_empty() {
                    candidates.insert(0, links::find_page_resource(link, from));
                }
                return candidates;
            }
        };
        vec![Some(Address::new(AddressKind::File, name + &anchor.unwrap_or_default()))]
    }

    fn format_link(&self, link: Link, from: &Document, target: &Address) -> Option<String> {
        match target.kind {
            _ if link.target.starts_with('#') => None,
            AddressKind::File if is_internal_link(link) => {
                Some(links::replace_path(link, &format!("@/{}", target.text.split('#').next()?)))
            }
            _ if is_internal_link(link) => None,
            AddressKind::File => links::format_page_resource(link, from, target),
            _ if link.style == LinkStyle::Field => {
                self.site_url.format_link(self.site_url.with_implied_base(link), from, target)
            }
            _ => self.site_url.format_link(link, from, target),
        }
    }

    fn get_requirement(&self, link: Link, _: &Document) -> Requirement {
        let is_own_anchor = link.target.starts_with('#') && self.get_checked_anchor(link).is_some();
        let is_checked = is_own_anchor || is_internal_link(link) && !self.allows_broken_links;
        if is_checked { Requirement::Built } else { Requirement::None }
    }

    fn classify_field(&self, _: &Document, key: FieldKey, text: &str) -> Option<LinkStyle> {
        if text.starts_with("@/") && !text.contains(char::is_whitespace) {
            Some(LinkStyle::Reference)
        } else {
            links::classify_field(key, text)
        }
    }

    fn scan_body(&self, document: &Document) -> BodyScan {
        let text = document.get_body();
        let mut scan = match self.untemplated_files.contains(&document.name) {
            true => BodyScan { links: find_markdown_targets(text), ..BodyScan::default() },
            false => tera::scan_tera(text, self.has_shortcodes),
        };
        let templates = ["template", "page_template"]
            .into_iter()
            .filter(|_| self.templates.is_none())
            .filter_map(|key| document.get_text(key));
        scan.tags.extend(templates.map(|template| format!("the template {template}")));
        scan
    }

    fn find_script(&self, document: &Document, scan: &BodyScan) -> Option<Vec<Hazard>> {
        Some(templates::find_script(document, scan, scan_commonmark))
    }

    fn check_fields(&self, document: &Document) -> Vec<(String, String)> {
        if document.kind != Kind::Page {
            return Vec::new();
        }
        let types = [COMMON_TYPES, if document.is_section() { SECTION_TYPES } else { PAGE_TYPES }].concat();
        let mut problems = check_types(document.fields, &types, false);
        problems.extend(self.check_taxonomies(document));
        let is_known = |name: &str| {
            !document.is_section() || name == "body" || types.iter().any(|(key, _)| *key == name)
        };
        let unknown = document.fields.keys().filter(|name| !is_known(name));
        problems.extend(
            unknown.map(|name| (name.clone(), "must be left out of a section, or go into `extra`".into())),
        );
        for key in ["template", "page_template"] {
            if let Some((template, known)) = document.get_text(key).zip(self.templates.as_ref())
                && !known.iter().any(|name| name == template)
            {
                problems.push((key.into(), format!("must be one of: {}", known.join(", "))));
            }
        }
        problems
    }

    fn get_redirect_field(&self) -> Option<RedirectField> {
        Some(RedirectField { kind: Kind::Page, name: "aliases" })
    }

    fn format_redirect(&self, url: &str, _: &Document) -> Option<String> {
        self.site_url.strip_base_path(url).map(str::to_owned)
    }

    fn parse_redirect(&self, text: &str, _: &Document) -> Option<String> {
        Some(self.site_url.join(text))
    }

    /// Zola copies only the files in a page's own directory.
    fn get_parent_suffix(&self, parent: &Document, child: Kind) -> Option<&'static str> {
        (child == Kind::File && !parent.is_index()).then_some("/index.md")
    }
}
