//! The URLs that Hugo gives to pages and files.

use std::sync::LazyLock;

use jiff::ZonedDateTime;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Hugo, exclusion::is_rendered};
use crate::{
    content::Document,
    generators::shared::{
        config::{compile_glob, format_scalar, get_ignoring_case, get_time_zone},
        dates::parse_time,
        slugs::is_word_character,
    },
};

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r":([a-zA-Z0-9]+)(?:\[([^\]]*)\])?").expect("the pattern is valid"));
/// The first of these with a valid date is the page's.
const DATE_KEYS: [&str; 6] = ["date", "publishdate", "pubdate", "published", "lastmod", "modified"];
/// Each date token, and its `strftime` format. The numbers and months are those of Go's layouts.
const DATE_TOKENS: [(&str, &str); 15] = [
    ("year", "%Y"),
    ("month", "%m"),
    ("monthname", "%B"),
    ("day", "%d"),
    ("weekday", "%w"),
    ("weekdayname", "%A"),
    ("yearday", "%-j"),
    ("2006", "%Y"),
    ("06", "%y"),
    ("01", "%m"),
    ("1", "%-m"),
    ("02", "%d"),
    ("2", "%-d"),
    ("Jan", "%b"),
    ("January", "%B"),
];

/// A URL pattern, and the pages that it is for. A condition of `None` holds for all.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Permalink {
    pub(super) pattern: String,
    pub(super) section: Option<String>,
    /// This and the following are globs.
    pub(super) path: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) language: Option<String>,
}

impl Permalink {
    fn applies_to(&self, document: &Document) -> bool {
        let path = document.path.as_str().to_lowercase();
        let kind = if document.is_section() { "section" } else { "page" };
        let matches = |glob: &Option<String>, text: &str| match glob {
            Some(glob) if glob.contains(['*', '{', '[', '?']) => {
                compile_glob(glob, true).is_some_and(|glob| glob.is_match(text))
            }
            other => other.as_ref().is_none_or(|literal| literal == text),
        };
        let is_in_section = |section: &String| match section.as_str() {
            "" => document.path.names().count() == 1,
            _ => format!("{path}/").starts_with(&format!("/{section}/")),
        };
        self.section.as_ref().is_none_or(is_in_section)
            && matches(&self.kind, kind)
            && matches(&self.language, document.get_language_code())
            && matches(&self.path, &path)
    }
}

fn get_text(document: &Document, key: &str) -> Option<String> {
    get_ignoring_case(document.fields, key).and_then(format_scalar)
}

/// The part of `sections` that `slice` names: `1`, `1:`, `:last` and so on.
fn slice_sections(sections: &[&str], slice: Option<&str>) -> Option<String> {
    let parse = |bound: &str, default: usize| match bound.trim() {
        "" => Some(default),
        "last" => sections.len().checked_sub(1),
        number => number.parse::<usize>().ok().map(|number| number.min(sections.len())),
    };
    let range = match slice.unwrap_or(":").split_once(':') {
        Some((start, end)) => parse(start, 0)?..parse(end, sections.len())?,
        None => parse(slice?, 0).map(|index| index..index + 1)?,
    };
    Some(sections.get(range).unwrap_or_default().join("/"))
}

impl Hugo {
    /// Keeps the characters that Hugo allows in a path, with a hyphen for each run of spaces.
    fn sanitize(&self, text: &str) -> String {
        let mut path = String::new();
        let mut needs_hyphen = false;
        for character in text.chars() {
            if is_word_character(character) || "./\\_+~-@".contains(character) {
                path.extend((std::mem::take(&mut needs_hyphen) && character != '-').then_some('-'));
                path.push(character);
            } else if character.is_whitespace() && !path.is_empty() && !path.ends_with('-') {
                needs_hyphen = true;
            }
        }
        if self.keeps_path_case { path } else { path.to_lowercase() }
    }

    /// The date at the start of the page's name, and the rest of that, if the configuration says to read them.
    fn split_dated_name<'a>(&self, document: &Document<'a>) -> Option<(&'a str, &'a str)> {
        let (date, rest) = document.path.name().split_at_checked(10).filter(|_| self.reads_file_dates)?;
        date.parse::<jiff::civil::Date>().ok().map(|_| (date, rest.trim_matches([' ', '-', '_'])))
    }

    fn get_slug(&self, document: &Document) -> Option<String> {
        let from_name = || {
            self.split_dated_name(document).map(|(_, slug)| slug.to_owned()).filter(|slug| !slug.is_empty())
        };
        get_text(document, "slug").map(|slug| slug.trim_matches('-').to_owned()).or_else(from_name)
    }

    fn get_date(&self, document: &Document) -> Option<ZonedDateTime> {
        let zone = get_time_zone(self.dates.time_zone.as_deref());
        let own = DATE_KEYS.iter().filter_map(|key| get_text(document, key));
        let mut dates =
            self.split_dated_name(document).map(|(date, _)| date.to_owned()).into_iter().chain(own);
        dates
            .find_map(|date| parse_time(&date, &zone))
            .or_else(|| jiff::civil::date(1, 1, 1).to_zoned_datetime(zone).ok())
    }

    /// `None` if `pattern` has a token that depends on other pages.
    fn expand_pattern(&self, pattern: &str, document: &Document) -> Option<String> {
        let mut sections: Vec<_> = document.path.names().collect();
        let name = if document.is_section() { "" } else { sections.pop().unwrap_or_default() };
        let title = || get_text(document, "title").unwrap_or_default().replace('/', "-");
        let mut path = String::new();
        let mut copied_until = 0;
        for token in TOKEN.captures_iter(pattern) {
            let value = match token.get(1)?.as_str() {
                "title" => title(),
                "slug" => self.get_slug(document).unwrap_or_else(title),
                "filename" => name.to_owned(),
                "contentbasename" => document.path.name().to_owned(),
                "slugorfilename" => self.get_slug(document).unwrap_or(name.to_owned()),
                "slugorcontentbasename" => self.get_slug(document).unwrap_or(document.path.name().to_owned()),
                "section" => sections.first().copied().unwrap_or_default().to_owned(),
                "sections" => slice_sections(&sections, token.get(2).map(|slice| slice.as_str()))?,
                other => self
                    .get_date(document)?
                    .strftime(DATE_TOKENS.iter().find(|(name, _)| *name == other)?.1)
                    .to_string(),
            };
            path.extend([pattern.get(copied_until..token.get(0)?.start())?, &self.sanitize(&value)]);
            copied_until = token.get(0)?.end();
        }
        Some(path + pattern.get(copied_until..)?)
    }

    pub(super) fn build_page_url(&self, document: &Document) -> Option<String> {
        if !is_rendered(document.fields) {
            return None;
        }
        let prefix = self.get_language_prefix(document);
        if document.path.is_root() {
            return Some(self.site_url.join(&format!("{prefix}/")));
        }
        if let Some(url) = get_text(document, "url") {
            let url = self.expand_pattern(&url, document)?;
            let prefix = if url.starts_with('/') { "" } else { &prefix };
            return Some(
                self.site_url.join(&format!("{prefix}/{url}{}", if url.contains('.') { "" } else { "/" })),
            );
        }
        let path = match self.permalinks.iter().find(|permalink| permalink.applies_to(document)) {
            Some(permalink) => self.expand_pattern(&permalink.pattern, document)?,
            None => match self.get_slug(document).filter(|_| !document.is_section()) {
                Some(slug) => document.path.parent()?.prefix() + &slug,
                None => document.path.to_string(),
            },
        };
        let path = self.sanitize(path.trim_matches('/'));
        let section = document.path.names().next().unwrap_or_default().to_lowercase();
        let is_ugly = self.ugly_sections.iter().any(|ugly| ugly.is_empty() || *ugly == section);
        let ending = if is_ugly && !document.is_section() { ".html" } else { "/" };
        Some(self.site_url.join(&format!("{prefix}/{path}{ending}")))
    }

    /// Where a file is served unless its page has a slug or a pattern, which only a relative link follows.
    pub(super) fn build_file_url(&self, document: &Document) -> Option<String> {
        let directory = self.sanitize(&document.path.parent()?.prefix());
        Some(self.site_url.join(&format!(
            "{}{directory}{}",
            self.get_language_prefix(document),
            document.path.name()
        )))
    }
}
