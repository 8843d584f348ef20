//! The links and anchors of a built page, and the same page with other URLs.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use html5gum::{DefaultEmitter, StartTag, State, Token, Tokenizer};
use regex::bytes::{Captures, Regex};

const URL_ATTRIBUTES: [&str; 4] = ["href", "src", "poster", "xlink:href"];

#[derive(Default)]
pub(super) struct PageLinks {
    pub(super) targets: HashSet<String>,
    pub(super) anchors: HashSet<String>,
    /// The `href` of its `<base>`.
    pub(super) base: Option<String>,
    /// Where its `<meta http-equiv="refresh">` leads.
    pub(super) redirect: Option<String>,
}

fn tokenize_html(html: &[u8]) -> impl Iterator<Item = Token<usize>> {
    let mut emitter = DefaultEmitter::new_with_span();
    emitter.naively_switch_states(true);
    let mut tokenizer = Tokenizer::new_with_emitter(html, emitter);
    std::iter::from_fn(move || {
        let token = tokenizer.next()?.ok()?;
        // A preview runs no script, so its browser reads this element's content as markup.
        if matches!(&token, Token::StartTag(tag) if tag.name.as_slice() == b"noscript") {
            tokenizer.set_state(State::Data);
        }
        Some(token)
    })
}

fn list_attributes(tag: &StartTag<usize>) -> Vec<(String, String)> {
    let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    tag.attributes.iter().map(|(name, value)| (decode(name), decode(&value.value))).collect()
}

pub(super) fn find_links(html: &[u8]) -> PageLinks {
    let mut links = PageLinks::default();
    for token in tokenize_html(html) {
        let Token::StartTag(tag) = token else { continue };
        let attributes = list_attributes(&tag);
        let is_refresh = attributes
            .iter()
            .any(|(name, value)| name == "http-equiv" && value.eq_ignore_ascii_case("refresh"));
        for (name, value) in attributes {
            match (tag.name.as_slice(), name.as_str()) {
                (b"base", "href") => links.base = Some(value),
                (b"meta", "content") if is_refresh => {
                    links.redirect =
                        value.split_once('=').map(|(_, url)| url.trim_matches([' ', '\'', '"']).to_owned());
                }
                (_, "id") | (b"a", "name") => drop(links.anchors.insert(value)),
                (_, name) if URL_ATTRIBUTES.contains(&name) => drop(links.targets.insert(value)),
                _ => {}
            }
        }
    }
    links
}

/// Returns another URL for the one that it is given, or `None` to keep that.
pub(super) type RewriteUrl<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn rewrite_css(css: &[u8], rewrite: RewriteUrl) -> Vec<u8> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)(url\(\s*["']?|@import\s*["'])([^"'()\s]+)"#).expect("the pattern is valid")
    });
    let replace = |parts: &Captures| {
        let (whole, [start, url]) = parts.extract();
        rewrite(&String::from_utf8_lossy(url))
            .map_or_else(|| whole.to_vec(), |url| [start, url.as_bytes()].concat())
    };
    URL.replace_all(css, replace).into_owned()
}

fn rewrite_attribute(name: &str, value: &str, rewrite: RewriteUrl) -> Option<String> {
    let rewrite_candidate = |candidate: &str| {
        let url = candidate.split_whitespace().next().unwrap_or_default();
        rewrite(url).map_or_else(|| candidate.to_owned(), |new| candidate.replacen(url, &new, 1))
    };
    match name {
        "srcset" | "imagesrcset" if !value.contains("data:") => {
            Some(value.split(',').map(rewrite_candidate).collect::<Vec<_>>().join(","))
        }
        "style" => Some(String::from_utf8_lossy(&rewrite_css(value.as_bytes(), rewrite)).into_owned()),
        _ if URL_ATTRIBUTES.contains(&name) => rewrite(value),
        _ => None,
    }
}

/// `None` if it has no URL to rewrite.
fn rewrite_tag(tag: &StartTag<usize>, rewrite: RewriteUrl) -> Option<String> {
    let mut is_changed = false;
    let mut text = format!("<{}", String::from_utf8_lossy(&tag.name));
    // A stylesheet with other URLs has another hash.
    for (name, value) in list_attributes(tag).into_iter().filter(|(name, _)| name != "integrity") {
        let new_value = rewrite_attribute(&name, &value, rewrite).filter(|new| *new != value);
        is_changed |= new_value.is_some();
        text += &format!(" {name}=\"{}\"", escape_attribute(&new_value.unwrap_or(value)));
    }
    is_changed.then(|| text + if tag.self_closing { " />" } else { ">" })
}

fn escape_attribute(value: &str) -> String {
    value.replace('&', "&amp;").replace('"', "&quot;")
}

pub(super) fn rewrite_html(html: &[u8], rewrite: RewriteUrl) -> Vec<u8> {
    let mut replacements: Vec<(Range<usize>, Vec<u8>)> = Vec::new();
    let mut style_start = None;
    for token in tokenize_html(html) {
        match token {
            Token::StartTag(tag) => {
                style_start = (tag.name.as_slice() == b"style").then_some(tag.span.end);
                replacements.extend(
                    rewrite_tag(&tag, rewrite).map(|text| (tag.span.start..tag.span.end, text.into_bytes())),
                );
            }
            Token::EndTag(tag) => {
                let range = style_start.take().map(|start| start..tag.span.start);
                replacements.extend(
                    range.and_then(|range| Some((range.clone(), rewrite_css(html.get(range)?, rewrite)))),
                );
            }
            _ => {}
        }
    }
    let mut rewritten = Vec::new();
    let mut copied_until = 0;
    for (range, bytes) in replacements {
        rewritten.extend_from_slice(html.get(copied_until..range.start).unwrap_or_default());
        rewritten.extend(bytes);
        copied_until = range.end;
    }
    rewritten.extend_from_slice(html.get(copied_until..).unwrap_or_default());
    rewritten
}
