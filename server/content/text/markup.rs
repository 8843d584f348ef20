//! Keeps agents from adding script to content, or styles, frames and forms, which can pass off other
//! content as the site's. Existing markup is allowed.
//!
//! Content is exported to generators that do not sanitise it, so cleaning it at display is not enough.

use std::{collections::HashMap, sync::LazyLock};

use html5gum::{DefaultEmitter, Token, Tokenizer};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use regex::Regex;
use serde_json::Value;

use super::{
    code::{find_ambiguous_code_spans, find_code_ranges, is_within_ranges},
    diff::{slice_after, slice_range},
    markdown::{parse_markdown, render_markdown},
};
use crate::content::{FieldRule, block_id, find_field_rule};

/// Script that no HTML parser would see: a URL in a shortcode's parameter, a Kirby tag or a link
/// that only laxer Markdown dialects read, and kramdown's attribute lists and raw blocks.
static DIALECT_SCRIPT_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r#"(?:=\s*["']?|(?:link|url|image|file|video):|\{\{[^}\n]*["']|\][(:]\s*<?)\s*(?:java|vb)script:\S*"#,
        r#"\{:(?:(?:\\.|[^}])*?[\s:"'])?on[a-z]+=(?:\\.|[^}])*"#,
        r"\{::nomarkdown",
    ];
    Regex::new(&format!("(?i){}", forms.join("|"))).expect("the pattern is valid")
});

/// Where a browser may go back to reading tags, having been in a comment or in raw text.
static RAW_TEXT_END_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)--!?>|\]\]>|</(?:style|script|title|textarea|xmp|iframe|noscript|noembed|noframes)")
        .expect("the pattern is valid")
});

/// An inline style that loads something, lays its element over the page, or escapes a name to do so unseen.
static ACTIVE_STYLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)url\s*\(|image-set|@import|\\|/\*|position\s*:\s*(?:fixed|absolute|sticky|var)")
        .expect("the pattern is valid")
});
/// Hugo and Zola print a code block's language and options without escaping them.
static ACTIVE_FENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[<\\&]|^[`~ ]+[^\s{]*"|'[^']*"[^']*=[^']*'"#).expect("the pattern is valid")
});
const ACTIVE_ELEMENTS: [&str; 12] = [
    "script", "style", "link", "iframe", "frame", "frameset", "form", "object", "embed", "applet", "base",
    "meta",
];
/// Each search with [`DIALECT_SCRIPT_PATTERN`] may read the rest of the text.
const MAX_DIALECT_MATCHES: usize = 200;
/// What cannot be checked is refused, even if the text had it before.
pub(crate) const UNCHECKED_HAZARD: &str = "too much markup to check; split the text";
const UNCLOSED_TAG_HAZARD: &str = "a tag that is left open; write < as &lt;";

/// A piece of a text that would run, as it is quoted to its author.
pub(crate) type Hazard = String;

/// The message for a field to which an agent has added `hazard`.
pub(in crate::content) fn describe_hazard(hazard: &str) -> String {
    format!(
        "an agent cannot add or change script, event handlers, script links, styles, frames or forms ({}). To show \
         code, put it in a fenced code block, outside any HTML element",
        slice_after(hazard, 0, 80)
    )
}

/// One of `hazards` that occurs more often than in every one of `known`, which is computed only if it is needed.
pub(in crate::content) fn find_new_hazard(
    hazards: Vec<Hazard>,
    known: impl FnOnce() -> Vec<Vec<Hazard>>,
) -> Option<Hazard> {
    let count = |hazards: Vec<Hazard>| {
        let mut counts = HashMap::<Hazard, usize>::new();
        hazards.into_iter().for_each(|hazard| *counts.entry(hazard).or_default() += 1);
        counts
    };
    let allowed: Vec<_> =
        if hazards.is_empty() { Vec::new() } else { known().into_iter().map(count).collect() };
    let is_new = |(hazard, count): &(Hazard, usize)| {
        hazard == UNCHECKED_HAZARD || allowed.iter().all(|had| had.get(hazard) < Some(count))
    };
    count(hazards).into_iter().filter(is_new).map(|(hazard, _)| hazard).min()
}

/// The hazards in Markdown that any parser may read.
pub(crate) fn scan_unknown_markdown(text: &str) -> Vec<Hazard> {
    scan_text("body", text, true)
}

/// The hazards in Markdown that a CommonMark parser reads.
pub(crate) fn scan_commonmark(text: &str) -> Vec<Hazard> {
    let mut hazards =
        render_markdown(text).map_or_else(|| vec![UNCHECKED_HAZARD.into()], |html| scan_html(&html));
    let mut spans = Vec::new();
    for (event, range) in
        parse_markdown(text, Options::empty()).into_iter().flat_map(Parser::into_offset_iter)
    {
        match event {
            Event::Code(_) => spans.push(range),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                let opening = slice_range(text, &range).lines().next();
                hazards.extend(opening.filter(|line| ACTIVE_FENCE.is_match(line)).map(str::to_owned));
            }
            _ => {}
        }
    }
    hazards.extend(find_ambiguous_code_spans(text, spans));
    hazards
}

/// A hazard that occurs more often in `value` than in every `known` value of the field `name`.
pub(in crate::content) fn find_added_hazard(
    rules: &[FieldRule],
    name: &str,
    known: [Option<&Value>; 2],
    value: &Value,
) -> Option<String> {
    if known.contains(&Some(value)) {
        return None;
    }
    let kind = find_field_rule(rules, name).map(|rule| rule.kind.as_str());
    let is_markdown = kind == Some("markdown") || (name == "body" && kind != Some("writer"));
    let scan = |value| scan_value(name, value, is_markdown);
    find_new_hazard(scan(value), || known.into_iter().flatten().map(scan).collect())
}

fn scan_value(name: &str, value: &Value, is_markdown: bool) -> Vec<String> {
    match value {
        Value::String(text) => scan_text(name, text, is_markdown),
        Value::Array(list) => list.iter().flat_map(|value| scan_value(name, value, false)).collect(),
        Value::Object(map) => {
            let kind = block_id(value).and(map.get("type")).and_then(Value::as_str);
            let parts = map.iter().flat_map(|(key, value)| match (kind, value) {
                (Some("code" | "markdown"), Value::Object(content)) if key == "content" => {
                    let shown = content.iter().filter(|(key, _)| kind != Some("code") || *key != "code");
                    shown
                        .flat_map(|(key, value)| {
                            scan_value(key, value, kind == Some("markdown") && key == "text")
                        })
                        .collect()
                }
                _ => [scan_html(key), scan_value(key, value, false)].concat(),
            });
            parts.collect()
        }
        _ => Vec::new(),
    }
}

/// Only in Markdown do backticks make code. Any other text may be printed as Markdown or as it is.
fn scan_text(name: &str, text: &str, is_markdown: bool) -> Vec<String> {
    let matches: Vec<_> = DIALECT_SCRIPT_PATTERN.find_iter(text).take(MAX_DIALECT_MATCHES + 1).collect();
    let Some(html) = render_markdown(text).filter(|_| matches.len() <= MAX_DIALECT_MATCHES) else {
        return vec![UNCHECKED_HAZARD.into()];
    };
    let mut hazards = scan_html(&html);
    let code = if is_markdown && !matches.is_empty() { find_code_ranges(text) } else { Vec::new() };
    hazards.extend(
        matches
            .into_iter()
            .filter(|url| !is_within_ranges(&code, url.start()))
            .map(|url| url.as_str().to_owned()),
    );
    if is_markdown {
        hazards.extend(find_code_inside_html(text).into_iter().flat_map(scan_html));
    } else {
        hazards.extend(scan_html(text));
        // Text blocks are printed one after the other, so the next could finish this one's tag.
        hazards.extend((name == "text" && ends_in_tag(text)).then(|| UNCLOSED_TAG_HAZARD.into()));
        // "JavaScript: a history" is a fine title.
        let is_prose_field = matches!(name, "title" | "description" | "summary" | "text" | "alt" | "caption");
        hazards.extend((!is_prose_field && is_script_url(text)).then(|| text.to_owned()));
    }
    hazards
}

/// The code that stands inside an HTML element, where kramdown and Parsedown pass it on as markup.
fn find_code_inside_html(text: &str) -> Vec<&str> {
    const VOID: [&str; 9] = ["area", "br", "col", "hr", "img", "input", "link", "source", "track"];
    let mut code = Vec::new();
    let mut open = Vec::new();
    for (event, range) in
        parse_markdown(text, Options::empty()).into_iter().flat_map(Parser::into_offset_iter)
    {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) if !open.is_empty() => {
                code.push(slice_range(text, &range))
            }
            Event::Start(Tag::HtmlBlock) => {
                for token in Tokenizer::new(slice_range(text, &range)).flatten() {
                    match token {
                        Token::StartTag(tag)
                            if !tag.self_closing
                                && !VOID.iter().any(|name| name.as_bytes() == tag.name.as_slice()) =>
                        {
                            open.push(tag.name)
                        }
                        Token::EndTag(tag) => drop(open.pop_if(|name| *name == tag.name)),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    code
}

fn ends_in_tag(html: &str) -> bool {
    use html5gum::Error::{EofBeforeTagName, EofInTag};
    let is_truncated_tag =
        |token| matches!(token, Token::Error(error) if matches!(*error, EofInTag | EofBeforeTagName));
    Tokenizer::new(html).flatten().any(is_truncated_tag)
}

/// Everything in an SVG that can run script. In XML no tag has a `<` inside, so each is read by
/// itself, and nothing before it can hide it.
pub(in crate::content) fn scan_svg(svg: &str) -> impl Iterator<Item = String> {
    svg.split('<')
        .skip(1)
        .flat_map(|tag| {
            // XML's names can start with more than HTML's.
            let lead = if tag.starts_with(|c: char| c == '_' || !c.is_ascii()) { "x" } else { "" };
            scan_tags(&format!("<{lead}{tag}"), false)
        })
        // Drawing programs write styles, and those of a picture do not reach the page.
        .filter(|hazard| !is_style(hazard))
}

/// Whether a finding of [`scan_tags`] is a `style` element, its text, or a `style` attribute.
fn is_style(hazard: &str) -> bool {
    let attribute = hazard.split_once(' ').map(|(_, attribute)| attribute).unwrap_or_default();
    let is_harmless_attribute = ["type=", "id=", "media="].iter().any(|name| attribute.starts_with(name));
    hazard.starts_with("<style>")
        || hazard.starts_with("<style ") && is_harmless_attribute
        || !hazard.starts_with("<script") && attribute.starts_with("style=")
}

/// Everything in `html` that can run script.
pub(crate) fn scan_html(html: &str) -> Vec<Hazard> {
    if !html.contains('<') {
        return Vec::new();
    }
    // What is in `<style>` or `<title>` is text in HTML and markup in SVG. A text can mix the two,
    // so it is also tokenized again from each offset where raw text may end.
    let mut hazards = scan_tags(html, true);
    let mut start = 0;
    for end in RAW_TEXT_END_PATTERN.find_iter(html) {
        let piece =
            slice_range(html, &(start..if end.as_str().ends_with('>') { end.end() } else { end.start() }));
        hazards.extend(scan_tags(piece, false));
        hazards.extend(ends_in_tag(piece).then(|| UNCLOSED_TAG_HAZARD.into()));
        start += piece.len();
    }
    let last = slice_range(html, &(start..html.len()));
    hazards.extend(scan_tags(last, false));
    // An unclosed quote would extend the attribute into another field. "x<y" has none.
    hazards.extend(ends_in_tag(&format!("{last}>")).then(|| UNCLOSED_TAG_HAZARD.into()));
    hazards
}

fn scan_tags(html: &str, with_raw_text: bool) -> Vec<String> {
    // The page around the text would close a tag that is left open, in whatever state.
    let html = format!("{html} x\"'>");
    let mut hazards = Vec::new();
    let mut code_element = None;
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(with_raw_text);
    for token in Tokenizer::new_with_emitter(&html, emitter).flatten() {
        match token {
            Token::StartTag(tag) => {
                let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                let name = text(&tag.name);
                let local = name.rsplit(':').next().unwrap_or_default();
                code_element = ["script", "style"].into_iter().find(|element| *element == local);
                let active = ACTIVE_ELEMENTS.contains(&local);
                hazards.extend(active.then(|| format!("<{name}>")));
                for (key, value) in tag.attributes.iter().map(|(key, value)| (text(key), text(value))) {
                    let is_url =
                        !matches!(key.as_str(), "alt" | "title") && value.split(';').any(is_script_url);
                    let is_active_style = key == "style" && ACTIVE_STYLE.is_match(&value);
                    let is_active_key =
                        key.starts_with("on") || matches!(key.as_str(), "srcdoc" | "form" | "formaction");
                    if active || is_url || is_active_style || is_active_key {
                        // The name is repeated for each attribute, so its length is capped.
                        hazards.push(format!("<{} {key}=\"{value}\">", slice_after(&name, 0, 100)));
                    }
                }
            }
            Token::String(code) => hazards
                .extend(code_element.map(|element| format!("<{element}>{}", String::from_utf8_lossy(&code)))),
            Token::EndTag(_) => code_element = None,
            _ => {}
        }
    }
    hazards
}

/// Browsers skip spaces and control characters in a scheme.
pub(crate) fn is_script_url(url: &str) -> bool {
    let start: String = url.chars().filter(|c| *c > ' ').take(32).flat_map(char::to_lowercase).collect();
    let scripted = [
        "javascript:",
        "vbscript:",
        "data:text/html",
        "data:text/xml",
        "data:application/x",
        "data:image/svg",
    ];
    scripted.iter().any(|scheme| start.starts_with(scheme))
}
