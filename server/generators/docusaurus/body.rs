//! What Docusaurus adds to MDX: comments as in HTML, ids on headings, and code blocks that it unwraps.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{
    content::{BodyScan, LinkStyle, find_code_ranges, is_within_ranges, slice_range},
    generators::shared::{links::is_local, mdx},
};

const GLOBAL_COMPONENTS: [&str; 3] = ["Details", "Head", "Admonition"];
static HEADING_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(#{1,6} [^\n{]*)\{(#[^\s{}<]+)\}").expect("the pattern is valid"));
static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)<!--([^>].*?)-->").expect("the pattern is valid"));
/// The fences of such a block are removed before the page is parsed.
static UNWRAPPED_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)(````? *mdx-code-block)(\r?\n.*?\n *)(````?)").expect("the pattern is valid")
});
/// A live code sample runs in the reader's browser.
static LIVE_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:```|~~~)\w*[^\n`]* live\b(?s:.*?)(?:```|~~~|\z)").expect("the pattern is valid")
});

/// An expression or an image in a heading. The table of contents prints its text without escaping it.
static MARKUP_IN_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let markup = r"[^\n]*(?:\{|!\[)[^\n]*(?:<|&[#lL])[^\n]*";
    Regex::new(&format!(
        r"(?m)^[ \t>*+.)\d-]*#+[ \t]{markup}|^{markup}(?:\n[^\n]+)*?\n[ \t>]*(?:=+|-+)[ \t]*$"
    ))
    .expect("the pattern is valid")
});
static BAD_ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%(?:[[:^xdigit:]]|.[[:^xdigit:]]|.?$)").expect("the pattern is valid"));

/// Adds to `scan` what the bundler and the table of contents would make of `text`, as MDX or as CommonMark.
pub(super) fn check_bundled_parts(text: &str, scan: &mut BodyScan) {
    let samples = find_code_ranges(text);
    let headings =
        MARKUP_IN_HEADING.find_iter(text).filter(|heading| !is_within_ranges(&samples, heading.start()));
    scan.code.extend(headings.map(|heading| heading.as_str().to_owned()));
    for span in scan.links.iter().filter(|span| matches!(span.style, LinkStyle::Markdown | LinkStyle::Image))
    {
        let target = slice_range(text, &span.range);
        if !is_local(target) && !target.starts_with("@site/") {
            continue;
        }
        // The bundler reads `!` in a file's path as the name of a loader to run. An entity can spell it.
        if target.contains(['!', '&']) && target.contains('.') || target.contains("%21") {
            scan.code.push(target.to_owned());
        }
        if BAD_ESCAPE.is_match(target) {
            scan.errors.push(format!("the link to {target} must write % as %25"));
        }
    }
}

/// Each replacement has the length of what it replaces, so that the ranges in the scan apply to `text`.
/// `has_legacy_syntax` is whether comments and ids are written as in MDX 1.
pub(super) fn scan_mdx_body(text: &str, has_legacy_syntax: bool) -> BodyScan {
    let unwrapped = UNWRAPPED_BLOCK.replace_all(text, |block: &Captures| {
        let (_, [opening, content, closing]) = block.extract();
        format!("{}{content}{}", " ".repeat(opening.len()), " ".repeat(closing.len()))
    });
    let masked = HEADING_ID.replace_all(&unwrapped, "${1}(${2})");
    let masked = COMMENT.replace_all(&masked, "{/* ${1}*/}");
    let mut scan = mdx::scan_mdx(if has_legacy_syntax { &masked } else { &unwrapped }, |name| {
        GLOBAL_COMPONENTS.contains(&name)
    });
    scan.code.extend(LIVE_BLOCK.find_iter(text).map(|block| block.as_str().to_owned()));
    scan.code.extend(text.matches("mdx-code-block").map(str::to_owned));
    scan
}
