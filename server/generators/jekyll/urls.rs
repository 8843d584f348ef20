//! The URLs that Jekyll gives to pages, posts, collections and files.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Jekyll, POSTS, split_post_name};
use crate::{
    content::{Document, Kind},
    generators::shared::{
        config::{format_scalar, get_time_zone},
        dates::parse_time,
        slugs::join_words,
    },
};

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r":([a-z]+(?:_[a-z]+)*)").expect("the pattern is valid"));
const STYLES: [(&str, &str); 5] = [
    ("date", "/:categories/:year/:month/:day/:title:output_ext"),
    ("pretty", "/:categories/:year/:month/:day/:title/"),
    ("ordinal", "/:categories/:year/:y_day/:title:output_ext"),
    ("weekdate", "/:categories/:year/W:week/:short_day/:title:output_ext"),
    ("none", "/:categories/:title:output_ext"),
];
/// Each date placeholder, and its `strftime` format.
const DATE_PLACEHOLDERS: [(&str, &str); 17] = [
    ("year", "%Y"),
    ("short_year", "%y"),
    ("month", "%m"),
    ("i_month", "%-m"),
    ("short_month", "%b"),
    ("long_month", "%B"),
    ("day", "%d"),
    ("i_day", "%-d"),
    ("y_day", "%j"),
    ("w_year", "%G"),
    ("week", "%V"),
    ("w_day", "%u"),
    ("short_day", "%a"),
    ("long_day", "%A"),
    ("hour", "%H"),
    ("minute", "%M"),
    ("second", "%S"),
];
/// What `:title` keeps of a name, beside letters and digits.
const TITLE_PUNCTUATION: &str = "._~!$&'()+,;=@";

impl Jekyll {
    fn get_value<'a>(&'a self, document: &Document<'a>, key: &str) -> Option<&'a Value> {
        document.fields.get(key).or_else(|| self.get_default(&document.name, key))
    }

    fn get_post_pattern(&self) -> &str {
        let style = STYLES.iter().find(|(name, _)| *name == self.permalink || self.permalink.is_empty());
        style.map_or(&self.permalink, |(_, pattern)| pattern)
    }

    /// What the site's style adds to the path of a page that is no post.
    fn get_page_ending(&self) -> &'static str {
        let pattern = self.get_post_pattern();
        ["/", ":output_ext"]
            .into_iter()
            .find(|ending| pattern.ends_with(ending) && self.permalink != "weekdate")
            .unwrap_or_default()
    }

    /// Those of the directories above `_posts`, and then those in the front matter, each once.
    fn list_categories(&self, document: &Document) -> Vec<String> {
        let name = self.get_relative_name(&document.name);
        let directories = name.split_once("_posts/").map_or("", |(directories, _)| directories);
        let mut categories: Vec<_> = directories.split_terminator('/').map(str::to_owned).collect();
        let lists = [self.get_default(&document.name, "categories"), document.fields.get("categories")];
        for (value, is_list) in
            lists.map(|list| (list, true)).into_iter().chain([(self.get_value(document, "category"), false)])
        {
            match value {
                Some(Value::String(words)) if is_list => {
                    categories.extend(words.split_whitespace().map(str::to_owned))
                }
                Some(Value::Array(items)) => categories.extend(items.iter().filter_map(format_scalar)),
                other => categories.extend(other.and_then(format_scalar)),
            }
        }
        let mut seen = std::collections::HashSet::new();
        categories
            .into_iter()
            .map(|category| category.to_lowercase())
            .filter(|category| seen.insert(category.clone()))
            .collect()
    }

    fn expand_placeholder(
        &self,
        placeholder: &str,
        document: &Document,
        collection: Option<&str>,
    ) -> Option<String> {
        let stem = self.get_relative_name(&document.name).rsplit_once('.')?.0;
        let (directory, base_name) = stem.rsplit_once('/').unwrap_or(("", stem));
        let (name_date, name_slug) =
            split_post_name(base_name).map_or((None, base_name), |(date, slug)| (Some(date), slug));
        let slug =
            || self.get_value(document, "slug").and_then(format_scalar).unwrap_or(name_slug.to_owned());
        Some(match (placeholder, collection) {
            ("output_ext", _) => ".html".into(),
            ("basename", None) => base_name.into(),
            ("path", None) => directory.into(),
            (_, None) => return None,
            ("path", Some(label)) => stem.replacen(&format!("_{label}/"), "", 1),
            ("collection", Some(label)) => label.into(),
            ("name", _) => join_words(base_name, "").to_lowercase(),
            ("title", _) => join_words(&slug(), TITLE_PUNCTUATION),
            ("slug", _) => join_words(&slug(), "").to_lowercase(),
            ("categories", _) => self.list_categories(document).join("/"),
            ("slugified_categories", _) => self
                .list_categories(document)
                .iter()
                .map(|category| join_words(category, ""))
                .collect::<Vec<_>>()
                .join("/"),
            _ => {
                let zone = get_time_zone(self.time_zone.as_deref());
                let time = parse_time(document.get_text("date").or(name_date)?, &zone)?.with_time_zone(zone);
                time.strftime(DATE_PLACEHOLDERS.iter().find(|(name, _)| *name == placeholder)?.1).to_string()
            }
        })
    }

    /// Without the base path.
    pub(super) fn build_relative_url(&self, document: &Document) -> Option<String> {
        let name = self.get_relative_name(&document.name);
        let collection = self.find_collection(&document.name);
        let is_copied = document.kind == Kind::File
            || document.lacks_front_matter && collection != Some(POSTS) && !self.has_optional_front_matter;
        match collection {
            _ if document.kind == Kind::Site || name.split('/').any(|segment| segment == "_drafts") => {
                return None;
            }
            Some(POSTS) if is_copied => return None,
            Some(_) if is_copied => return name.strip_prefix('_').map(str::to_owned),
            None if is_copied => return Some(name.to_owned()),
            _ => {}
        }
        let own_pattern = self.get_value(document, "permalink").and_then(Value::as_str);
        let pattern = match (
            own_pattern.or_else(|| self.collections.get(collection?)?.permalink.as_deref()),
            collection,
        ) {
            (Some(pattern), _) => pattern.to_owned(),
            (None, Some(POSTS)) => self.get_post_pattern().to_owned(),
            (None, Some(_)) => format!("/:collection/:path{}", self.get_page_ending()),
            (None, None) if name.rsplit('/').next()?.rsplit_once('.')?.0 == "index" => "/:path/".into(),
            (None, None) => format!("/:path/:basename{}", self.get_page_ending()),
        };
        let mut url = String::new();
        let mut copied_until = 0;
        for parts in PLACEHOLDER.captures_iter(&pattern) {
            let value = self.expand_placeholder(parts.get(1)?.as_str(), document, collection)?;
            url.extend([pattern.get(copied_until..parts.get(0)?.start())?, &value]);
            copied_until = parts.get(0)?.end();
        }
        Some(url + pattern.get(copied_until..)?)
    }
}
