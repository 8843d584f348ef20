//! Splits text into the words of the search index. It is done here, and not by the database, so that
//! SQLite and PostgreSQL find the same pages.

use std::collections::HashMap;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::diff::is_ideograph;

/// Further repeats of a word barely affect a page's rank.
const MAX_WORD_REPEATS: u8 = 12;
/// Keeps a page's words within PostgreSQL's limit of 1 MB.
const MAX_INDEXED_BYTES: usize = 300_000;
const MAX_WORD_BYTES: usize = 100;

/// `text` in lower case and without accents, and with a space around each character that is a word.
pub(in crate::content) fn fold_text(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for piece in text.split_inclusive(' ') {
        // ASCII needs no Unicode normalization.
        if piece.is_ascii() {
            folded.push_str(piece);
            continue;
        }
        for c in piece.nfkd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase) {
            if is_ideograph(c) { folded.extend([' ', c, ' ']) } else { folded.push(c) }
        }
    }
    folded.make_ascii_lowercase();
    folded
}

/// The words of a text that is [folded](fold).
pub(in crate::content) fn split_words(folded: &str) -> impl Iterator<Item = &str> {
    let pieces = folded.split(|c: char| !c.is_alphanumeric() && !is_ideograph(c));
    pieces.filter(|word| (1..=MAX_WORD_BYTES).contains(&word.len()))
}

/// As many of the words of `texts` as are worth indexing, with spaces between.
pub(in crate::content) fn build_index_text<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    let folded: Vec<_> = texts.map(fold_text).collect();
    let mut counts = HashMap::<&str, u8>::new();
    let mut index_text = String::new();
    for word in folded.iter().flat_map(|text| split_words(text)) {
        if index_text.len() >= MAX_INDEXED_BYTES {
            break;
        }
        let count = counts.entry(word).or_default();
        if *count == 0 || (*count < MAX_WORD_REPEATS && index_text.len() < MAX_INDEXED_BYTES / 2) {
            index_text.extend([word, " "]);
            *count += 1;
        }
    }
    index_text
}
