//! The anchors of a page. Zola's build fails on a link to one that is missing.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use pulldown_cmark::{Event, Options, Tag, TagEnd};
use regex::Regex;

use super::SlugStrategy;
use crate::content::parse_markdown;

static HTML_ANCHOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)\s(?:id|name) *= *["']*([^\s"'>]+)"#).expect("the pattern is valid"));

pub(super) fn list_anchors(text: &str, strategy: SlugStrategy) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    // By slug: the number that its next repetition gets.
    let mut next_numbers = HashMap::<String, usize>::new();
    let mut heading = None;
    for event in parse_markdown(text, Options::ENABLE_HEADING_ATTRIBUTES | Options::ENABLE_FOOTNOTES)
        .into_iter()
        .flatten()
    {
        match event {
            Event::Start(Tag::Heading { id: Some(id), .. } | Tag::FootnoteDefinition(id)) => {
                _ = anchors.insert(id.into_string())
            }
            Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
            Event::Text(words) | Event::Code(words) => heading.iter_mut().for_each(|title| *title += &words),
            Event::End(TagEnd::Heading(_)) => {
                let Some(title) = heading.take() else { continue };
                let slug = match strategy {
                    SlugStrategy::On => slug::slugify(title),
                    SlugStrategy::Safe | SlugStrategy::Off => {
                        title.replace(|c: char| c.is_ascii_whitespace(), "_")
                    }
                };
                let number = next_numbers.entry(slug.clone()).or_default();
                while !anchors.insert(if *number == 0 { slug.clone() } else { format!("{slug}-{number}") }) {
                    *number += 1;
                }
            }
            Event::Html(html) | Event::InlineHtml(html) => {
                anchors.extend(
                    HTML_ANCHOR
                        .captures_iter(&html)
                        .filter_map(|parts| Some(parts.get(1)?.as_str().to_owned())),
                );
            }
            _ => {}
        }
    }
    anchors
}
