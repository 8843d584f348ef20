//! The line of text that is shown with a search's hit.

use regex::Regex;

use crate::content::{
    Fields, Search,
    model::entry::collect_texts,
    text::diff::{slice_after, slice_before},
};

impl Search {
    /// Returns a function that builds a snippet from fields: around the first word that was searched for, or else from their
    /// longest text.
    pub(crate) fn create_snippet_builder(&self) -> impl Fn(&Fields) -> String + use<> {
        let pattern = Regex::new(&format!("(?i){}", self.parse_words().join("|"))).ok();
        move |fields| build_snippet(pattern.as_ref(), fields)
    }
}

fn build_snippet(pattern: Option<&Regex>, fields: &Fields) -> String {
    let mut texts: Vec<_> = fields
        .iter()
        .filter(|(name, _)| *name != "title")
        .flat_map(|(_, value)| collect_texts(value))
        .collect();
    texts.sort_by_key(|text| std::cmp::Reverse(text.len()));

    let hit =
        pattern.and_then(|pattern| texts.iter().find_map(|text| Some((*text, pattern.find(text)?.start()))));
    let (text, offset) = hit.unwrap_or((texts.first().copied().unwrap_or_default(), 0));
    let lead = slice_before(text, offset, 60);
    let rest = slice_after(text, offset, 140);
    let lead =
        lead.split_once(char::is_whitespace).filter(|_| lead.len() < offset).map_or(lead, |(_, words)| words);
    let line = format!("{lead}{rest}").split_whitespace().collect::<Vec<_>>().join(" ");
    let ellipsis = |is_truncated: bool| if is_truncated { "…" } else { "" };
    format!("{}{line}{}", ellipsis(lead.len() < offset), ellipsis(offset + rest.len() < text.len()))
}
