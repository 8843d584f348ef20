//! Ways to make a part of a URL from a name.

use unicode_normalization::char::is_combining_mark;

pub(crate) fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || is_combining_mark(character)
}

/// Lower case, with a hyphen for each space and without punctuation, as GitHub makes anchors.
pub(crate) fn remove_punctuation(text: &str) -> String {
    let kept = text.chars().filter(|character| is_word_character(*character) || "-_ ".contains(*character));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

/// Joins the runs of word characters and of `also_kept` with hyphens.
pub(crate) fn join_words(text: &str, also_kept: &str) -> String {
    let words = text.split(|character| !is_word_character(character) && !also_kept.contains(character));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
