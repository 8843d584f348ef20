//! Hugo's shortcodes. They run anywhere in a body, in code samples too, unless they are written as comments.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::{
    content::{BodyScan, LinkStyle, UNCHECKED_HAZARD, find_markdown_targets, slice_range},
    generators::shared::templates::{BlockRole, TemplateScanner, UNKNOWN_OUTPUT, parse_arguments},
};

static OPENING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{[<%]").expect("the pattern is valid"));
/// A closing slash, a name, arguments, a self-closing slash, and the end.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    let arguments = r#"(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`|[^"`{])*?"#;
    Regex::new(&format!(r"\A\s*(/?)\s*(\w(?:[\w./-]*\w)?)({arguments})(/?)\s*[>%]\}}\}}"))
        .expect("the pattern is valid")
});
const COMMENT_ADVICE: &str = "To show a shortcode, write it as {{</* name */>}}";

struct Shortcode<'a> {
    range: Range<usize>,
    /// Empty for a comment.
    name: &'a str,
    arguments: Range<usize>,
    role: BlockRole,
}

/// The shortcode that starts with `opening`, if it is complete.
fn parse_shortcode<'a>(text: &'a str, opening: regex::Match) -> Option<Shortcode<'a>> {
    let closing = if opening.as_str() == "{{<" { ">}}" } else { "%}}" };
    let rest = slice_range(text, &(opening.end()..text.len()));
    if rest.starts_with("/*") {
        let end = opening.end() + rest.find(&format!("*/{closing}"))? + "*/".len() + closing.len();
        return Some(Shortcode {
            range: opening.start()..end,
            name: "",
            arguments: 0..0,
            role: BlockRole::Single,
        });
    }
    let parts = CALL.captures(rest)?;
    let (all, [closing_slash, name, _, last_slash]) = parts.extract();
    let role = match (closing_slash, last_slash) {
        ("", "") => BlockRole::Optional,
        ("", _) => BlockRole::Single,
        _ => BlockRole::Closing,
    };
    let arguments = opening.end() + parts.get(3)?.start()..opening.end() + parts.get(3)?.end();
    all.ends_with(closing).then_some(Shortcode {
        range: opening.start()..opening.end() + all.len(),
        name,
        arguments,
        role,
    })
}

/// Stops at the first one that is not complete, as Hugo does.
fn find_shortcodes<'a>(scanner: &mut TemplateScanner<'a>) -> Vec<Shortcode<'a>> {
    let mut shortcodes = Vec::new();
    let mut offset = 0;
    while let Some(opening) = OPENING.find_at(scanner.text, offset) {
        let Some(shortcode) = parse_shortcode(scanner.text, opening) else {
            scanner.add_unclosed_error(opening.start(), COMMENT_ADVICE);
            scanner.scan.code.push(UNCHECKED_HAZARD.into());
            break;
        };
        offset = shortcode.range.end;
        shortcodes.push(shortcode);
    }
    shortcodes
}

pub(super) fn scan_shortcodes(text: &str) -> BodyScan {
    let mut scanner = TemplateScanner::new(text);
    let shortcodes = find_shortcodes(&mut scanner);
    let closers = scanner
        .pair_tags(&Vec::from_iter(shortcodes.iter().map(|shortcode| (shortcode.name, shortcode.role))));
    let mut raw_blocks = Vec::new();
    for (shortcode, closer) in shortcodes.iter().zip(closers) {
        let inner = closer.and_then(|index| Some(shortcode.range.end..shortcodes.get(index)?.range.start));
        let output = match shortcode.name {
            "" => slice_range(text, &shortcode.range),
            "ref" | "relref" => "/",
            _ => UNKNOWN_OUTPUT,
        };
        scanner.expand(shortcode.range.clone(), output);
        if shortcode.name.is_empty() || shortcode.role == BlockRole::Closing {
            continue;
        }
        scan_call(&mut scanner, shortcode, inner.clone());
        match inner {
            Some(inner) if shortcode.name == "highlight" => scanner.hide_until(inner.end),
            Some(inner) if !shortcode.name.contains("code") => raw_blocks.push(inner),
            _ => {}
        }
    }
    scanner.add_raw_blocks(raw_blocks);
    scanner.finish(find_markdown_targets(text))
}

fn scan_call(scanner: &mut TemplateScanner, shortcode: &Shortcode, inner: Option<Range<usize>>) {
    let Shortcode { range, name, .. } = shortcode;
    let arguments = parse_arguments(scanner.text, shortcode.arguments.clone());
    let Some(arguments) = arguments
        .filter(|all| all.iter().all(|one| one.key.is_empty()) || all.iter().all(|one| !one.key.is_empty()))
    else {
        scanner.scan.errors.push(format!(
            "the arguments of `{name}` must be all named or all positional, and quoted with \""
        ));
        return scanner.add_code(range);
    };
    let is_paired = inner.is_some() || shortcode.role == BlockRole::Single;
    let path =
        arguments.iter().find(|argument| ["", "path"].contains(&argument.key)).map(|path| path.range.clone());
    if let Some(path) = path.clone().filter(|_| *name == "include") {
        scanner.add_link(path, LinkStyle::Import);
    }
    match (*name, is_paired) {
        ("ref" | "relref", false) => {
            let is_foreign = arguments.iter().any(|argument| argument.key == "lang");
            match path {
                Some(path) => scanner.add_link(
                    path,
                    if is_foreign { LinkStyle::ForeignReference } else { LinkStyle::Reference },
                ),
                None => scanner.scan.errors.push(format!("`{name}` needs a page's path")),
            }
            scanner.add_arguments(range, &arguments);
        }
        ("figure", false) | ("highlight", true) => scanner.add_arguments(range, &arguments),
        // Its body is a Go template.
        _ if name.ends_with(".inline") => {
            scanner.add_code(&(range.start..inner.map_or(range.end, |inner| inner.end)))
        }
        (_, true) => {
            scanner.add_call(range, format!("{{{{< {name} >}}}}…{{{{< /{name} >}}}}"), &arguments, inner)
        }
        (_, false) => scanner.add_call(range, format!("{{{{< {name} >}}}}"), &arguments, None),
    }
}
