//! Where two texts differ, word by word, in bounded time.

use std::{
    hash::Hash,
    ops::Range,
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// For all the diffs of one page. After it a diff is still correct, but coarser.
const DIFF_TIMEOUT: Duration = Duration::from_millis(400);
/// A passage longer than this, of which most has changed, counts as rewritten.
const PASSAGE_BYTES: usize = 200;

/// A range of the old sequence, and the range of the new one that replaces it.
#[derive(Clone, Debug)]
pub(in crate::content) struct DiffHunk {
    pub(in crate::content) old: Range<usize>,
    pub(in crate::content) new: Range<usize>,
}

/// The deadline for comparing or merging one page, starting now.
pub(in crate::content) fn compute_deadline() -> Instant {
    Instant::now() + DIFF_TIMEOUT
}

/// The edits between two lists.
pub(in crate::content) fn diff_lists<T: Hash + Eq>(old: &[T], new: &[T], deadline: Instant) -> Vec<DiffHunk> {
    let mut edits = Vec::<DiffHunk>::new();
    let mut offset = (0, 0);
    for op in capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline)) {
        let end = (offset.0 + op.old_range().len(), offset.1 + op.new_range().len());
        match edits.last_mut() {
            _ if op.tag() == DiffTag::Equal => {}
            Some(last) if (last.old.end, last.new.end) == offset => {
                last.old.end = end.0;
                last.new.end = end.1;
            }
            _ => edits.push(DiffHunk { old: offset.0..end.0, new: offset.1..end.1 }),
        }
        offset = end;
    }
    edits
}

/// The edits between two texts, in bytes: first the lines that differ, then the words in them.
pub(in crate::content) fn diff_texts(old: &str, new: &str, deadline: Instant) -> Vec<DiffHunk> {
    let mut edits = Vec::new();
    for passage in diff_tokens(old, new, |text| text.split_inclusive('\n').collect(), deadline) {
        let before = slice_range(old, &passage.old);
        let after = slice_range(new, &passage.new);
        let mut inner = Vec::<DiffHunk>::new();
        for edit in diff_tokens(before, after, tokenize_words, deadline) {
            match inner.last_mut() {
                // Changed words with only a space between them are displayed and merged as one change.
                Some(last) if slice_range(before, &(last.old.end..edit.old.start)) == " " => {
                    last.old.end = edit.old.end;
                    last.new.end = edit.new.end;
                }
                _ => inner.push(edit),
            }
        }
        let changed: usize = inner.iter().map(|edit| edit.old.len()).sum();
        if before.len() > PASSAGE_BYTES && changed * 3 > before.len() * 2 {
            edits.push(passage);
            continue;
        }
        let shift = |range: Range<usize>, by: usize| range.start + by..range.end + by;
        edits.extend(inner.into_iter().map(|edit| DiffHunk {
            old: shift(edit.old, passage.old.start),
            new: shift(edit.new, passage.new.start),
        }));
    }
    edits
}

fn diff_tokens(old: &str, new: &str, split: fn(&str) -> Vec<&str>, deadline: Instant) -> Vec<DiffHunk> {
    if old.is_empty() || new.is_empty() || Instant::now() > deadline {
        return Vec::from_iter((old != new).then_some(DiffHunk { old: 0..old.len(), new: 0..new.len() }));
    }
    let old = split(old);
    let new = split(new);
    let in_bytes = |tokens: &[&str]| {
        let mut starts = vec![0];
        starts.extend(tokens.iter().scan(0, |end, token| {
            *end += token.len();
            Some(*end)
        }));
        move |range: Range<usize>| {
            let start = |token: usize| starts.get(token).copied().unwrap_or_default();
            start(range.start)..start(range.end)
        }
    };
    let old_bytes = in_bytes(&old);
    let new_bytes = in_bytes(&new);
    let edits = diff_lists(&old, &new, deadline).into_iter();
    edits.map(|edit| DiffHunk { old: old_bytes(edit.old), new: new_bytes(edit.new) }).collect()
}

/// Words and what is between them. A date, a number or a URL is one word, so that two edits of it
/// never merge into a third value.
fn tokenize_words(text: &str) -> Vec<&str> {
    let is_delimiter = |c: char| c.is_whitespace() || "[]()<>\"*`".contains(c) || is_ideograph(c);
    let mut words = Vec::new();
    let mut start = 0;
    for (offset, delimiter) in text.match_indices(is_delimiter) {
        words.extend([slice_range(text, &(start..offset)), delimiter]);
        start = offset + delimiter.len();
    }
    words.push(slice_range(text, &(start..text.len())));
    words.retain(|word| !word.is_empty());
    words
}

/// Whether `c` is of a script that puts no spaces between words.
pub(in crate::content) fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Up to `max_bytes` bytes of `text` that end at `offset`.
pub(crate) fn slice_before(text: &str, offset: usize, max_bytes: usize) -> &str {
    slice_range(text, &(text.ceil_char_boundary(offset.saturating_sub(max_bytes))..offset))
}

/// Up to `max_bytes` bytes of `text` that start at `offset`.
pub(crate) fn slice_after(text: &str, offset: usize, max_bytes: usize) -> &str {
    slice_range(text, &(offset..text.floor_char_boundary(offset.saturating_add(max_bytes))))
}

pub(crate) fn slice_range<'a>(text: &'a str, range: &Range<usize>) -> &'a str {
    text.get(range.clone()).unwrap_or_default()
}
