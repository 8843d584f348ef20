//! Finds the targets of the links in a text, in linear time: in Markdown, in HTML, in Hugo's and Jekyll's template
//! tags, and in Kirby's tags.

use std::{convert::Infallible, ops::Range, sync::LazyLock};

use html5gum::{
    Span, Tokenizer,
    emitters::callback::{CallbackEmitter, CallbackEvent},
};
use pulldown_cmark::{Event, Options, Tag, TagEnd};
use regex::Regex;

use super::{
    code::{find_code_ranges, is_within_ranges},
    diff::slice_range,
    markdown::parse_markdown,
};
use crate::content::{LinkSpan, LinkStyle};

// A search with these patterns reads past a match only as far as the next delimiter, so all of them together are linear.
static TEMPLATE_ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:([A-Za-z_-]+)\s*=\s*)?(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"'%=]+))"#)
        .expect("the pattern is valid")
});
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^ {0,3}\[[^\]\n^][^\]\n]*\]:[ \t]*\S+(?:[ \t]+["'(].*)?$"#)
        .expect("the pattern is valid")
});
static KIRBY_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\((?:link|image|file):\s*([^\s()]+)").expect("the pattern is valid"));

/// The targets in Markdown and in its HTML, in order. Links in code are left out.
pub(crate) fn find_markdown_targets(text: &str) -> Vec<LinkSpan> {
    let mut finder = TargetFinder { text, targets: Vec::new() };
    if ["](", "]:", "href", "src"].iter().any(|part| text.contains(part)) {
        finder.find_in_markdown(0..text.len(), true);
    }
    // The parser drops a label's second definition, which is the one that MkDocs and Jekyll use.
    let known_starts: std::collections::HashSet<_> =
        finder.targets.iter().map(|target| target.range.start).collect();
    let definitions =
        DEFINITION.find_iter(text).filter_map(|line| find_destination(text, line.range(), "]:"));
    let mut repeated = TargetFinder { text, targets: Vec::new() };
    for range in definitions.filter(|range| !known_starts.contains(&range.start)) {
        repeated.add_target(range, LinkStyle::Markdown);
    }
    remove_targets_in_code(text, &mut repeated.targets);
    finder.targets.extend(repeated.targets);
    // The Markdown parser skips only Markdown's own code.
    if text.contains("<code") {
        remove_targets_in_code(text, &mut finder.targets);
    }
    remove_overlaps(finder.targets)
}

/// Like [`find_markdown_targets`], with the targets in the tags of Hugo, Jekyll and Kirby.
pub(crate) fn find_targets_in_any_dialect(text: &str) -> Vec<LinkSpan> {
    let mut finder = TargetFinder { text, targets: Vec::new() };
    finder.find_in_template_tags();
    for target in KIRBY_TAG.captures_iter(text).filter_map(|tag| tag.get(1)) {
        finder.add_target(target.range(), LinkStyle::Reference);
    }
    remove_targets_in_code(text, &mut finder.targets);
    finder.targets.extend(find_markdown_targets(text));
    remove_overlaps(finder.targets)
}

fn remove_targets_in_code(text: &str, targets: &mut Vec<LinkSpan>) {
    if !targets.is_empty() {
        let code = find_code_ranges(text);
        targets.retain(|target| !is_within_ranges(&code, target.range.start));
    }
}

/// Sorts `targets`. Of those that overlap, the first stays.
pub(crate) fn remove_overlaps(mut targets: Vec<LinkSpan>) -> Vec<LinkSpan> {
    targets.sort_by_key(|target| target.range.start);
    let mut end = 0;
    targets.retain(|target| {
        let is_kept = target.range.start >= end && !target.range.is_empty();
        end = if is_kept { target.range.end } else { end };
        is_kept
    });
    targets
}

/// The destination that follows the first `separator` in `range` of `text`.
pub(crate) fn find_destination(text: &str, range: Range<usize>, separator: &str) -> Option<Range<usize>> {
    let source = slice_range(text, &range);
    let is_unescaped = |index: &usize| {
        source.bytes().take(*index).rev().take_while(|byte| *byte == b'\\').count().is_multiple_of(2)
    };
    let index = source.match_indices(separator).map(|(index, _)| index).find(is_unescaped)?;
    let rest = slice_range(source, &(index + separator.len()..source.len())).trim_start_matches([' ', '\t']);
    // On a new line, the markers of a block quote come first.
    let rest = if rest.starts_with(['\r', '\n']) {
        rest.trim_start_matches([' ', '\t', '\r', '\n', '>'])
    } else {
        rest
    };
    let (rest, length) = match rest.strip_prefix('<') {
        Some(inside) => (inside, inside.find('>')),
        None => (rest, rest.find(|c: char| c.is_ascii_whitespace())),
    };
    let start = range.end - rest.len();
    Some(start..start + length.unwrap_or(rest.len()))
}

fn is_link_attribute(name: &[u8]) -> bool {
    matches!(name.rsplit(|byte| b"-:".contains(byte)).next(), Some(b"href" | b"src"))
}

fn shift_range(range: Range<usize>, offset: usize) -> Range<usize> {
    range.start + offset..range.end + offset
}

struct TargetFinder<'a> {
    text: &'a str,
    targets: Vec<LinkSpan>,
}

impl TargetFinder<'_> {
    /// A target with template code in it is known only when the site is built.
    fn add_target(&mut self, range: Range<usize>, style: LinkStyle) {
        if !slice_range(self.text, &range).contains(['{', '\n']) {
            self.targets.push(LinkSpan { range, style });
        }
    }

    fn find_in_markdown(&mut self, range: Range<usize>, reads_html: bool) {
        let Some(parser) = parse_markdown(slice_range(self.text, &range), Options::ENABLE_FOOTNOTES) else {
            return;
        };
        for (_, definition) in parser.reference_definitions().iter() {
            self.add_destination(
                shift_range(definition.span.clone(), range.start),
                "]:",
                LinkStyle::Markdown,
            );
        }
        // The parser gives the range of a whole link. Its destination follows the last event in its text.
        let mut text_end = 0;
        for (event, event_range) in parser.into_offset_iter() {
            let event_range = shift_range(event_range, range.start);
            match event {
                Event::Start(Tag::Link { .. } | Tag::Image { .. }) => {
                    text_end = event_range.start;
                    continue;
                }
                Event::End(tag @ (TagEnd::Link | TagEnd::Image))
                    if slice_range(self.text, &event_range).ends_with(')') =>
                {
                    let style = if tag == TagEnd::Image { LinkStyle::Image } else { LinkStyle::Markdown };
                    self.add_destination(text_end..event_range.end - 1, "](", style);
                }
                Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) if reads_html => {
                    self.find_in_html(event_range.clone());
                }
                _ => {}
            }
            text_end = event_range.end;
        }
    }

    fn add_destination(&mut self, range: Range<usize>, separator: &str, style: LinkStyle) {
        if let Some(destination) = find_destination(self.text, range, separator) {
            self.add_target(destination, style);
        }
    }

    fn find_in_html(&mut self, range: Range<usize>) {
        let mut is_in_link_attribute = false;
        let html = slice_range(self.text, &range);
        let emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, span: Span<usize>| {
            let span = shift_range(span.start..span.end, range.start);
            match event {
                CallbackEvent::AttributeName { name } => is_in_link_attribute = is_link_attribute(name),
                CallbackEvent::AttributeValue { .. } if is_in_link_attribute => {
                    self.add_target(span, LinkStyle::Html)
                }
                CallbackEvent::String { .. } => self.find_in_html_text(span),
                _ => {}
            }
            None::<Infallible>
        });
        let Ok(()) = Tokenizer::new_with_emitter(html, emitter).finish();
    }

    /// kramdown and Python-Markdown can read the text inside an HTML block as Markdown.
    fn find_in_html_text(&mut self, range: Range<usize>) {
        let mut line_end = range.start;
        for line in slice_range(self.text, &range).split_inclusive('\n') {
            line_end += line.len();
            if line.contains("](") {
                self.find_in_markdown(line_end - line.trim_start().len()..line_end, false);
            }
        }
    }

    fn find_in_template_tags(&mut self) {
        for (opening, closing) in [("{{<", ">}}"), ("{{%", "%}}"), ("{%", "%}")] {
            let mut rest = self.text;
            while let Some((_, after_opening)) = rest.split_once(opening)
                && let Some((inside, after_closing)) = after_opening.split_once(closing)
            {
                // An opening that is never closed must not swallow the next tag.
                let inside = inside.rsplit(opening).next().unwrap_or(inside).trim_start_matches('-');
                let end = self.text.len() - after_closing.len() - closing.len();
                self.find_in_template_arguments(end - inside.len()..end);
                rest = after_closing;
            }
        }
    }

    fn find_in_template_arguments(&mut self, range: Range<usize>) {
        let mut tag_name = "";
        for (index, argument) in TEMPLATE_ARGUMENT.captures_iter(slice_range(self.text, &range)).enumerate() {
            let key = argument.get(1).map_or("", |key| key.as_str());
            let quoted_value = argument.get(2).or(argument.get(3));
            let Some(value) = quoted_value.or(argument.get(4)) else { continue };
            let is_target = match (tag_name, key) {
                ("link", "") => index == 1 && quoted_value.is_none(),
                ("ref" | "relref", "") => index == 1 && quoted_value.is_some(),
                ("ref" | "relref", "path") => quoted_value.is_some(),
                _ => quoted_value.is_some() && is_link_attribute(key.as_bytes()),
            };
            if is_target {
                self.add_target(shift_range(value.range(), range.start), LinkStyle::Reference);
            }
            if index == 0 {
                tag_name = value.as_str();
            }
        }
    }
}
