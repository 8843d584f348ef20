//! The script check for kramdown and Python-Markdown. They differ from CommonMark in what is a code sample, and they
//! have attribute lists. So only the samples on which all agree are taken for code, and the rest is read as HTML.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser};
use regex::Regex;

use super::templates::parse_arguments;
use crate::content::{Hazard, parse_markdown, scan_html, scan_unknown_markdown, slice_range};

static ADMONITION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^( *)(?:!!!|\?\?\?|===)[+!]* ").expect("the pattern is valid"));
/// A language with options, or a list of classes.
static FENCE_INFO: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(?:[\w#.+-]*(?: *(?:title|hl_lines|linenums)="[^"]*")*|\{ *\.[\w. +-]+\})$"#)
        .expect("the pattern is valid")
});
static ATTRIBUTE_LIST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{:(?:[\w-]+:)?((?s:\\.|[^}])*=(?s:\\.|[^}])*)\}|\{((?:\\.|[^}\n])*=(?:\\.|[^}\n])*)\}")
        .expect("the pattern is valid")
});
/// Unlike CommonMark, these parsers take a target that has spaces.
static LINK_TARGET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\][(:]\s*<?([^\n"\]]+)"#).expect("the pattern is valid"));
const HARMLESS_ATTRIBUTES: [&str; 16] = [
    "class", "id", "width", "height", "title", "alt", "loading", "align", "target", "rel", "lang",
    "download", "style", "role", "hl_lines", "linenums",
];

/// `text` with each admonition and tab as a list item of the same length, so that a CommonMark parser reads their
/// indented content as Markdown.
pub(crate) fn mask_admonitions(text: &str) -> String {
    let mask = |marker: &regex::Captures| {
        let (all, [indent]) = marker.extract();
        format!("{indent}-   {}", "x".repeat(all.len() - indent.len() - 4))
    };
    ADMONITION.replace_all(text, mask).into_owned()
}

/// A fenced block whose end has not been read yet.
struct OpenFence<'a> {
    indent: &'a str,
    fence: &'a str,
    /// Whether every parser takes its first line for a fence.
    is_certain: bool,
    lines: String,
}

impl<'a> OpenFence<'a> {
    /// With `has_superfences`, a fence that is indented or has options is certain too.
    fn parse(line: &'a str, has_superfences: bool) -> Option<Self> {
        let (indent, rest) = line.split_at(line.len() - line.trim_start_matches(' ').len());
        let marker = rest.chars().next().filter(|marker| "`~".contains(*marker))?;
        let (fence, info) = rest.split_at(rest.len() - rest.trim_start_matches(marker).len());
        let is_basic = indent.is_empty() && !info.trim().contains([' ', '{']);
        let is_certain = FENCE_INFO.is_match(info.trim()) && (is_basic || has_superfences);
        (fence.len() >= 3 && !info.contains('`')).then(|| Self {
            indent,
            fence,
            is_certain,
            lines: line.to_owned(),
        })
    }

    /// Whether some parser ends the block at `line`.
    fn may_end_at(&self, line: &str) -> bool {
        let content = line.trim();
        let is_fence = content.starts_with(self.fence) && content.trim_matches(['`', '~']).is_empty();
        let is_near = line.len() - line.trim_start().len() < self.indent.len() + 4;
        is_fence && is_near || !content.is_empty() && !line.starts_with(self.indent)
    }
}

/// `text` without the fenced blocks that every parser takes for code.
fn remove_fenced_blocks(text: &str, has_superfences: bool) -> String {
    let mut kept = String::new();
    let mut open: Option<OpenFence> = None;
    // Once parsers disagree on a fence, they may pair all later ones differently.
    let mut is_in_step = true;
    for line in text.split_inclusive('\n') {
        match open.take() {
            Some(mut block) if !block.may_end_at(line) => {
                block.lines += line;
                open = Some(block);
            }
            Some(block) => {
                is_in_step &=
                    block.is_certain && line.trim_end().strip_prefix(block.indent) == Some(block.fence);
                kept.extend(if is_in_step { ["", "\n"] } else { [block.lines.as_str(), line] });
            }
            None => {
                open = OpenFence::parse(line, has_superfences);
                kept += if open.is_none() { line } else { "" };
            }
        }
    }
    kept + &open.map(|block| block.lines).unwrap_or_default()
}

/// `text` without the inline code that is on one line.
fn remove_inline_code(text: &str) -> String {
    let mut kept = String::new();
    let mut copied_until = 0;
    for (event, range) in
        parse_markdown(text, Options::empty()).into_iter().flat_map(Parser::into_offset_iter)
    {
        if matches!(event, Event::Code(_)) && !slice_range(text, &range).contains('\n') {
            kept.extend([slice_range(text, &(copied_until..range.start)), "code"]);
            copied_until = range.end;
        }
    }
    kept + slice_range(text, &(copied_until..text.len()))
}

/// The attribute lists in `text` that set more than a look or a size.
pub(crate) fn find_active_attribute_lists(text: &str) -> impl Iterator<Item = Hazard> {
    let is_harmless = |attributes: &str| {
        let is_known = |key: &str| {
            key.is_empty()
                || HARMLESS_ATTRIBUTES.contains(&key)
                || key.starts_with("data-")
                || key.starts_with("aria-")
        };
        let has_known_keys = parse_arguments(attributes, 0..attributes.len())
            .is_some_and(|all| all.iter().all(|one| is_known(one.key)));
        has_known_keys && scan_html(&format!("<a {attributes}>")).is_empty()
    };
    let lists = ATTRIBUTE_LIST.captures_iter(text).map(|list| list.extract());
    lists.filter(move |(_, [attributes])| !is_harmless(attributes)).map(|(list, _)| list.to_owned())
}

pub(crate) fn scan_loose_markdown(text: &str, has_superfences: bool) -> Vec<Hazard> {
    let masked = mask_admonitions(text);
    let prose = remove_inline_code(&remove_fenced_blocks(&masked, has_superfences));
    let mut hazards = scan_unknown_markdown(&masked);
    hazards.extend(scan_html(&prose));
    let encoded_targets = LINK_TARGET
        .captures_iter(&prose)
        .filter_map(|parts| parts.get(1))
        .filter(|target| target.as_str().contains('&'));
    hazards
        .extend(encoded_targets.flat_map(|target| scan_html(&format!("<a href=\"{}\">", target.as_str()))));
    // Python-Markdown deletes these two, and so joins what they separate.
    hazards.extend(text.matches(['\u{2}', '\u{3}']).map(|_| "a control character".to_owned()));
    hazards.extend(find_active_attribute_lists(&prose));
    // What CommonMark takes for an indented sample may be a paragraph with links.
    let unindented: Vec<_> = prose.lines().map(str::trim_start).collect();
    hazards.extend(scan_unknown_markdown(&unindented.join("\n")));
    hazards
}
