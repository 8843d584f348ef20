//! Bounds the work of the HTML sanitiser.
//!
//! Its tree builder scans all open elements for each tag, and can copy every open formatting element into each later
//! block. So it only gets HTML that was tokenized, measured and written again here, which it cannot read another way.

use std::collections::HashSet;

use html5gum::{DefaultEmitter, Token, Tokenizer};

const MAX_DEPTH: usize = 200;
const MAX_ATTRIBUTES_PER_TAG: usize = 32;
const MAX_NODE_COUNT: usize = 300_000;
/// A link's URL can be replaced by a much longer one.
const NODES_PER_LINK: usize = 10;
/// The attributes of an element count as one more node for each of these.
const ATTRIBUTE_BYTES_PER_NODE: usize = 64;

const VOID_ELEMENTS: [&str; 6] = ["area", "br", "col", "hr", "img", "wbr"];
/// Elements whose end tag may be left out before another of their kind.
const SELF_ENDING_ELEMENTS: [&str; 7] = ["dd", "dt", "li", "p", "td", "th", "tr"];
const FORMATTING_ELEMENTS: [&str; 11] =
    ["a", "b", "code", "em", "i", "s", "small", "strike", "strong", "tt", "u"];

/// `html` with only the `allowed_tags`, properly nested. `None` if it is past a limit.
pub(in crate::content) fn normalize_html(html: &str, allowed_tags: &HashSet<&str>) -> Option<String> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut writer = HtmlWriter::default();
    let mut is_in_script = false;
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::StartTag(tag) => {
                let name = String::from_utf8_lossy(&tag.name);
                is_in_script = name == "script" || name == "style";
                if let Some(name) = allowed_tags.get(&*name) {
                    let attributes =
                        tag.attributes.iter().map(|(key, value)| (key.as_slice(), value.as_slice()));
                    writer.open_element(name, attributes)?;
                }
            }
            Token::EndTag(tag) => {
                is_in_script = false;
                writer.close_element(&String::from_utf8_lossy(&tag.name));
            }
            Token::String(text) if !is_in_script => writer.write_text(&text)?,
            _ => {}
        }
    }
    Some(writer.output)
}

#[derive(Default)]
struct HtmlWriter<'a> {
    output: String,
    /// Each with the nodes that a copy of it would add, if it is a formatting element.
    open_elements: Vec<(&'a str, usize)>,
    /// An upper bound on the nodes that the tree builder makes.
    node_count: usize,
}

impl<'a> HtmlWriter<'a> {
    fn count_nodes(&mut self, own_count: usize) -> Option<()> {
        self.node_count +=
            own_count + self.open_elements.iter().map(|(_, copy_count)| copy_count).sum::<usize>();
        (self.node_count <= MAX_NODE_COUNT && self.open_elements.len() <= MAX_DEPTH).then_some(())
    }

    fn open_element<'b>(
        &mut self,
        name: &'a str,
        attributes: impl Iterator<Item = (&'b [u8], &'b [u8])>,
    ) -> Option<()> {
        if SELF_ENDING_ELEMENTS.contains(&name)
            && self.open_elements.last().is_some_and(|(open, _)| *open == name)
        {
            self.close_element(name);
        }
        let tag_start = self.output.len();
        let mut node_count = if name == "a" || name == "img" { NODES_PER_LINK } else { 1 };
        self.output.extend(["<", name]);
        let plain_attributes = attributes.filter(|(key, _)| key.iter().all(u8::is_ascii_lowercase));
        for (key, value) in plain_attributes.take(MAX_ATTRIBUTES_PER_TAG) {
            node_count += 1;
            self.output.extend([" ", &String::from_utf8_lossy(key), "=\""]);
            self.write_escaped(value);
            self.output.push('"');
        }
        self.output.push('>');
        self.count_nodes(node_count)?;
        if !VOID_ELEMENTS.contains(&name) {
            let copy_count = node_count + (self.output.len() - tag_start) / ATTRIBUTE_BYTES_PER_NODE;
            self.open_elements.push((name, if FORMATTING_ELEMENTS.contains(&name) { copy_count } else { 0 }));
        }
        Some(())
    }

    /// Also closes the elements inside it. An end tag with no start tag is dropped.
    fn close_element(&mut self, name: &str) {
        let Some(index) = self.open_elements.iter().rposition(|(open, _)| *open == name) else { return };
        for (open, _) in self.open_elements.drain(index..).rev() {
            self.output.extend(["</", open, ">"]);
        }
    }

    fn write_text(&mut self, text: &[u8]) -> Option<()> {
        self.write_escaped(text);
        self.count_nodes(1)
    }

    fn write_escaped(&mut self, text: &[u8]) {
        self.output += &escape_html(&String::from_utf8_lossy(text));
    }
}

pub(in crate::content) fn escape_html(text: &str) -> String {
    let Ok(escaped) = askama::filters::escape(text, askama::filters::Html);
    escaped.to_string()
}
