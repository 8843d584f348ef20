//! Finds the tags of Liquid, Tera and Jinja, in linear time.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::content::{BodyScan, slice_range};

static OPENING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[{%#]").expect("the pattern is valid"));
static RAW_END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{%-?\s*endraw\b").expect("the pattern is valid"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delimiter {
    /// `{{ }}`
    Output,
    /// `{% %}`
    Statement,
    /// `{# #}`
    Comment,
}

pub(crate) struct BraceTag<'a> {
    pub(crate) delimiter: Delimiter,
    pub(crate) range: Range<usize>,
    /// What is between the delimiters, without the space and the dashes that trim space.
    pub(crate) content: &'a str,
    pub(crate) content_start: usize,
}

impl<'a> BraceTag<'a> {
    /// Its first word, and the range of what follows.
    pub(crate) fn split_name(&self) -> (&'a str, Range<usize>) {
        let length = self
            .content
            .find(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
            .unwrap_or(self.content.len());
        (slice_range(self.content, &(0..length)), self.locate(length..self.content.len()))
    }

    /// The range in the whole text of `range` in its content.
    pub(crate) fn locate(&self, range: Range<usize>) -> Range<usize> {
        self.content_start + range.start..self.content_start + range.end
    }
}

#[derive(Default)]
pub(crate) struct BraceTags<'a> {
    pub(crate) tags: Vec<BraceTag<'a>>,
    /// The offsets of the openings that nothing closes.
    pub(crate) unclosed: Vec<usize>,
}

/// The tags in `text` whose opening `is_tag` accepts by its offset. With `honours_raw`, there are none between `raw`
/// and `endraw`.
pub(crate) fn find_brace_tags(
    text: &str,
    honours_raw: bool,
    is_tag: impl Fn(Delimiter, usize) -> bool,
) -> BraceTags<'_> {
    let mut found = BraceTags::default();
    // The kinds of which no closing is left.
    let mut exhausted = Vec::new();
    let mut offset = 0;
    while let Some(opening) = OPENING.find_at(text, offset) {
        let (delimiter, closing) = match opening.as_str() {
            "{{" => (Delimiter::Output, "}}"),
            "{%" => (Delimiter::Statement, "%}"),
            _ => (Delimiter::Comment, "#}"),
        };
        offset = opening.start() + 1;
        if !is_tag(delimiter, opening.start()) {
            continue;
        }
        let rest =
            Some(slice_range(text, &(opening.end()..text.len()))).filter(|_| !exhausted.contains(&delimiter));
        let Some((inside, _)) = rest.and_then(|rest| rest.split_once(closing)) else {
            exhausted.extend(rest.map(|_| delimiter));
            found.unclosed.push(opening.start());
            continue;
        };
        offset = opening.end() + inside.len() + closing.len();
        let trimmed_start = inside.strip_prefix('-').unwrap_or(inside).trim_start();
        let content = trimmed_start.strip_suffix('-').unwrap_or(trimmed_start).trim_end();
        let content_start = opening.end() + inside.len() - trimmed_start.len();
        found.tags.push(BraceTag { delimiter, range: opening.start()..offset, content, content_start });
        // Liquid ends a raw block at this tag, and Tera does not.
        if honours_raw && content.starts_with("endraw") && content != "endraw" {
            found.unclosed.push(opening.start());
        }
        if honours_raw && delimiter == Delimiter::Statement && content == "raw" {
            offset = RAW_END.find_at(text, offset).map_or(text.len(), |end| end.start());
        }
    }
    found
}

/// Takes each tag in double braces in `text` for code, and the opening of each one that is not closed.
pub(crate) fn scan_braces(text: &str) -> BodyScan {
    let found = find_brace_tags(text, false, |delimiter, _| delimiter != Delimiter::Comment);
    let template_ranges: Vec<_> = found.tags.into_iter().map(|tag| tag.range).collect();
    let ranges =
        template_ranges.iter().cloned().chain(found.unclosed.into_iter().map(|start| start..start + 2));
    BodyScan {
        code: ranges.map(|range| slice_range(text, &range).to_owned()).collect(),
        template_ranges,
        ..BodyScan::default()
    }
}
