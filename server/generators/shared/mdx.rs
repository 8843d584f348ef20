//! Scans MDX with markdown-rs, which tokenizes as MDX's own compiler does.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::{Arc, LazyLock},
};

use markdown::{
    Constructs, MdxSignal, ParseOptions,
    mdast::{AttributeContent, AttributeValue, Node},
};
use parking_lot::Mutex;
use regex::Regex;
use sha2::{Digest, Sha256};

use super::{
    config::has_extension,
    javascript::{is_literal_expression, list_tokens},
    links::join_path,
    templates::is_unsafe_literal,
};
use crate::content::{
    BodyScan, Hazard, LinkSpan, LinkStyle, MAX_COMPLEXITY, UNCHECKED_HAZARD, find_ambiguous_code_spans,
    find_destination, find_markdown_targets, is_script_url, is_within_ranges, remove_overlaps, scan_html,
    slice_range,
};

/// The parser recurses as deep as the text is nested, which [`MAX_COMPLEXITY`] bounds.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// One edit reads the same text several times, and the parser is slow.
const MAX_CACHED_SCANS: usize = 64;
/// An import or export that is longer ends at its next blank line.
const MAX_STATEMENT_BYTES: usize = 16 << 10;

static CACHE: LazyLock<Mutex<HashMap<[u8; 32], Arc<BodyScan>>>> = LazyLock::new(Mutex::default);
static DIRECTIVE_ATTRIBUTES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^[ \t]*:{3,}\w+(?:\[[^\]{}\n]*\])?\{((?:[.#][\w-]+ ?|icon=["'][\w:-]+["'])+)\}"#)
        .expect("the pattern is valid")
});

static SIMPLE_IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^import\s+(?:(\w+)|\{([\w\s,]+)\})\s+from\s+['"]([\w@~./-]+)['"];?\s*$"#)
        .expect("the pattern is valid")
});

/// Makes a tag of each name that a page in `directory` imports from a component's module, so that an agent may repeat
/// the import of a published page. Other imports stay code.
pub(crate) fn convert_imports_to_tags(scan: &mut BodyScan, directory: &str) {
    let BodyScan { code, tags, .. } = scan;
    code.retain(|statement| {
        let Some(parts) = SIMPLE_IMPORT.captures(statement) else { return true };
        let Some(path) =
            parts.get(3).map(|path| path.as_str()).filter(|path| !has_extension(path, &["md", "mdx"]))
        else {
            return true;
        };
        let module =
            if path.starts_with('.') { format!("/{}", join_path(directory, path)) } else { path.to_owned() };
        let names = parts.get(2).into_iter().flat_map(|names| names.as_str().split(',')).map(str::trim);
        let named = names.filter(|name| !name.is_empty()).map(|name| format!("{{ {name} }}"));
        let bindings = named.chain(parts.get(1).map(|name| name.as_str().to_owned()));
        let old_count = tags.len();
        tags.extend(bindings.map(|binding| format!("the import of {binding} from {module}")));
        tags.len() == old_count
    });
}

/// The parser takes time in the square of this.
pub(crate) fn measure_complexity(text: &str) -> usize {
    text.bytes().filter(|byte| b"\n\r*_~[]<>{|".contains(byte)).count() + text.len() / 256
}

/// `is_global` tells the components that need no import.
pub(crate) fn scan_mdx(text: &str, is_global: impl Fn(&str) -> bool) -> BodyScan {
    let key = Sha256::digest(text).into();
    let cached = CACHE.lock().get(&key).cloned();
    let scan = cached.unwrap_or_else(|| {
        let scan = Arc::new(parse_on_own_thread(text));
        let mut cache = CACHE.lock();
        if cache.len() >= MAX_CACHED_SCANS {
            cache.clear();
        }
        cache.insert(key, Arc::clone(&scan));
        scan
    });
    let mut scan = BodyScan::clone(&scan);
    scan.tags.retain(|name| !is_global(name));
    scan.tags.iter_mut().for_each(|name| *name = format!("<{name}> without its import"));
    scan
}

fn parse_on_own_thread(text: &str) -> BodyScan {
    let outcome = std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let parse = || (measure_complexity(text) <= MAX_COMPLEXITY).then(|| parse_and_scan(text));
        parser.spawn_scoped(scope, parse).ok()?.join().ok()?
    });
    let unchecked = || BodyScan {
        links: find_markdown_targets(text),
        code: vec![UNCHECKED_HAZARD.into()],
        ..BodyScan::default()
    };
    match outcome {
        Some(Ok(scan)) => scan,
        Some(Err(error)) => BodyScan { errors: vec![error], ..unchecked() },
        None => unchecked(),
    }
}

fn parse_and_scan(text: &str) -> Result<BodyScan, String> {
    let parse_statement = |source: &str| {
        let is_open =
            source.len() <= MAX_STATEMENT_BYTES && source.matches('{').count() > source.matches('}').count();
        if is_open {
            MdxSignal::Eof("a brace is never closed".into(), Box::default(), Box::default())
        } else {
            MdxSignal::Ok
        }
    };
    let options = ParseOptions {
        constructs: Constructs {
            gfm_table: true,
            gfm_footnote_definition: true,
            gfm_label_start_footnote: true,
            ..Constructs::mdx()
        },
        mdx_esm_parse: Some(Box::new(parse_statement)),
        ..ParseOptions::mdx()
    };
    let root = markdown::to_mdast(text, &options).map_err(|message| {
        let line = message.place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        format!("it is not valid MDX{line}: {}. As text, write < as &lt; and {{ as \\{{", message.reason)
    })?;
    let directive_attributes = DIRECTIVE_ATTRIBUTES
        .captures_iter(text)
        .filter_map(|parts| Some(parts.get(1)?.start() - 1))
        .collect();
    let mut scanner = MdxScanner { text, directive_attributes, ..MdxScanner::default() };
    let mut pending = vec![&root];
    while let Some(node) = pending.pop() {
        scanner.visit(node);
        pending.extend(node.children().into_iter().flatten().rev());
    }
    let MdxScanner { mut scan, components, defined_names, code_ranges, code_spans, .. } = scanner;
    scan.code.extend(find_ambiguous_code_spans(text, code_spans));
    let undefined =
        components.into_iter().filter(|name| !defined_names.contains(name.split('.').next().unwrap_or(name)));
    scan.tags = undefined.map(str::to_owned).collect();
    scan.code.extend(find_directive_end_in_code(text, &code_ranges));
    scan.links = remove_overlaps(scan.links);
    Ok(scan)
}

/// A `:::` line ends its admonition even inside a code sample, so what follows would run.
pub(crate) fn find_directive_end_in_code(text: &str, code_ranges: &[Range<usize>]) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    let mut open_lengths = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let marker = line.trim_start_matches(|c: char| " \t>*+-.)".contains(c) || c.is_ascii_digit());
        let is_in_code = is_within_ranges(code_ranges, offset + line.len() - marker.len());
        let rest = marker.trim_start_matches(':');
        let length = marker.len() - rest.len();
        let kept_count = open_lengths.partition_point(|open| *open > length);
        match (length >= 3, rest.trim().is_empty(), is_in_code) {
            (true, false, false) if kept_count == open_lengths.len() => open_lengths.push(length),
            (true, true, false) => open_lengths.truncate(kept_count),
            (true, true, true) if kept_count < open_lengths.len() => {
                hazards.push("a ::: line in a code sample inside an admonition".into())
            }
            _ => {}
        }
        offset += line.len();
    }
    hazards
}

#[derive(Default)]
struct MdxScanner<'a> {
    text: &'a str,
    /// The offsets of the braces that hold an admonition's harmless attributes.
    directive_attributes: HashSet<usize>,
    scan: BodyScan,
    components: Vec<&'a str>,
    /// The words in imports and exports.
    defined_names: HashSet<&'a str>,
    code_ranges: Vec<Range<usize>>,
    code_spans: Vec<Range<usize>>,
}

fn get_range(node: &Node) -> Option<Range<usize>> {
    node.position().map(|position| position.start.offset..position.end.offset)
}

impl<'a> MdxScanner<'a> {
    fn visit(&mut self, node: &'a Node) {
        let Some(range) = get_range(node) else { return };
        let children = node.children().map_or(&[][..], Vec::as_slice);
        let inner = children.first().and_then(get_range).zip(children.last().and_then(get_range));
        let inner = inner.map_or(range.end..range.end, |(first, last)| first.start..last.end);
        match node {
            Node::MdxjsEsm(_) => self.visit_statement(range),
            Node::MdxFlowExpression(expression) => self.visit_expression(range, &expression.value),
            Node::MdxTextExpression(expression) => self.visit_expression(range, &expression.value),
            Node::MdxJsxFlowElement(element) => {
                self.visit_element(range, inner, element.name.as_deref(), &element.attributes)
            }
            Node::MdxJsxTextElement(element) => {
                self.visit_element(range, inner, element.name.as_deref(), &element.attributes)
            }
            Node::Link(link) => {
                let start = if children.is_empty() { range.start } else { inner.end };
                self.visit_destination(&link.url, start..range.end - 1, "](", LinkStyle::Markdown);
            }
            Node::Image(image) => {
                self.visit_destination(&image.url, range.start..range.end - 1, "](", LinkStyle::Image)
            }
            Node::Definition(definition) => {
                self.visit_destination(&definition.url, range, "]:", LinkStyle::Markdown)
            }
            Node::Code(_) => self.code_ranges.push(range),
            Node::InlineCode(_) => self.code_spans.push(range),
            _ => {}
        }
    }

    fn visit_destination(&mut self, url: &str, range: Range<usize>, separator: &str, style: LinkStyle) {
        if is_script_url(url) {
            self.scan.code.push(url.to_owned());
        }
        if url.is_empty() && separator == "](" {
            self.scan.errors.push("a link or an image has no target".into());
        }
        self.scan
            .links
            .extend(find_destination(self.text, range, separator).map(|range| LinkSpan { range, style }));
    }

    fn visit_statement(&mut self, range: Range<usize>) {
        let source = slice_range(self.text, &range);
        self.defined_names
            .extend(list_tokens(source).iter().filter(|token| !token.is_string).map(|token| token.text));
        // Each import counts by itself, so that one of several can be removed.
        let is_import =
            |line: &str| line.starts_with("import ") && line.trim_end_matches(';').ends_with(['"', '\'']);
        let statements = if source.lines().all(is_import) { source.lines().collect() } else { vec![source] };
        self.scan.code.extend(statements.into_iter().map(str::to_owned));
        self.add_imported_files(range.clone());
        self.scan.template_ranges.push(range);
    }

    fn add_imported_files(&mut self, range: Range<usize>) {
        for pair in list_tokens(slice_range(self.text, &range)).windows(2) {
            let [previous, token] = pair else { continue };
            let path = token.text.rsplit('!').next().unwrap_or_default();
            let is_file = ["./", "../", "@site/"].iter().any(|start| path.starts_with(start));
            if token.is_string && is_file && ["from", "import", "("].contains(&previous.text) {
                let end = range.start + token.range.end;
                self.scan.links.push(LinkSpan { range: end - path.len()..end, style: LinkStyle::Import });
            }
        }
    }

    fn visit_expression(&mut self, range: Range<usize>, source: &str) {
        if !is_literal_expression(source) && !self.directive_attributes.contains(&range.start) {
            self.scan.code.push(format!("{{{source}}}"));
            self.add_imported_files(range.clone());
        }
        self.scan.template_ranges.push(range);
    }

    fn visit_element(
        &mut self,
        range: Range<usize>,
        inner: Range<usize>,
        name: Option<&'a str>,
        attributes: &[AttributeContent],
    ) {
        let opening = range.start..inner.start;
        self.scan.template_ranges.extend([opening.clone(), inner.end..range.end]);
        let name = name.unwrap_or("div");
        let is_component = !name.starts_with(|first: char| first.is_ascii_lowercase()) || name.contains('.');
        if is_component {
            self.components.push(name);
        } else if is_active_element(name) {
            // What it encloses is part of it. The digest keeps nested ones from being copied over and over.
            let digest = hex::encode(Sha256::digest(slice_range(self.text, &range)));
            self.scan.code.push(format!("<{name}> #{}", slice_range(&digest, &(0..32))));
        }
        let mut searched_until = opening.start;
        for attribute in attributes {
            let (key, value) = match attribute {
                AttributeContent::Property(property) => (property.name.as_str(), property.value.as_ref()),
                AttributeContent::Expression(spread) => {
                    self.scan.code.push(format!("{{{}}}", spread.value));
                    continue;
                }
            };
            let (source, is_expression) = match value {
                Some(AttributeValue::Literal(text)) => (text.as_str(), false),
                Some(AttributeValue::Expression(expression)) => (expression.value.as_str(), true),
                None => ("", false),
            };
            if is_expression && !is_literal_expression(source)
                || is_active_attribute(key, source, is_expression)
            {
                self.scan.code.push(format!("<{name} {key}={source}>"));
            }
            let is_link = !is_expression && ["href", "src", "to", "link"].contains(&key);
            if is_link
                && let Some(index) =
                    slice_range(self.text, &(searched_until..opening.end)).find(&format!("{key}="))
            {
                let start = searched_until + index + key.len() + "=\"".len();
                searched_until = start.min(opening.end);
                let range = start..start + source.len();
                let style = if is_component { LinkStyle::Field } else { LinkStyle::Html };
                self.scan.links.extend(
                    (self.text.get(range.clone()) == Some(source)).then_some(LinkSpan { range, style }),
                );
            }
        }
        if slice_range(self.text, &opening).contains("require(") {
            self.add_imported_files(opening);
        }
    }
}

fn is_active_element(name: &str) -> bool {
    !scan_html(&format!("<{name}>")).is_empty()
}

/// Whether the attribute `key` with the literal `source` makes its element run or load something.
fn is_active_attribute(key: &str, source: &str, is_expression: bool) -> bool {
    let key = key.to_lowercase();
    let tokens = if is_expression { list_tokens(source) } else { Vec::new() };
    let mut strings = tokens
        .iter()
        .filter(|token| token.is_string)
        .map(|token| token.text)
        .chain((!is_expression).then_some(source));
    let names_element = ["as", "is", "tag", "tagname", "component", "element"].contains(&key.as_str());
    let is_sample = key == "code";
    let as_html = format!("<a {key}=\"{}\">", source.replace(['"', '\''], ""));
    key.contains("html") && key != "htmlfor"
        || key.contains(':') && !key.starts_with("xml")
        || is_expression && source.contains("__html")
        || !is_sample && !scan_html(&as_html).is_empty()
        || !is_sample
            && strings.any(|text| is_unsafe_literal(text) || names_element && is_active_element(text))
}
