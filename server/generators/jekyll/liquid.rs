//! Liquid, which Jekyll runs on a whole body, code samples included, outside `{% raw %}`.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::{
    content::{BodyScan, LinkStyle, find_markdown_targets, slice_range},
    generators::shared::{
        braces::{BraceTag, Delimiter, find_brace_tags},
        templates::{
            BlockRole, PairedTag, TemplateScanner, UNKNOWN_OUTPUT, is_unsafe_literal, parse_arguments,
        },
    },
};

const BLOCKS: [&str; 10] =
    ["if", "unless", "case", "for", "tablerow", "capture", "ifchanged", "comment", "raw", "highlight"];
/// Liquid's other own tags.
const STATEMENTS: [&str; 13] = [
    "else",
    "elsif",
    "when",
    "assign",
    "break",
    "continue",
    "cycle",
    "increment",
    "decrement",
    "echo",
    "liquid",
    "render",
    "include_relative",
];
const RAW_ADVICE: &str = "To show Liquid, put it between {% raw %} and {% endraw %}";

/// A path in quotes, with a filter that adds the base path.
static URL_FILTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^["']([^"'<>\s]*)["']\s*\|\s*(?:relative_url|absolute_url|prepend:\s*site\.baseurl)$"#)
        .expect("the pattern is valid")
});
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:site|page)(?:\.[\w-]+)+$").expect("the pattern is valid"));
static PATH_AFTER_BASE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\A/[^\s"'<>(){}]*"#).expect("the pattern is valid"));
static HIGHLIGHT_OPTIONS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s+[\w.+#-]+(?:\s+\w+(?:=(?:\w+|"[\d ]+"))?)*$"#).expect("the pattern is valid")
});

fn get_block_role<'a>(tag: &BraceTag<'a>) -> (&'a str, BlockRole) {
    let name = tag.split_name().0;
    match name.strip_prefix("end").filter(|block| !block.is_empty()) {
        _ if tag.delimiter == Delimiter::Output => (name, BlockRole::Single),
        Some(block) => (block, BlockRole::Closing),
        None if BLOCKS.contains(&name) => (name, BlockRole::Opening),
        None => (name, BlockRole::Optional),
    }
}

pub(super) fn scan_liquid(text: &str) -> BodyScan {
    let mut scanner = TemplateScanner::new(text);
    let found = find_brace_tags(text, true, |delimiter, _| delimiter != Delimiter::Comment);
    let mut raw_blocks = Vec::new();
    for PairedTag { tag, name, role, inner } in scanner.pair_brace_tags(&found, get_block_role, RAW_ADVICE) {
        match (tag.delimiter, role) {
            (Delimiter::Output, _) => scan_output(&mut scanner, tag),
            (_, BlockRole::Closing) if name == "raw" && slice_range(text, &tag.range).starts_with("{%-") => {
                scanner.add_unclosed_error(tag.range.start, RAW_ADVICE)
            }
            (_, BlockRole::Closing) => {
                scanner.expand(tag.range.clone(), if BLOCKS.contains(&name) { "" } else { UNKNOWN_OUTPUT })
            }
            _ => scan_statement(&mut scanner, tag, inner.clone()),
        }
        raw_blocks.extend(inner.filter(|_| role == BlockRole::Optional));
    }
    scanner.add_raw_blocks(raw_blocks);
    scanner.finish(find_markdown_targets(text))
}

fn scan_output(scanner: &mut TemplateScanner, tag: &BraceTag) {
    let filtered = URL_FILTER.captures(tag.content).and_then(|parts| parts.get(1));
    if let Some(path) =
        filtered.filter(|path| !is_unsafe_literal(path.as_str()) && !path.as_str().contains([':', '&', '`']))
    {
        scanner.add_link(tag.locate(path.range()), LinkStyle::SiteRelative);
        return scanner.expand(tag.range.clone(), "/");
    }
    if ["site.baseurl", "site.url"].contains(&tag.content) {
        if let Some(path) =
            PATH_AFTER_BASE.find(slice_range(scanner.text, &(tag.range.end..scanner.text.len())))
        {
            let style = if tag.content == "site.url" { LinkStyle::Html } else { LinkStyle::SiteRelative };
            scanner.add_link(tag.range.end..tag.range.end + path.len(), style);
        }
        // Either can be empty.
        return scanner.expand(tag.range.clone(), "");
    }
    if tag.content.contains('}') {
        scanner.add_unclosed_error(tag.range.start, RAW_ADVICE);
    }
    match VARIABLE.is_match(tag.content) {
        true => scanner.scan.tags.push(format!("{{{{ {} }}}}", tag.content)),
        false => scanner.add_code(&tag.range),
    }
    scanner.expand(tag.range.clone(), UNKNOWN_OUTPUT);
}

fn scan_statement(scanner: &mut TemplateScanner, tag: &BraceTag, inner: Option<Range<usize>>) {
    let (name, rest) = tag.split_name();
    let source = slice_range(scanner.text, &rest);
    let trimmed = rest.end - source.trim_start().len()..rest.end;
    let is_literal = !source.contains(['{', '}']) && !source.trim().is_empty();
    let output = match name {
        "link" | "post_url" => "/",
        _ if name != "highlight" && BLOCKS.contains(&name) => "",
        _ => UNKNOWN_OUTPUT,
    };
    scanner.expand(tag.range.clone(), output);
    match name {
        "raw" => {}
        "highlight" if !HIGHLIGHT_OPTIONS.is_match(source) => {
            scanner.scan.errors.push("`highlight` needs a language, as in {% highlight ruby %}".into())
        }
        "comment" | "highlight" => scanner.hide_until(inner.map_or(0, |inner| inner.end)),
        "link" if is_literal => scanner.add_link(trimmed, LinkStyle::Reference),
        "post_url" if is_literal => scanner.add_link(trimmed, LinkStyle::Name),
        "link" | "post_url" => scanner.add_code(&tag.range),
        _ if BLOCKS.contains(&name) || STATEMENTS.contains(&name) => {
            if name == "include_relative" && is_literal {
                scanner.add_link(
                    trimmed.start..trimmed.start + source.split_whitespace().next().map_or(0, str::len),
                    LinkStyle::Import,
                );
            }
            scanner.add_code(&tag.range);
        }
        _ => scan_call(scanner, tag, inner),
    }
}

/// An include, or a plugin's tag.
fn scan_call(scanner: &mut TemplateScanner, tag: &BraceTag, inner: Option<Range<usize>>) {
    let (name, rest) = tag.split_name();
    let arguments = parse_arguments(scanner.text, rest).filter(|_| !tag.content.contains("{{"));
    // A named argument without quotes is a variable.
    let arguments =
        arguments.filter(|all| all.iter().all(|argument| argument.key.is_empty() || argument.is_literal()));
    let Some(arguments) = arguments else { return scanner.add_code(&tag.range) };
    match (name, arguments.split_first()) {
        ("include" | "include_cached", Some((file, parameters)))
            if parameters.iter().all(|parameter| !parameter.key.is_empty()) =>
        {
            scanner.scan.tags.push(format!("{{% include {} %}}", file.value));
            scanner.add_arguments(&tag.range, parameters);
        }
        _ if inner.is_some() => {
            scanner.add_call(&tag.range, format!("{{% {name} %}}…{{% end{name} %}}"), &arguments, inner)
        }
        _ => scanner.add_call(&tag.range, format!("{{% {name} %}}"), &arguments, None),
    }
}
