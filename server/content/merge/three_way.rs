//! The three-way merge. Edits that do not overlap combine; for each overlap, a person chooses.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    time::Instant,
};

use serde::Deserialize;
use serde_json::Value;

use crate::content::{
    Entry, Fields, block_id,
    text::{
        compare::{format_field_label, format_plain_text, format_properties},
        diff::{self, DiffHunk, slice_after, slice_before},
        markup,
    },
};

/// The unchanged bytes that are shown on each side of an overlap.
const CONTEXT_BYTES: usize = 80;

/// One of the two descendants in a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    Ours,
    Theirs,
}

/// How one overlap is resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MergeChoice {
    Ours,
    Theirs,
    /// Theirs, and then ours.
    Both,
}

/// The choice for each overlap, by its key.
#[derive(Default)]
pub(crate) struct MergeChoices {
    by_key: HashMap<String, MergeChoice>,
    default: Option<MergeChoice>,
    /// Whether two insertions at one position are both kept, whatever the default.
    keeps_insertions: bool,
}

impl MergeChoices {
    pub(crate) fn by_key(choices: HashMap<String, MergeChoice>) -> Self {
        Self { by_key: choices, ..Self::default() }
    }

    /// With these, `side` wins every overlap.
    pub(crate) fn all_for(side: Side) -> Self {
        let choice = if side == Side::Ours { MergeChoice::Ours } else { MergeChoice::Theirs };
        Self { default: Some(choice), ..Self::default() }
    }

    pub(crate) fn keeping_insertions(self) -> Self {
        Self { keeps_insertions: true, ..self }
    }

    pub(in crate::content) fn get(&self, key: &str) -> Option<MergeChoice> {
        self.by_key.get(key).copied().or(self.default)
    }
}

/// One region that both sides changed, with its three states as text.
#[derive(Default)]
pub(crate) struct Overlap {
    /// `path`, `status`, `order`, `template` or `file`; or a field, as `:title` or `de:title`. The
    /// second overlap in a field has `#2` after that, and so on.
    pub(in crate::content) key: String,
    /// The property or field, for people.
    pub(crate) label: String,
    pub(in crate::content) base: String,
    pub(in crate::content) ours: String,
    pub(in crate::content) theirs: String,
    pub(in crate::content) can_keep_both: bool,
}

/// Merges two descendants of `base`, or returns the overlaps that `choices` do not resolve.
pub(crate) fn merge_entries(
    base: &Entry,
    ours: &Entry,
    theirs: &Entry,
    choices: &MergeChoices,
) -> Result<Entry, Vec<Overlap>> {
    let mut merger = Merger {
        choices,
        deadline: diff::compute_deadline(),
        key: String::new(),
        label: String::new(),
        overlap_count: 0,
        unresolved: Vec::new(),
    };
    let sides = [base, ours, theirs];
    let mut merged = Entry {
        template: merger.merge_property("template", sides, |entry| &entry.template),
        status: merger.merge_property("status", sides, |entry| &entry.status),
        order: merger.merge_property("order", sides, |entry| &entry.order),
        blob: merger.merge_property("file", sides, |entry| &entry.blob),
        source: if ours.source == base.source { theirs.source.clone() } else { ours.source.clone() },
        ..Entry::new(ours.kind, merger.merge_property("path", sides, |entry| &entry.path))
    };
    let languages: BTreeSet<_> = ours.languages().chain(theirs.languages()).map(|(code, _)| code).collect();
    for language in languages {
        let no_fields = Fields::new();
        let own_fields = sides.map(|entry| entry.own_fields(language));
        let fields = merge_objects(own_fields.map(|fields| fields.unwrap_or(&no_fields)), |name, values| {
            merger.merge_field(language, name, values)
        });
        if !fields.is_empty() || own_fields.iter().skip(1).all(Option::is_some) {
            *merged.own_fields_mut(language) = fields;
        }
    }
    merged.translated_from = merge_translation_sources(&merged, sides);
    if merger.unresolved.is_empty() { Ok(merged) } else { Err(merger.unresolved) }
}

fn merge_translation_sources(merged: &Entry, sides: [&Entry; 3]) -> BTreeMap<String, String> {
    let source = |language: &String| {
        let [base, ours, theirs] = sides.map(|entry| entry.translated_from.get(language));
        Some((language.clone(), if ours == base { theirs } else { ours }?.clone()))
    };
    merged.translations.keys().filter_map(source).collect()
}

fn merge_objects(
    sides: [&Fields; 3],
    mut merge_member: impl FnMut(&str, [Option<&Value>; 3]) -> Option<Value>,
) -> Fields {
    let [_, ours, theirs] = sides;
    let names = theirs.keys().chain(ours.keys().filter(|name| !theirs.contains_key(*name)));
    names
        .filter_map(|name| Some((name.clone(), merge_member(name, sides.map(|side| side.get(name)))?)))
        .collect()
}

/// The side that has the only change, or either if they agree. `None` if they overlap.
fn find_changed_side<T: PartialEq>([base, ours, theirs]: &[T; 3]) -> Option<MergeChoice> {
    if ours == base {
        Some(MergeChoice::Theirs)
    } else {
        (theirs == base || theirs == ours).then_some(MergeChoice::Ours)
    }
}

/// Every array of three holds the base, ours and theirs.
struct Merger<'a> {
    choices: &'a MergeChoices,
    deadline: Instant,
    /// The property or field that is being merged.
    key: String,
    label: String,
    /// Its overlaps so far. Their number and order do not depend on the choices.
    overlap_count: usize,
    unresolved: Vec<Overlap>,
}

impl Merger<'_> {
    fn begin_key(&mut self, key: String, label: String) {
        self.key = key;
        self.label = label;
        self.overlap_count = 0;
    }

    /// Returns the choice for the next overlap. Without one, records the overlap as `describe` gives it.
    fn resolve_overlap(
        &mut self,
        can_keep_both: bool,
        describe: impl FnOnce() -> [String; 3],
    ) -> MergeChoice {
        self.overlap_count += 1;
        let key = if self.overlap_count == 1 {
            self.key.clone()
        } else {
            format!("{}#{}", self.key, self.overlap_count)
        };
        self.choices.get(&key).filter(|choice| can_keep_both || *choice != MergeChoice::Both).unwrap_or_else(
            || {
                let [base, ours, theirs] = describe();
                self.unresolved.push(Overlap {
                    key,
                    label: self.label.clone(),
                    base,
                    ours,
                    theirs,
                    can_keep_both,
                });
                MergeChoice::Ours
            },
        )
    }

    /// Like [`Self::resolve_overlap`], for ranges of a text or a list with these `lengths`.
    fn resolve_ranges(&mut self, lengths: [usize; 3], describe: impl FnOnce() -> [String; 3]) -> MergeChoice {
        let [base_length, our_length, their_length] = lengths;
        if base_length == 0 && self.choices.keeps_insertions {
            return MergeChoice::Both;
        }
        self.resolve_overlap(our_length > 0 && their_length > 0, describe)
    }

    /// Merges values that have no parts.
    fn merge_whole<T: PartialEq + Copy>(
        &mut self,
        sides: [T; 3],
        describe: impl FnOnce() -> [String; 3],
    ) -> T {
        let [_, ours, theirs] = sides;
        let choice = find_changed_side(&sides).unwrap_or_else(|| self.resolve_overlap(false, describe));
        if choice == MergeChoice::Theirs { theirs } else { ours }
    }

    fn merge_property<T: PartialEq + Clone>(
        &mut self,
        name: &str,
        sides: [&Entry; 3],
        get_property: fn(&Entry) -> &T,
    ) -> T {
        self.begin_key(name.into(), name.into());
        let describe = |entry| {
            format_properties(entry)
                .into_iter()
                .find(|(key, _)| *key == name)
                .map(|(_, text)| text)
                .unwrap_or_default()
        };
        self.merge_whole(sides.map(get_property), || sides.map(describe)).clone()
    }

    fn merge_field(
        &mut self,
        language: Option<&str>,
        name: &str,
        sides: [Option<&Value>; 3],
    ) -> Option<Value> {
        self.begin_key(
            format!("{}:{name}", language.unwrap_or_default()),
            format_field_label(language, name),
        );
        let merged = self.merge_values(sides)?;
        // Two harmless edits can add up to script, as when one removes the code fence around the other's text.
        if let [_, Some(ours), Some(theirs)] = sides
            && markup::find_added_hazard(&[], name, [Some(ours), Some(theirs)], &merged).is_some()
        {
            return self.merge_whole(sides, || describe_values(sides)).cloned();
        }
        Some(merged)
    }

    fn merge_values(&mut self, sides: [Option<&Value>; 3]) -> Option<Value> {
        use Value::{Array, Object, String};
        match sides {
            _ if find_changed_side(&sides).is_some() => {}
            [base @ (None | Some(String(_))), Some(String(ours)), Some(String(theirs))] => {
                return Some(String(self.merge_texts([
                    base.and_then(Value::as_str).unwrap_or_default(),
                    ours,
                    theirs,
                ])));
            }
            [Some(Object(base)), Some(Object(ours)), Some(Object(theirs))] => {
                return Some(Object(merge_objects([base, ours, theirs], |_, values| {
                    self.merge_values(values)
                })));
            }
            [base @ (None | Some(Array(_))), Some(Array(ours)), Some(Array(theirs))] => {
                let lists = [base.and_then(Value::as_array).map_or(&[][..], Vec::as_slice), ours, theirs];
                return Some(Array(self.merge_blocks(lists).unwrap_or_else(|| self.merge_lists(lists))));
            }
            _ => {}
        }
        self.merge_whole(sides, || describe_values(sides)).cloned()
    }

    fn merge_texts(&mut self, texts: [&str; 3]) -> String {
        let [base, ours, theirs] = texts;
        let edits = [ours, theirs].map(|side| diff::diff_texts(base, side, self.deadline));
        let is_line_start = |at: usize| at == 0 || base.as_bytes().get(at - 1) == Some(&b'\n');
        let bytes = merge_sequences(texts.map(str::as_bytes), edits, is_line_start, |range, sides| {
            let sides = sides.map(String::from_utf8_lossy);
            let [_, ours, theirs] = &sides;
            let tail = slice_after(base, range.end, CONTEXT_BYTES);
            let describe = || {
                sides
                    .each_ref()
                    .map(|side| format!("{}{side}{tail}", slice_before(base, range.start, CONTEXT_BYTES)))
            };
            let lengths = sides.each_ref().map(|side| side.len());
            match find_changed_side(&sides).unwrap_or_else(|| self.resolve_ranges(lengths, describe)) {
                MergeChoice::Ours => ours.as_bytes().to_vec(),
                MergeChoice::Theirs => theirs.as_bytes().to_vec(),
                MergeChoice::Both => {
                    let is_whole_line = is_line_start(range.start)
                        && (tail.starts_with(['\r', '\n'])
                            || tail.is_empty() && texts.iter().any(|text| text.contains('\n')));
                    join_texts(theirs, ours, is_whole_line).into_bytes()
                }
            }
        });
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Rows and values that are known by their index.
    fn merge_lists(&mut self, lists: [&[Value]; 3]) -> Vec<Value> {
        let [base, ours, theirs] = lists;
        let edits = [ours, theirs].map(|side| diff::diff_lists(base, side, self.deadline));
        merge_sequences(
            lists,
            edits,
            |_| true,
            |_, sides| {
                let [_, ours, theirs] = sides;
                if let [[base], [ours], [theirs]] = sides {
                    return Vec::from_iter(self.merge_values([Some(base), Some(ours), Some(theirs)]));
                }
                let describe = || sides.map(|items| format_plain_text(&items.into()));
                match find_changed_side(&sides)
                    .unwrap_or_else(|| self.resolve_ranges(sides.map(<[_]>::len), describe))
                {
                    MergeChoice::Ours => ours.to_vec(),
                    MergeChoice::Theirs => theirs.to_vec(),
                    MergeChoice::Both => {
                        let kept: std::collections::HashSet<_> = theirs.iter().collect();
                        theirs
                            .iter()
                            .chain(ours.iter().filter(|item| !kept.contains(item)))
                            .cloned()
                            .collect()
                    }
                }
            },
        )
    }

    /// Blocks, whose order and contents merge apart. `None` unless each has an id of its own.
    fn merge_blocks(&mut self, lists: [&[Value]; 3]) -> Option<Vec<Value>> {
        let [base, ours, theirs] = lists.map(BlockList::new);
        let lists = [&base?, &ours?, &theirs?];
        let [_, ours, theirs] = lists;
        let is_common = |id: &&str| lists.iter().all(|list| list.by_id.contains_key(id));
        let common_ids = lists.map(|list| list.ids.iter().copied().filter(is_common).collect::<Vec<_>>());
        let common_order = self.merge_order(common_ids.each_ref().map(Vec::as_slice), ours);

        // A block that only some sides have stays behind the common one that it followed there.
        let mut followers: HashMap<Option<&str>, Vec<&str>> = HashMap::new();
        let mut merged_blocks = HashMap::new();
        for list in [theirs, ours] {
            let mut predecessor = None;
            for &id in &list.ids {
                let is_first_visit = !merged_blocks.contains_key(id);
                if is_first_visit {
                    merged_blocks
                        .insert(id, self.merge_values(lists.map(|list| list.by_id.get(id).copied())));
                }
                if is_common(&id) {
                    predecessor = Some(id);
                } else if is_first_visit {
                    followers.entry(predecessor).or_default().push(id);
                }
            }
        }
        let predecessors = std::iter::once(None).chain(common_order.into_iter().map(Some));
        let ids = predecessors.flat_map(|id| id.into_iter().chain(followers.remove(&id).unwrap_or_default()));
        Some(ids.filter_map(|id| merged_blocks.remove(id).flatten()).collect())
    }

    /// Merges three orders of the same ids. If their moves interfere, one side's whole order is chosen.
    fn merge_order<'a>(&mut self, orders: [&[&'a str]; 3], blocks: &BlockList<'_>) -> Vec<&'a str> {
        let [base, ours, theirs] = orders;
        let edits = [ours, theirs].map(|side| diff::diff_lists(base, side, self.deadline));
        let mut has_overlap = false;
        let merged = merge_sequences(
            orders,
            edits,
            |_| true,
            |_, sides| {
                let [_, ours, theirs] = sides;
                let choice = find_changed_side(&sides);
                has_overlap |= choice.is_none();
                if choice == Some(MergeChoice::Theirs) { theirs } else { ours }.to_vec()
            },
        );
        if !has_overlap
            && merged.len() == base.len()
            && merged.iter().collect::<BTreeSet<_>>().len() == base.len()
        {
            return merged;
        }
        self.merge_whole(orders, || orders.map(|order| blocks.describe_order(order))).to_vec()
    }
}

struct BlockList<'a> {
    ids: Vec<&'a str>,
    by_id: HashMap<&'a str, &'a Value>,
}

impl<'a> BlockList<'a> {
    fn new(blocks: &'a [Value]) -> Option<Self> {
        let ids: Vec<&str> = blocks.iter().map(block_id).collect::<Option<_>>()?;
        let by_id: HashMap<_, _> = ids.iter().copied().zip(blocks).collect();
        (by_id.len() == ids.len()).then_some(Self { ids, by_id })
    }

    /// One line for each of `ids`, with the start of its block's text.
    fn describe_order(&self, ids: &[&str]) -> String {
        let texts = ids
            .iter()
            .filter_map(|id| self.by_id.get(id))
            .map(|block| crate::content::model::entry::collect_texts(block).join(" "));
        texts.map(|text| format!("- {}\n", slice_after(&text, 0, CONTEXT_BYTES))).collect()
    }
}

fn describe_values(sides: [Option<&Value>; 3]) -> [String; 3] {
    sides.map(|value| value.map(format_plain_text).unwrap_or_default())
}

/// Joins two texts for the same position, so that their words do not run together.
fn join_texts(first: &str, second: &str, is_whole_line: bool) -> String {
    let separator = match is_whole_line {
        _ if first.ends_with(char::is_whitespace) || second.starts_with(char::is_whitespace) => "",
        true => "\n",
        false => " ",
    };
    format!("{first}{separator}{second}")
}

/// Applies both sides' edits to the base. Edits that overlap form one region, and `merge_region` gets
/// each region's range in the base, and its three states. Edits that only touch stay apart at a boundary.
fn merge_sequences<T: Clone>(
    [base, ours, theirs]: [&[T]; 3],
    [our_edits, their_edits]: [Vec<DiffHunk>; 2],
    is_boundary: impl Fn(usize) -> bool,
    mut merge_region: impl FnMut(Range<usize>, [&[T]; 3]) -> Vec<T>,
) -> Vec<T> {
    fn slice<T>(list: &[T], start: usize, end: usize) -> &[T] {
        list.get(start..end).unwrap_or_default()
    }
    let ours_tagged = our_edits.into_iter().map(|edit| (edit, Side::Ours));
    let mut edits: Vec<_> =
        ours_tagged.chain(their_edits.into_iter().map(|edit| (edit, Side::Theirs))).collect();
    edits.sort_by_key(|(edit, _)| (edit.old.start, edit.old.end));
    let mut edits = edits.into_iter().peekable();

    let mut merged = Vec::new();
    // The read offsets in the base and in each side.
    let mut base_offset = 0;
    let mut our_offset = 0;
    let mut their_offset = 0;
    while let Some(first) = edits.next() {
        let start = first.0.old.start;
        let mut end = first.0.old.end;
        let mut region = vec![first];
        while let Some(next) = edits.next_if(|(next, _)| {
            next.old.start < end
                || (next.old.start == end && (!is_boundary(end) || (next.old.is_empty() && start == end)))
        }) {
            end = end.max(next.0.old.end);
            region.push(next);
        }
        let take = |list, at: &mut usize, side| {
            let own = region.iter().filter(|(_, by)| *by == side);
            let from = *at + start - base_offset;
            *at = own.fold(from + end - start, |to, (edit, _)| to + edit.new.len() - edit.old.len());
            slice(list, from, *at)
        };
        merged.extend_from_slice(slice(base, base_offset, start));
        let sides = [
            slice(base, start, end),
            take(ours, &mut our_offset, Side::Ours),
            take(theirs, &mut their_offset, Side::Theirs),
        ];
        merged.extend(merge_region(start..end, sides));
        base_offset = end;
    }
    merged.extend_from_slice(slice(base, base_offset, base.len()));
    merged
}
