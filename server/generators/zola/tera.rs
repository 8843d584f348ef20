//! Template code in Zola's pages: since 0.23 all of Tera with its components, and before that only shortcodes.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use pulldown_cmark::{Event, Options, Tag};
use regex::Regex;

use crate::{
    content::{BodyScan, LinkStyle, find_markdown_targets, parse_markdown, slice_range},
    generators::shared::{
        braces::{BraceTag, Delimiter, find_brace_tags},
        templates::{BlockRole, PairedTag, TemplateScanner, UNKNOWN_OUTPUT, parse_arguments},
    },
};

const BLOCKS: [&str; 6] = ["if", "for", "raw", "filter", "block", "component"];
const RAW_ADVICE: &str = "To show braces, put them between {% raw %} and {% endraw %}";

/// In a page that has this text, Zola reads the ids of headings as comments.
const HEADING_SENTINEL: &str = "@@ZOLA_HEADING_START@@";

/// A shortcode, a function or a component, and its arguments.
static CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)^(?:(\w+)\((.*)\)|<([\w.]+)(.*?)/?>)$").expect("the pattern is valid"));
static SHORTCODE_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\A\{[{%]\s*(?:/\*|\w+\(|end\s*%\})").expect("the pattern is valid"));
static HEADING_ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^ {0,3}#{1,6} .*?\{#[^\s{}#](?:[^{}\n]*[^#{}\n])?\}").expect("the pattern is valid")
});

fn get_block_role<'a>(tag: &BraceTag<'a>) -> (&'a str, BlockRole) {
    let name = tag.split_name().0;
    let call_name = CALL.captures(tag.content).and_then(|parts| parts.get(1).or(parts.get(3)));
    let closed_name =
        tag.content.strip_prefix("</").map(|rest| rest.trim_end_matches('>')).or(name.strip_prefix("end"));
    match (call_name, closed_name) {
        _ if tag.delimiter != Delimiter::Statement => (name, BlockRole::Single),
        (Some(name), _) => (name.as_str(), BlockRole::Opening),
        (None, Some(name)) => (name, BlockRole::Closing),
        (None, None) if BLOCKS.contains(&name) => (name, BlockRole::Opening),
        (None, None) => (name, BlockRole::Optional),
    }
}

pub(super) fn scan_tera(text: &str, has_shortcodes: bool) -> BodyScan {
    let mut scanner = TemplateScanner::new(text);
    let heading_ids: HashSet<_> = HEADING_ID
        .find_iter(text)
        .filter(|_| !text.contains(HEADING_SENTINEL))
        .filter_map(|heading| Some(heading.start() + heading.as_str().rfind("{#")?))
        .collect();
    let is_tag = |_, offset: usize| match has_shortcodes {
        true => SHORTCODE_START.is_match(slice_range(text, &(offset..text.len()))),
        false => !heading_ids.contains(&offset),
    };
    let found = find_brace_tags(text, !has_shortcodes, is_tag);
    let mut raw_blocks = Vec::new();
    for PairedTag { tag, name, role, inner } in scanner.pair_brace_tags(&found, get_block_role, RAW_ADVICE) {
        if has_shortcodes && tag.content.starts_with("/*") {
            scanner.expand(tag.range.clone(), slice_range(text, &tag.range));
        } else if tag.delimiter == Delimiter::Comment && tag.content.contains('<') {
            // If the configuration exempts a new page from templating, a comment is text.
            scanner.add_code(&tag.range);
        } else if tag.delimiter == Delimiter::Comment
            || tag.delimiter == Delimiter::Statement && name == "raw"
        {
            scanner.expand(tag.range.clone(), "");
        } else if role == BlockRole::Closing {
            scanner.expand(tag.range.clone(), UNKNOWN_OUTPUT);
        } else {
            scan_call(&mut scanner, tag, inner.clone());
            raw_blocks.extend(inner);
        }
    }
    scanner.add_raw_blocks(raw_blocks);
    for event in parse_markdown(text, Options::empty()).into_iter().flatten() {
        match event {
            Event::Start(Tag::Link { dest_url, .. })
                if dest_url.is_empty() || dest_url.starts_with("@/") && dest_url.contains('?') =>
            {
                scanner
                    .scan
                    .errors
                    .push(format!("a link must have a target, and one with @/ no query: [..]({dest_url})"))
            }
            _ => {}
        }
    }
    scanner.finish(find_markdown_targets(text))
}

fn scan_call(scanner: &mut TemplateScanner, tag: &BraceTag, inner: Option<Range<usize>>) {
    let call = CALL.captures(tag.content).and_then(|parts| {
        let arguments = parse_arguments(scanner.text, tag.locate(parts.get(2).or(parts.get(4))?.range()))?;
        let is_literal = arguments.iter().all(|argument| !argument.key.is_empty() && argument.is_literal());
        is_literal.then_some((parts.get(1).or(parts.get(3))?.as_str(), parts.get(1).is_some(), arguments))
    });
    let Some((name, is_function, arguments)) = call else {
        scanner.expand(tag.range.clone(), UNKNOWN_OUTPUT);
        return scanner.add_code(&tag.range);
    };
    let pages: Vec<_> = arguments.iter().filter(|argument| argument.value.starts_with("@/")).collect();
    pages.iter().for_each(|page| scanner.add_link(page.range.clone(), LinkStyle::Reference));
    // Its output is not escaped.
    if name == "get_url"
        && arguments
            .iter()
            .any(|argument| argument.value.contains(|c: char| c.is_whitespace() || "<>\"'`()\\&".contains(c)))
    {
        return scanner.add_code(&tag.range);
    }
    if name == "get_url" && pages.len() == arguments.len() {
        return scanner.expand(tag.range.clone(), "/");
    }
    scanner.expand(tag.range.clone(), UNKNOWN_OUTPUT);
    let call = if is_function { format!("{name}()") } else { format!("<{name}>") };
    let form = if inner.is_some() { format!("{{% {call} %}}") } else { format!("{{{{ {call} }}}}") };
    scanner.add_call(&tag.range, form, &arguments, inner);
}
