//! Finds the code in a text, where links and markup are literal text.

use std::{ops::Range, sync::LazyLock};

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

use super::{diff::slice_range, markdown::parse_markdown};

static BARE_URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(?:://|www\.)\S*").expect("the pattern is valid"));
/// The rest of a line from a directive such as `:::note[Title]`.
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t>*+.)\d-]*::[^\n]*|:[A-Za-z][\w-]*[\[{][^\n]*").expect("the pattern is valid")
});

/// Those of the inline code `spans` in `text` whose first backtick a bare URL or a directive would take in another
/// dialect. What follows is no code sample there.
pub(crate) fn find_ambiguous_code_spans(
    text: &str,
    spans: impl IntoIterator<Item = Range<usize>>,
) -> Vec<String> {
    let [urls, directives] = [&BARE_URL, &DIRECTIVE]
        .map(|pattern| Vec::from_iter(pattern.find_iter(text).map(|found| found.range())));
    let is_ambiguous = |span: &Range<usize>| {
        let code = slice_range(text, span);
        is_within_ranges(&urls, span.start)
            || is_within_ranges(&directives, span.start) && code.contains([']', '}', '\n'])
            || code.lines().skip(1).any(|line| line.contains("::"))
    };
    let spans = spans.into_iter().filter(is_ambiguous);
    spans.map(|span| format!("{} directly after a URL or in a directive", slice_range(text, &span))).collect()
}

/// The ranges of `text` that are code, in Markdown or HTML, in order.
pub(crate) fn find_code_ranges(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut code_start = None;
    for (event, range) in
        parse_markdown(text, Options::empty()).into_iter().flat_map(Parser::into_offset_iter)
    {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) if code_start.is_none() => ranges.push(range),
            Event::Html(_) | Event::InlineHtml(_) => {
                let html = slice_range(text, &range);
                for (offset, _) in html.match_indices('<') {
                    let tag = slice_range(html, &(offset..html.len()));
                    if tag.starts_with("<code") {
                        code_start.get_or_insert(range.start + offset);
                    } else if tag.starts_with("</code") {
                        ranges.extend(code_start.take().map(|start| start..range.start + offset));
                    }
                }
            }
            _ => {}
        }
    }
    ranges
}

/// Whether `offset` lies in one of the ordered `ranges`.
pub(crate) fn is_within_ranges(ranges: &[Range<usize>], offset: usize) -> bool {
    ranges
        .get(ranges.partition_point(|range| range.end <= offset))
        .is_some_and(|range| range.contains(&offset))
}
