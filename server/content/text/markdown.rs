//! The one way to the Markdown parser. A call of it cannot be interrupted, so its input is bounded by the work that
//! it can cause.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd, html};

/// The most markup characters, list markers and table cells in one text. Each can become a node of the parser's tree.
/// Prose has about one in twenty bytes, so the largest page stays well below it.
pub(in crate::content) const MAX_MARKUP_COUNT: usize = 400_000;

/// The parser visits every open block quote and list item for each line. This many visits count as one node.
const VISITS_PER_NODE: usize = 64;

/// Whether `text` has more markup than [`MAX_MARKUP_COUNT`]. This takes linear time.
pub(in crate::content) fn is_too_complex(text: &str) -> bool {
    let is_markup = |byte: &&u8| b"*_~`[]<>&\\|".contains(byte);
    let mut markup_count = 0;
    let mut row_count = 0;
    let mut max_depth = 0;
    // A table fills each short row up to its number of columns, until a blank line ends it.
    let mut column_count = 0;
    for line in text.lines() {
        if line.trim_matches([' ', '\t']).is_empty() {
            column_count = 0;
        }
        for row in line.split('\r').map(str::as_bytes) {
            let (marker_count, prefix_width) = measure_container_prefix(row);
            max_depth = prefix_width.clamp(max_depth, max_depth + marker_count);
            if row.iter().all(|byte| b" \t\x0b\x0c>|:-".contains(byte)) && row.contains(&b'|') {
                column_count = column_count.max(1 + row.iter().filter(|byte| **byte == b'|').count());
            }
            row_count += 1;
            markup_count += 1 + marker_count + column_count + row.iter().filter(is_markup).count();
        }
    }
    markup_count + max_depth.saturating_mul(row_count + max_depth) / VISITS_PER_NODE > MAX_MARKUP_COUNT
}

/// Upper bounds on the containers that `row` opens, and on the columns that their markers and its indentation take.
fn measure_container_prefix(row: &[u8]) -> (usize, usize) {
    let prefix_length = row.iter().take_while(|byte| b" \t>-+*:.)0123456789".contains(byte)).count();
    let (prefix, rest) = row.split_at(prefix_length);
    // More containers can follow a footnote's label.
    let prefix = if rest.starts_with(b"[^") { row } else { prefix };
    let is_marker = |(byte, next): &(&u8, &u8)| match byte {
        b'>' | b':' => true,
        b'-' | b'+' | b'*' | b'.' | b')' => b" \t".contains(next),
        _ => false,
    };
    let marker_count = prefix.iter().zip(row.iter().skip(1).chain(b" ")).filter(is_marker).count();
    (marker_count, prefix.iter().map(|byte| if *byte == b'\t' { 4 } else { 1 }).sum())
}

/// A parser of `text`, unless that is too complex.
pub(crate) fn parse_markdown(text: &str, options: Options) -> Option<Parser<'_>> {
    (!is_too_complex(text)).then(|| Parser::new_ext(text, options))
}

/// Markdown as HTML, with its raw markup as it stands, unless it is too complex. It is not safe to show.
pub(in crate::content) fn render_markdown(text: &str) -> Option<String> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_DEFINITION_LIST;
    let mut rendered = String::new();
    html::push_html(&mut rendered, parse_markdown(text, options)?);
    Some(rendered)
}

/// The text of the first top-level heading near the start of `text`.
pub(crate) fn find_first_heading(text: &str) -> Option<String> {
    const SEARCHED_BYTES: usize = 4 << 10;
    let start = text.get(..text.floor_char_boundary(SEARCHED_BYTES))?;
    let mut events = parse_markdown(start, Options::ENABLE_HEADING_ATTRIBUTES)?;
    events.find(|event| matches!(event, Event::Start(Tag::Heading { level: HeadingLevel::H1, .. })))?;
    let words =
        events.take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_)))).filter_map(|event| {
            match event {
                Event::Text(text) | Event::Code(text) => Some(text.into_string()),
                _ => None,
            }
        });
    Some(words.collect::<String>().trim().to_owned()).filter(|heading| !heading.is_empty())
}
