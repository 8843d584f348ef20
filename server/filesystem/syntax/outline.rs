//! Maps values to their byte ranges in a text, and computes the smallest splices that turn old values into
//! new ones. YAML, TOML and JSON share this, and differ in how they format a value.

use std::ops::Range;

use serde_json::Value;
use similar::DiffOp;

/// A value's byte range and children.
#[derive(Clone, Debug, Default)]
pub(super) struct OutlineNode {
    pub(super) span: Range<usize>,
    /// Whether its children stand on lines of their own, and not between brackets and commas.
    pub(super) block: bool,
    pub(super) children: Vec<OutlineChild>,
}

/// An entry of a table, or an item of a list.
#[derive(Clone, Debug)]
pub(super) struct OutlineChild {
    pub(super) key: Option<String>,
    /// The offset of its key or dash.
    pub(super) start: usize,
    pub(super) node: OutlineNode,
}

/// How a syntax writes values.
pub(super) trait ValueFormatter {
    /// `value` on one line, quoted like `old`, which is the text that it replaces or stands beside.
    fn inline(&self, value: &Value, old: &str) -> String;

    /// A key, and what separates it from its value.
    fn key(&self, key: &str) -> String;

    /// An entry or item of a block whose children stand in `column`.
    fn block(&self, key: Option<&str>, value: &Value, old: &str, _column: usize) -> String {
        key.map(|key| self.key(key)).unwrap_or_default() + &self.inline(value, old)
    }
}

/// Changes to a text, by the offsets of the original.
#[derive(Default)]
pub(super) struct Splices(Vec<(Range<usize>, String)>);

impl Splices {
    pub(super) fn replace(&mut self, range: Range<usize>, replacement: impl Into<String>) {
        self.0.push((range, replacement.into()));
    }

    /// `range` of `text`, with the changes made.
    pub(super) fn apply(mut self, text: &str, range: Range<usize>) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let mut result = String::new();
        let mut copied_until = range.start;
        for (range, replacement) in self.0 {
            result.extend([slice_text(text, copied_until..range.start), &replacement]);
            copied_until = copied_until.max(range.end);
        }
        result + slice_text(text, copied_until..range.end)
    }
}

pub(super) fn slice_text(text: &str, range: Range<usize>) -> &str {
    text.get(range).unwrap_or_default()
}

pub(super) fn line_start(text: &str, offset: usize) -> usize {
    slice_text(text, 0..offset).rfind('\n').map_or(0, |end| end + 1)
}

/// The start of the line after the one that contains `offset`.
pub(super) fn next_line(text: &str, offset: usize) -> usize {
    slice_text(text, offset..text.len()).find('\n').map_or(text.len(), |end| offset + end + 1)
}

/// The edit to one child.
enum ChildEdit<'a> {
    Keep(&'a OutlineChild, &'a Value, &'a Value),
    Remove(&'a OutlineChild),
    Add(Option<&'a str>, &'a Value),
}

/// Plans the splices for one text.
pub(super) struct Patcher<'a> {
    pub(super) text: &'a str,
    pub(super) formatter: &'a dyn ValueFormatter,
    /// Whether to change words inside a wrapped or escaped string, and so keep its layout. That can
    /// go wrong, so the caller reads the result back and tries again without.
    pub(super) in_place: bool,
}

impl Patcher<'_> {
    /// The whole text, with the value at `root` changed.
    pub(super) fn patch_document(&self, root: &OutlineNode, old: &Value, new: &Value) -> Option<String> {
        let mut splices = Splices::default();
        self.try_patch_in_place(root, old, new, &mut splices)
            .then(|| splices.apply(self.text, 0..self.text.len()))
    }

    /// Changes a value that is not a child of a block.
    pub(super) fn patch_value(&self, node: &OutlineNode, old: &Value, new: &Value, out: &mut Splices) {
        if !self.try_patch_in_place(node, old, new, out) {
            out.replace(node.span.clone(), self.formatter.inline(new, self.source(node)));
        }
    }

    fn source(&self, node: &OutlineNode) -> &str {
        slice_text(self.text, node.span.clone())
    }

    /// Makes the change inside `node`, unless all of it has to be replaced.
    fn try_patch_in_place(&self, node: &OutlineNode, old: &Value, new: &Value, out: &mut Splices) -> bool {
        if old == new {
            return true;
        }
        if let (Value::String(old), Value::String(new)) = (old, new) {
            return self.in_place && self.patch_words(node, old, new, out).is_some();
        }
        let steps = plan_child_edits(node, old, new);
        // An emptied table needs brackets, unless it is all of the text, whose comments then stay.
        let is_whole = node.block
            && node.children.first().is_some_and(|first| line_start(self.text, first.start) == first.start)
            && old.is_object();
        if steps.iter().all(|step| matches!(step, ChildEdit::Remove(_))) && (steps.is_empty() || !is_whole) {
            return false;
        }
        if node.block {
            self.patch_block(node, &steps, out)
        } else {
            self.patch_flow_collection(node, &steps, out)
        }
        .is_some()
    }

    fn patch_words(&self, node: &OutlineNode, old: &str, new: &str, out: &mut Splices) -> Option<()> {
        // A YAML tag may not fit the new words.
        let source = Some(self.source(node))
            .filter(|source| source.contains(['\n', '\\']) && !source.starts_with('!'))?;
        let [old, new] = [old, new].map(|text| text.split_inclusive([' ', '\n']).collect::<Vec<_>>());
        let mut found = Vec::new();
        let mut from = 0;
        for (tag, removed, inserted) in super::diff_slices(&old, &new).iter().map(DiffOp::as_tag_tuple) {
            if tag == similar::DiffTag::Equal {
                for word in old.get(removed)?.iter().map(|word| word.trim_end()) {
                    // A word that contains an escape differs in the source, and is skipped.
                    let ahead = source.get(from..source.ceil_char_boundary(from + word.len() + 200))?;
                    from += ahead.find(word).map_or(0, |offset| offset + word.len());
                }
                continue;
            }
            let removed = old.get(removed)?.concat();
            let inserted = new.get(inserted)?.concat();
            let (removed, inserted) =
                match removed.strip_suffix([' ', '\n']).zip(inserted.strip_suffix([' ', '\n'])) {
                    Some(both) => both,
                    None => (removed.as_str(), inserted.as_str()),
                };
            let offset = from + source.get(from..)?.find(removed)?;
            from = offset + removed.len();
            let (offset, inserted) = if removed.is_empty() {
                (offset, format!(" {}", inserted.trim_end()))
            } else {
                (offset, inserted.to_owned())
            };
            found.push((node.span.start + offset..node.span.start + from, inserted));
        }
        out.0.extend(found);
        Some(())
    }

    fn patch_block(&self, node: &OutlineNode, steps: &[ChildEdit], out: &mut Splices) -> Option<()> {
        let text = self.text;
        let first = node.children.first()?;
        let indent = slice_text(text, line_start(text, first.start)..first.start);
        // The first child can share its line with the dash of the list around it.
        if !indent.trim().is_empty() && !matches!(steps.first(), Some(ChildEdit::Keep(..))) {
            return None;
        }
        let column = indent.len();
        let mut offset = line_start(text, first.start);
        for step in steps {
            match *step {
                ChildEdit::Keep(child, old, new) => {
                    if !self.try_patch_in_place(&child.node, old, new, out) {
                        self.replace_child(child, new, column, out);
                    }
                    offset = next_line(text, child.node.span.end);
                }
                ChildEdit::Remove(child) => {
                    offset = next_line(text, child.node.span.end);
                    out.replace(line_start(text, child.start)..offset, "");
                }
                ChildEdit::Add(key, value) => {
                    let sibling_source = if key.is_none() { self.source(&first.node) } else { "" };
                    let entry = self.formatter.block(key, value, sibling_source, column);
                    out.replace(offset..offset, format!("{:column$}{entry}\n", ""));
                }
            }
        }
        Some(())
    }

    fn replace_child(&self, child: &OutlineChild, new: &Value, column: usize, out: &mut Splices) {
        let span = child.node.span.clone();
        let old = self.source(&child.node);
        let entry = self.formatter.block(child.key.as_deref(), new, old, column);
        let one_line = !old.is_empty() && !slice_text(self.text, child.start..span.end).contains('\n');
        if one_line && !entry.contains('\n') {
            return out.replace(span, self.formatter.inline(new, old));
        }
        // A comment after the old value moves to the first line of the new one.
        let end = span.end + slice_text(self.text, span.end..next_line(self.text, span.end)).trim_end().len();
        let comment = slice_text(self.text, span.end..end);
        let (head, rest) = entry.split_at(entry.find('\n').unwrap_or(entry.len()));
        out.replace(child.start..end, format!("{head}{comment}{rest}"));
    }

    fn patch_flow_collection(
        &self,
        node: &OutlineNode,
        steps: &[ChildEdit],
        out: &mut Splices,
    ) -> Option<()> {
        let text = self.text;
        let first = node.children.first()?;
        let last = node.children.last()?;
        let gap_after = |child: &OutlineChild| {
            let next =
                node.children.get(node.children.partition_point(|other| other.start <= child.start))?;
            Some(slice_text(text, child.node.span.end..next.start))
        };
        let default_separator = match slice_text(text, node.span.start..last.start).rsplit_once('\n') {
            Some((_, indent)) if indent.trim().is_empty() => format!(",\n{indent}"),
            _ => gap_after(first).filter(|gap| gap.trim() == ",").unwrap_or(", ").to_owned(),
        };
        let mut written = String::new();
        let mut gap = "";
        for step in steps {
            let (entry, original_separator) = match *step {
                ChildEdit::Remove(_) => continue,
                ChildEdit::Keep(child, old, new) => {
                    let mut inner = Splices::default();
                    self.patch_value(&child.node, old, new, &mut inner);
                    (inner.apply(text, child.start..child.node.span.end), gap_after(child))
                }
                ChildEdit::Add(key, value) => {
                    let key = key.map(|key| self.formatter.key(key)).unwrap_or_default();
                    (key + &self.formatter.inline(value, self.source(&last.node)), None)
                }
            };
            written.extend([gap, &entry]);
            gap = original_separator.unwrap_or(&default_separator);
        }
        out.replace(first.start..last.node.span.end, written);
        Some(())
    }
}

/// Pairs the children of `node` with those of `new`. Empty if `old` and `new` differ in type.
fn plan_child_edits<'a>(node: &'a OutlineNode, old: &'a Value, new: &'a Value) -> Vec<ChildEdit<'a>> {
    let mut steps = Vec::new();
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let mut written = std::collections::HashSet::new();
            for child in &node.children {
                let key = child.key.as_deref().unwrap_or_default();
                written.insert(key);
                steps.push(match (old.get(key), new.get(key)) {
                    (Some(old), Some(new)) => ChildEdit::Keep(child, old, new),
                    (Some(_), None) => ChildEdit::Remove(child),
                    // YAML's merge key is no field itself.
                    (None, _) => ChildEdit::Keep(child, &Value::Null, &Value::Null),
                });
            }
            let added =
                new.iter().filter(|(key, new)| !written.contains(key.as_str()) && old.get(*key) != Some(new));
            steps.extend(added.map(|(key, value)| ChildEdit::Add(Some(key), value)));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == node.children.len() => {
            let [before, after] =
                [old, new].map(|items| items.iter().map(Value::to_string).collect::<Vec<_>>());
            for (_, removed, inserted) in super::diff_slices(&before, &after).iter().map(DiffOp::as_tag_tuple)
            {
                let mut inserted = inserted.filter_map(|index| new.get(index));
                for (child, old) in removed.filter_map(|index| node.children.get(index).zip(old.get(index))) {
                    steps.push(
                        inserted
                            .next()
                            .map_or(ChildEdit::Remove(child), |new| ChildEdit::Keep(child, old, new)),
                    );
                }
                steps.extend(inserted.map(|value| ChildEdit::Add(None, value)));
            }
        }
        _ => {}
    }
    steps
}
