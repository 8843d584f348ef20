//! Replacing a text on every page at once.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use mandate::{Caller, Conn, DbConnection, Dialect, Error, ErrorKind, FieldErrors, Result};
use regex::Regex;

use super::{
    plan::Plan,
    relink::ChangeBatch,
    validation::{MAX_PAGE_BYTES, page_too_large_error, validate_edit},
};
use crate::content::{
    Blueprints, ConfiguredGenerator, Document, Entry, ItemSummary, Layer, OWN_ADDRESS_KEYS, PagePath,
    Planner, View,
    links::find::FoundLink,
    model::fields::{collect_editable_texts, get_nested_guards, match_line_endings},
    store::sql::Sql,
    text::{
        code::{find_code_ranges, is_within_ranges},
        diff::{slice_after, slice_before, slice_range},
    },
};

const MAX_SAMPLE_COUNT: usize = 10;

/// A URL in running text, and an explicit anchor such as `{#name}`.
static URL_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\b(?:[a-z]+://|mailto:|www\.)[^\s<>"'`)\]]+|\{:? ?#[\w-]+"#).expect("the pattern is valid")
});

/// A site-wide replacement. The text is literal, and its letter case counts.
pub(crate) struct SiteReplacement {
    pub(crate) find: String,
    pub(crate) replace: String,
    pub(crate) whole_word: bool,
    pub(crate) skip_code: bool,
    /// Whether to replace in link targets, the pages' own addresses and template code too.
    pub(crate) include_urls: bool,
    pub(crate) under: PagePath,
    pub(crate) except: Vec<PagePath>,
    pub(crate) language: Option<String>,
}

/// What a replacement came to.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Replaced {
    /// The number of pages with a match.
    pages: usize,
    matches: usize,
    /// The matches that were left as they are, in link targets, slugs, aliases and template code.
    #[serde(default)]
    skipped_count: usize,
    /// The first match of the first few pages.
    samples: Vec<Sample>,
}

#[derive(Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Sample {
    path: PagePath,
    field: String,
    before: String,
    after: String,
}

impl SiteReplacement {
    /// Counts matches and validates the results without staging them.
    pub(crate) fn dry_run(&self, conn: &mut Conn, view: &View) -> Result<Replaced> {
        let mut outcome = Replaced::default();
        for card in self.list_candidate_pages(conn, &view.layer, None)? {
            let before = card.load_item(conn)?.entry;
            if let Some(after) =
                self.replace_in_page(&view.blueprints, view.caller(), &before, false, &mut outcome)?
            {
                validate_edit(&view.blueprints, view.caller(), Some(&before), &after, FieldErrors::default())
                    .map_err(|error| add_page_to_error(error, &card.path))?;
            }
        }
        Ok(outcome)
    }

    /// Stages the replacement on every page. A repeated call looks only at what was published since the first.
    pub(crate) fn run(&self, planner: &mut Planner<'_>) -> Result<Replaced> {
        if let Some(outcome) = self.plan_pages(planner, None)? {
            return Ok(outcome);
        }
        // A page's addresses change, so links on the other pages may have to. That takes all of them in memory at once.
        planner.plan = Plan::default();
        let mut batch = ChangeBatch::default();
        let outcome = self.plan_pages(planner, Some(&mut batch))?;
        planner.put_batch(batch)?;
        Ok(outcome.unwrap_or_default())
    }

    /// Adds each changed page to `batch`. Without one it plans each by itself, and gives up if that is not enough.
    fn plan_pages(
        &self,
        planner: &mut Planner<'_>,
        mut batch: Option<&mut ChangeBatch>,
    ) -> Result<Option<Replaced>> {
        let generator = &planner.blueprints.generator;
        let mut outcome = Replaced::default();
        for summary in
            self.list_candidate_pages(planner.conn, &planner.readable_layer, planner.repeated_since)?
        {
            let before = summary.load_item(planner.conn)?.entry;
            let is_repeated = planner.repeated_since.is_some() && summary.is_pending();
            let Some(after) =
                self.replace_in_page(planner.blueprints, planner.by, &before, is_repeated, &mut outcome)?
            else {
                continue;
            };
            let planned = match &mut batch {
                Some(batch) => validate_edit(
                    planner.blueprints,
                    planner.by,
                    Some(&before),
                    &after,
                    FieldErrors::default(),
                )
                .and_then(|()| planner.add_to_batch(batch, &summary.id, Some(before), Some(after))),
                None if generator.list_entry_addresses(&before) != generator.list_entry_addresses(&after) => {
                    return Ok(None);
                }
                None => planner.put_edit(&summary.id, Some(before), after).map(drop),
            };
            planned.map_err(|error| add_page_to_error(error, &summary.path))?;
        }
        Ok(Some(outcome))
    }

    /// The pages whose stored form has the text, and those stored in chunks. The database scans far faster than they load.
    fn list_candidate_pages(
        &self,
        conn: &mut Conn,
        layer: &Layer,
        published_since: Option<i64>,
    ) -> Result<Vec<ItemSummary>> {
        let longest_line = self.find.split('\n').max_by_key(|line| line.len()).unwrap_or_default();
        let quoted = serde_json::to_string(longest_line)?;
        let has_text = match conn.dialect() {
            Dialect::Sqlite => {
                "AND (SELECT entry = '' OR instr(entry, ?) > 0 FROM mandate_revisions r WHERE r.id = c.revision)"
            }
            Dialect::Postgres => {
                "AND (SELECT entry = '' OR strpos(entry, ?) > 0 FROM mandate_revisions r WHERE r.id = c.revision)"
            }
        };
        let mut rest = Sql::new("AND c.kind = 'page'", &[]).then(Layer::build_subtree_condition(&self.under));
        if let Some(number) = published_since {
            let republished =
                "AND c.id IN (SELECT item FROM mandate_revisions WHERE publication > CAST(? AS BIGINT))";
            rest = rest.and(republished, &[&number.to_string()]);
        }
        let mut cards = layer.query_summaries(
            conn,
            rest.and(has_text, &[slice_range(&quoted, &(1..quoted.len() - 1))]).and("ORDER BY c.path", &[]),
        )?;
        cards.retain(|card| !self.except.contains(&card.path));
        Ok(cards)
    }

    /// Returns `old` with all matches replaced, or `None` if there are none. With `is_repeated`, skips
    /// matches inside replacement text that an earlier call inserted.
    fn replace_in_page(
        &self,
        blueprints: &Blueprints,
        by: &Caller,
        old: &Entry,
        is_repeated: bool,
        outcome: &mut Replaced,
    ) -> Result<Option<Entry>> {
        let language = blueprints.parse_language(self.language.as_deref())?;
        let guards = blueprints.get_field_guards(by, old);
        let is_editable = |name: &str| {
            name != "uuid"
                && blueprints.allows_action(
                    old.kind,
                    &old.template,
                    blueprints.get_field_action(old.kind, name),
                )
        };
        let generator = &blueprints.generator;
        let document = generator.get_document(old, language.as_deref());
        let technical = (!self.include_urls).then(|| TechnicalText::find(generator, &document));
        let mut entry = old.clone();
        let mut matches = 0;
        for (name, value) in
            entry.own_fields_mut(language.as_deref()).iter_mut().filter(|(name, _)| is_editable(name))
        {
            let Ok(inside) = get_nested_guards(guards, name) else { continue };
            for text in collect_editable_texts(inside, value, self.skip_code) {
                let [find, replace] = match_line_endings(text, [&self.find, &self.replace]);
                let mut offsets = self.find_match_offsets(text, &find);
                if let Some(technical) = technical.as_ref().filter(|_| !offsets.is_empty()) {
                    let found_count = offsets.len();
                    let ranges = technical.list_ranges(name, text);
                    offsets.retain(|at| {
                        !is_within_ranges(&ranges, *at) && !is_within_ranges(&ranges, at + find.len() - 1)
                    });
                    outcome.skipped_count += found_count - offsets.len();
                }
                if is_repeated && replace.contains(&*find) {
                    let replaced: Vec<_> = text
                        .match_indices(&*replace)
                        .map(|(start, _)| start..start + replace.len())
                        .collect();
                    offsets.retain(|at| !is_within_ranges(&replaced, *at));
                }
                if let Some(at) =
                    offsets.first().filter(|_| matches == 0 && outcome.samples.len() < MAX_SAMPLE_COUNT)
                {
                    let prefix = slice_before(text, *at, 40);
                    let suffix = slice_after(text, at + find.len(), 40);
                    let [before, after] = [&find, &replace]
                        .map(|middle| format!("{prefix}{}{suffix}", slice_after(middle, 0, 200)));
                    outcome.samples.push(Sample {
                        path: old.path.clone(),
                        field: name.clone(),
                        before,
                        after,
                    });
                }
                matches += offsets.len();
                if matches * replace.len() > MAX_PAGE_BYTES {
                    return Err(page_too_large_error());
                }
                let starts = std::iter::once(0).chain(offsets.iter().map(|at| at + find.len()));
                let kept = starts
                    .zip(offsets.iter().copied().chain([text.len()]))
                    .map(|(start, end)| slice_range(text, &(start..end)));
                *text = kept.collect::<Vec<_>>().join(&replace);
            }
        }
        if matches == 0 {
            return Ok(None);
        }
        entry.template = blueprints
            .find_named_template(&entry)
            .filter(|named| blueprints.find_named_template(old).as_ref() != Some(named))
            .unwrap_or(entry.template);
        outcome.pages += 1;
        outcome.matches += matches;
        Ok(Some(entry))
    }

    fn find_match_offsets(&self, text: &str, find: &str) -> Vec<usize> {
        let is_word_char =
            |c: char| c.is_alphanumeric() || c == '_' || unicode_normalization::char::is_combining_mark(c);
        let joined =
            |left: &str, right: &str| left.ends_with(is_word_char) && right.starts_with(is_word_char);
        let whole = |at: &usize| {
            !joined(slice_before(text, *at, 4), find) && !joined(find, slice_after(text, at + find.len(), 4))
        };
        let mut offsets: Vec<_> =
            text.match_indices(find).map(|(at, _)| at).filter(|at| !self.whole_word || whole(at)).collect();
        if self.skip_code && !offsets.is_empty() {
            let code = find_code_ranges(text);
            offsets.retain(|at| !is_within_ranges(&code, *at));
        }
        offsets
    }
}

/// The parts of a document that are not prose: link targets, its own addresses, and template code.
struct TechnicalText<'a> {
    /// By the string that they are in.
    link_ranges: HashMap<&'a str, Vec<Range<usize>>>,
    body_template_ranges: Vec<Range<usize>>,
    template_keys: &'static [&'static str],
}

impl<'a> TechnicalText<'a> {
    fn find(generator: &ConfiguredGenerator, document: &Document<'a>) -> Self {
        let scan = generator.scan_document(document);
        let links = generator.list_links(document, &scan, &[]);
        let groups = links.chunk_by(|a, b| std::ptr::eq(a.text, b.text));
        let index_group = |group: &[FoundLink<'a>]| {
            Some((group.first()?.text, group.iter().map(|found| found.range.clone()).collect()))
        };
        Self {
            link_ranges: groups.filter_map(index_group).collect(),
            body_template_ranges: scan.template_ranges,
            template_keys: generator.get_property_keys(document).template,
        }
    }

    /// Those parts of `text`, which is in the top-level field `name`, in order and merged.
    fn list_ranges(&self, name: &str, text: &str) -> Vec<Range<usize>> {
        let mut identifier_keys = OWN_ADDRESS_KEYS.iter().chain(self.template_keys).chain(&["id"]);
        if identifier_keys.any(|key| key.eq_ignore_ascii_case(name)) {
            return vec![Range { start: 0, end: text.len() }];
        }
        let mut ranges = self.link_ranges.get(text).cloned().unwrap_or_default();
        ranges.extend(self.body_template_ranges.iter().filter(|_| name == "body").cloned());
        ranges.extend(URL_IN_TEXT.find_iter(text).map(|url| url.range()));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        ranges
    }
}

fn add_page_to_error(error: Error, path: &PagePath) -> Error {
    match (error.kind(), error.public_message()) {
        (ErrorKind::TooMany | ErrorKind::Unavailable, _) | (_, None) => error,
        (_, Some(reason)) => Error::invalid(format!(
            "Nothing was replaced. On {path}: {reason}. Name it in `except` to leave it out."
        )),
    }
}
