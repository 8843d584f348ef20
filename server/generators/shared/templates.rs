//! Builds the scan of a body that a template engine reads before the Markdown parser does.
//!
//! Such an engine runs inside code samples too, and can join harmless pieces into markup. So the script check reads
//! the body as it is after the engine, with a placeholder for output that is not known.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use regex::Regex;

use super::braces::{BraceTag, BraceTags};
use crate::content::{
    BodyScan, Document, Hazard, LinkSpan, LinkStyle, find_code_ranges, is_script_url, remove_overlaps,
    scan_commonmark, scan_html, slice_range, text_from,
};

pub(crate) const UNKNOWN_OUTPUT: &str = "\u{e000}";

/// A tag with one of these in its name may read a file or print raw markup, whatever its arguments look like.
const SENSITIVE_NAME_PARTS: [&str; 15] = [
    "include", "read", "import", "embed", "file", "snippet", "load", "get_", "param", "script", "iframe",
    "raw", "html", "style", "css",
];

static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#""((?:[^"\\]|\\.)*)"|'([^']*)'|`([^`]*)`|([^\s"'`=,]+)"#;
    Regex::new(&format!(r"(?s)\A[\s,]*(?:([\w-]+)\s*=\s*)?(?:{value})")).expect("the pattern is valid")
});

pub(crate) struct Argument<'a> {
    /// Empty if it is positional.
    pub(crate) key: &'a str,
    /// Without its quotes.
    pub(crate) value: &'a str,
    pub(crate) range: Range<usize>,
    pub(crate) is_quoted: bool,
}

impl Argument<'_> {
    /// Whether it has the same value in every context. A bare word is a variable.
    pub(crate) fn is_literal(&self) -> bool {
        let bare = self.value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(self.value);
        self.is_quoted || bare.parse::<f64>().is_ok_and(f64::is_finite) || ["true", "false"].contains(&bare)
    }
}

/// The arguments in `range` of `text`, or `None` if there is anything else.
pub(crate) fn parse_arguments(text: &str, range: Range<usize>) -> Option<Vec<Argument<'_>>> {
    let mut arguments = Vec::new();
    let mut offset = range.start;
    while let Some(parts) = ARGUMENT.captures(slice_range(text, &(offset..range.end))) {
        let value = (2..=5).find_map(|index| parts.get(index))?;
        arguments.push(Argument {
            key: parts.get(1).map_or("", |key| key.as_str()),
            value: value.as_str(),
            range: offset + value.start()..offset + value.end(),
            is_quoted: parts.get(5).is_none(),
        });
        offset += parts.get(0)?.end();
    }
    slice_range(text, &(offset..range.end))
        .trim_matches(|c: char| c.is_whitespace() || c == ',')
        .is_empty()
        .then_some(arguments)
}

/// Whether `value` could become script if a template printed it as it is, in text or in an attribute.
pub(crate) fn is_unsafe_literal(value: &str) -> bool {
    let breaks_out = |quote: &str| !scan_html(&format!("<a title={quote}{value}{quote}>")).is_empty();
    let ends_in_tag =
        value.rsplit_once('<').is_some_and(|(_, rest)| !rest.contains('>') && !rest.starts_with(' '));
    let has_attribute = value.contains('=') && ["\"", "'", ""].into_iter().any(breaks_out);
    is_script_url(value)
        || ends_in_tag
        || has_attribute
        || !scan_html(value).is_empty()
        || value.contains(['[', '<']) && !scan_commonmark(value).is_empty()
}

pub(crate) struct PairedTag<'a> {
    pub(crate) tag: &'a BraceTag<'a>,
    pub(crate) name: &'a str,
    pub(crate) role: BlockRole,
    /// What lies between the tag and the one that closes it.
    pub(crate) inner: Option<Range<usize>>,
}

/// How a tag takes part in a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockRole {
    /// It must be closed.
    Opening,
    /// It opens a block if a later tag closes it.
    Optional,
    /// An empty name closes the innermost block.
    Closing,
    Single,
}

pub(crate) struct TemplateScanner<'a> {
    pub(crate) text: &'a str,
    pub(crate) scan: BodyScan,
    expanded: String,
    copied_until: usize,
    /// Until this offset, text is left out of the script check.
    hidden_until: usize,
}

impl<'a> TemplateScanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, scan: BodyScan::default(), expanded: String::new(), copied_until: 0, hidden_until: 0 }
    }

    /// For each of `tags`, given by name and role, the index of the one that closes it. What is unbalanced is an error.
    pub(crate) fn pair_tags(&mut self, tags: &[(&str, BlockRole)]) -> Vec<Option<usize>> {
        let mut closers = vec![None; tags.len()];
        let mut open: Vec<(usize, &str, BlockRole)> = Vec::new();
        let mut open_counts = HashMap::<&str, usize>::new();
        let mut unclosed = Vec::new();
        for (index, (name, role)) in tags.iter().copied().enumerate() {
            let is_open = if name.is_empty() { !open.is_empty() } else { open_counts.get(name) > Some(&0) };
            match role {
                BlockRole::Opening | BlockRole::Optional => {
                    open.push((index, name, role));
                    *open_counts.entry(name).or_default() += 1;
                }
                BlockRole::Closing if !is_open => {
                    self.scan.errors.push(format!("a tag closes `{name}`, which is not open"))
                }
                BlockRole::Closing => {
                    while let Some((opener, opener_name, opener_role)) = open.pop() {
                        *open_counts.entry(opener_name).or_default() -= 1;
                        if opener_name == name || name.is_empty() {
                            closers.get_mut(opener).into_iter().for_each(|closer| *closer = Some(index));
                            break;
                        }
                        unclosed.push((opener, opener_name, opener_role));
                    }
                }
                BlockRole::Single => {}
            }
        }
        let unclosed = unclosed.into_iter().chain(open).filter(|(.., role)| *role == BlockRole::Opening);
        self.scan.errors.extend(unclosed.map(|(_, name, _)| format!("the tag `{name}` is never closed")));
        closers
    }

    /// Notes that the template code in `range` prints `output`. Ranges must come in order.
    pub(crate) fn expand(&mut self, range: Range<usize>, output: &str) {
        let source = slice_range(self.text, &range);
        let start = self.copied_until.max(self.hidden_until.min(range.start));
        self.expanded += slice_range(self.text, &(start..range.start));
        if source.get(2..3) == Some("-") {
            self.expanded.truncate(self.expanded.trim_end().len());
        }
        self.expanded += output;
        let rest = slice_range(self.text, &(range.end..self.text.len()));
        let trims_end = ["-%}", "-}}", "-#}"].iter().any(|ending| source.ends_with(ending));
        self.copied_until = if trims_end { self.text.len() - rest.trim_start().len() } else { range.end };
        self.scan.template_ranges.push(range);
    }

    /// Leaves the text from here to `end` out of the script check: it reaches the page escaped, or not at all.
    pub(crate) fn hide_until(&mut self, end: usize) {
        self.hidden_until = self.hidden_until.max(end);
    }

    /// Pairs the `found` tags by the roles that `get_role` gives them. An unclosed opening is an error with `advice`.
    pub(crate) fn pair_brace_tags<'t>(
        &mut self,
        found: &'t BraceTags<'t>,
        get_role: fn(&BraceTag<'t>) -> (&'t str, BlockRole),
        advice: &str,
    ) -> Vec<PairedTag<'t>> {
        found.unclosed.iter().for_each(|offset| self.add_unclosed_error(*offset, advice));
        let roles: Vec<_> = found.tags.iter().map(get_role).collect();
        let closers = self.pair_tags(&roles);
        let mut paired = Vec::new();
        for ((tag, (name, role)), closer) in found.tags.iter().zip(roles).zip(closers) {
            let inner = closer.and_then(|index| Some(tag.range.end..found.tags.get(index)?.range.start));
            paired.push(PairedTag { tag, name, role, inner });
        }
        paired
    }

    pub(crate) fn add_code(&mut self, range: &Range<usize>) {
        self.scan.code.push(slice_range(self.text, range).to_owned());
    }

    pub(crate) fn add_link(&mut self, range: Range<usize>, style: LinkStyle) {
        self.scan.links.push(LinkSpan { range, style });
    }

    /// Notes an opening at `offset` that is never closed. `advice` says how to write it as text.
    pub(crate) fn add_unclosed_error(&mut self, offset: usize, advice: &str) {
        let start = text_from(self.text, offset, 30).lines().next().unwrap_or_default();
        self.scan.errors.push(format!("the tag that starts with `{start}` is not complete. {advice}"));
    }

    /// Notes a call in `range` of a tag that the project defines. `form` is how it is written without `arguments`, and
    /// `inner` is the block that it encloses.
    pub(crate) fn add_call(
        &mut self,
        range: &Range<usize>,
        form: String,
        arguments: &[Argument],
        inner: Option<Range<usize>>,
    ) {
        let lowercase_form = form.to_lowercase();
        if SENSITIVE_NAME_PARTS.iter().any(|part| lowercase_form.contains(part)) {
            // Only the very same call is known to be harmless. A block is copied once, however deep it is nested.
            let end = inner.filter(|_| range.start >= self.hidden_until).map_or(range.end, |inner| inner.end);
            let call = slice_range(self.text, &(range.start..end));
            self.scan.tags.push(call.split_whitespace().collect::<Vec<_>>().join(" "));
            self.hide_until(end);
        } else {
            self.scan.tags.push(form);
        }
        self.add_arguments(range, arguments);
    }

    /// Notes the links and the script in the `arguments` of the tag in `range`.
    pub(crate) fn add_arguments(&mut self, range: &Range<usize>, arguments: &[Argument]) {
        if arguments.iter().any(|argument| is_unsafe_literal(&argument.value.replace("\\\"", "\""))) {
            self.add_code(range);
        }
        for argument in arguments {
            let is_link_key = ["src", "href", "link", "url", "image", "path"].contains(&argument.key);
            let is_path = argument.value.starts_with('/') && argument.value.len() > 1;
            if (is_link_key || is_path) && !argument.value.contains(char::is_whitespace) {
                self.add_link(argument.range.clone(), LinkStyle::Field);
            }
        }
    }

    /// Notes the script in blocks, given in order, whose template may print them without reading them as Markdown.
    pub(crate) fn add_raw_blocks(&mut self, blocks: impl IntoIterator<Item = Range<usize>>) {
        let mut scanned_until = 0;
        for block in blocks {
            if block.start >= scanned_until {
                self.scan.code.extend(scan_html(slice_range(self.text, &block)));
                scanned_until = block.end;
            }
        }
    }

    /// `markdown_links` are those outside template code.
    pub(crate) fn finish(mut self, markdown_links: Vec<LinkSpan>) -> BodyScan {
        if !self.scan.template_ranges.is_empty() {
            self.expanded += slice_range(self.text, &(self.copied_until..self.text.len()));
            self.scan.expanded = Some(self.expanded);
        }
        self.scan.links.extend(markdown_links);
        BodyScan { links: remove_overlaps(self.scan.links), ..self.scan }
    }
}

/// The script in the body of `document` after its template code has run. `scan_markdown` reads its dialect.
pub(crate) fn find_script(
    document: &Document,
    scan: &BodyScan,
    scan_markdown: impl Fn(&str) -> Vec<Hazard>,
) -> Vec<Hazard> {
    let Some(text) = &scan.expanded else { return scan_markdown(document.get_body()) };
    let mut hazards = scan_markdown(text);
    if !scan.code.is_empty() {
        // A condition may drop the marks that make a code sample.
        hazards.extend(scan_html(text));
    } else if text.contains(UNKNOWN_OUTPUT) {
        // The output may end the code sample that it is in.
        let samples = find_code_ranges(text).into_iter().map(|range| slice_range(text, &range));
        hazards.extend(samples.filter(|sample| sample.contains(UNKNOWN_OUTPUT)).flat_map(scan_html));
    }
    hazards.extend(find_output_in_markup(text));
    hazards
}

/// One hazard for each unknown output in an HTML tag or a link's target, where it could complete a name or a scheme.
fn find_output_in_markup(text: &str) -> Vec<Hazard> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        Text,
        Tag,
        Quoted(char),
        Destination,
    }
    let is_output = |character: char| UNKNOWN_OUTPUT.starts_with(character);
    let mut hazards = Vec::new();
    let mut state = State::Text;
    let mut previous = ' ';
    for character in text.chars() {
        state = match (state, previous, character) {
            (State::Text, '<', _) if character.is_ascii_alphabetic() || is_output(character) => State::Tag,
            (State::Text, ']', '(' | ':') => State::Destination,
            (State::Tag, '=', '"' | '\'') => State::Quoted(character),
            (State::Quoted(quote), ..) if character == quote => State::Tag,
            (State::Tag, _, '>') => State::Text,
            // After these, the rest of a URL cannot change its scheme.
            (State::Destination, _, ')' | '/') => State::Text,
            (State::Destination, _, '\n') if !matches!(previous, '(' | ':') => State::Text,
            _ => state,
        };
        if is_output(character) && state != State::Text {
            hazards.push("a template tag inside an HTML tag or a link's target".into());
        }
        if character != ' ' || matches!(previous, '<' | ']') {
            previous = character;
        }
    }
    hazards
}
