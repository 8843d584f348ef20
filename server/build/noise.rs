//! Tells a real change of a page from what differs between two builds of the same source, such as a timestamp.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// After this, the diff is coarser, and more counts as a change.
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);

fn split_tokens(html: &[u8]) -> Vec<&[u8]> {
    html.split(|byte| byte.is_ascii_whitespace() || b"<>\"'".contains(byte))
        .filter(|token| !token.is_empty())
        .collect()
}

/// The ranges of `tokens` that `other` has otherwise. An insertion is an empty range.
fn find_differences(tokens: &[&[u8]], other: &[&[u8]]) -> Vec<Range<usize>> {
    if tokens.len() == other.len() {
        return (0..)
            .zip(tokens.iter().zip(other))
            .filter(|(_, (one, other))| one != other)
            .map(|(index, _)| index..index + 1)
            .collect();
    }
    let operations =
        capture_diff_slices_deadline(Algorithm::Myers, tokens, other, Some(Instant::now() + DIFF_TIMEOUT));
    operations
        .iter()
        .filter(|operation| operation.tag() != DiffTag::Equal)
        .map(|operation| operation.old_range())
        .collect()
}

/// Whether `new` differs from `newer_base` anywhere that `older_base`, of the same source, does not.
pub(super) fn has_real_change(older_base: &[u8], newer_base: &[u8], new: &[u8]) -> bool {
    let [older_base, newer_base, new] = [older_base, newer_base, new].map(split_tokens);
    let noise = find_differences(&newer_base, &older_base);
    let is_noise = |index: usize| {
        noise
            .get(noise.partition_point(|range| range.end <= index))
            .is_some_and(|range| range.contains(&index))
    };
    let is_explained = |range: &Range<usize>| match range.is_empty() {
        true => noise.contains(range),
        false => range.clone().all(is_noise),
    };
    // Text that is added beside a timestamp must not pass for part of it.
    let has_unexplained_length = new.len() != newer_base.len() && older_base.len() == newer_base.len();
    has_unexplained_length || !find_differences(&newer_base, &new).iter().all(is_explained)
}

/// Whether the difference could be the clock's, which replaces words and adds none.
pub(super) fn may_be_time(base: &[u8], new: &[u8]) -> bool {
    split_tokens(base).len() == split_tokens(new).len()
}
