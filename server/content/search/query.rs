//! Finding pages and files, by words and by filters.

use mandate::{Conn, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::content::{
    Address, AddressKind, Blueprints, ItemSummary, Kind, Layer, PagePath, PublicationRecord, Status,
    links::resolve::{Resolver, build_backlink_condition},
    store::{fact::Fact, index, sql::Sql},
    text::{diff::slice_after, words},
};

const MAX_QUERY_WORDS: usize = 32;

/// What a page lacks in a language.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TranslationFilter {
    Missing,
    Outdated,
}

/// What to look for. Everything that is given must hold.
#[derive(Debug, Default)]
pub(crate) struct Search {
    /// Any text. Only its words count, so nothing in it is an operator.
    pub(crate) text: String,
    pub(crate) under: Option<PagePath>,
    pub(crate) status: Option<Status>,
    pub(crate) template: Option<String>,
    pub(crate) language: Option<String>,
    pub(crate) empty_field: Option<String>,
    pub(crate) translation: Option<TranslationFilter>,
    pub(crate) links_to: Option<PagePath>,
    pub(crate) images_only: bool,
}

/// Where a page of matches starts.
pub(crate) enum SearchPosition {
    /// After this many matches.
    Offset(usize),
    /// For a search by path: after this one. No change to other pages can shift it.
    AfterPath(String),
    /// For a ranked search: after `offset` of what were then `total` matches. Fixing hits takes them out of the
    /// result, so the offset moves back by as many as the total has lost.
    Ranked { offset: usize, total: usize },
}

impl SearchPosition {
    /// Reads a cursor from [`SearchPage::build_cursor`]. The empty one is the start.
    pub(crate) fn parse(cursor: &str) -> Option<Self> {
        match cursor.split_once('.') {
            _ if cursor.is_empty() => Some(Self::Offset(0)),
            _ if cursor.starts_with('/') => Some(Self::AfterPath(cursor.to_owned())),
            Some((offset, total)) => {
                Some(Self::Ranked { offset: offset.parse().ok()?, total: total.parse().ok()? })
            }
            None => None,
        }
    }
}

/// One page of matches.
pub(crate) struct SearchPage {
    pub(crate) summaries: Vec<ItemSummary>,
    pub(crate) total: usize,
    has_more: bool,
    /// The number of matches before these, if they are ranked.
    ranked_offset: Option<usize>,
}

impl SearchPage {
    /// The cursor for what follows the first `used_count` matches, if anything does.
    pub(crate) fn build_cursor(&self, used_count: usize) -> Option<String> {
        let last = self.summaries.get(used_count.checked_sub(1)?)?;
        (self.has_more || used_count < self.summaries.len()).then(|| match self.ranked_offset {
            Some(offset) => format!("{}.{}", offset + used_count, self.total),
            None => last.path.to_string(),
        })
    }
}

impl Search {
    /// Returns up to `limit` matches from `position`, by rank or else by path.
    pub(in crate::content) fn run(
        &self,
        conn: &mut Conn,
        layer: &Layer,
        kind: Kind,
        position: &SearchPosition,
        limit: usize,
    ) -> Result<SearchPage> {
        let words = self.parse_words();
        let (from, order) = match words.len() {
            0 if !self.text.trim().is_empty() => {
                return Ok(SearchPage {
                    summaries: Vec::new(),
                    total: 0,
                    has_more: false,
                    ranked_offset: None,
                });
            }
            0 => (layer.build_from_clause(), "ORDER BY c.path"),
            _ => index::build_match_clause(conn, layer, &words),
        };
        let filters = self.build_filters(conn, layer)?;
        let is_unfiltered =
            words.is_empty() && filters.is_empty() && matches!(layer, Layer::Published | Layer::Through(_));
        let matches = from.and("AND c.kind = ?", &[kind.as_str()]).then(filters);
        let count_matches = |conn: &mut Conn| {
            if is_unfiltered { count_items(conn, layer, kind) } else { matches.clone().count(conn) }
        };
        let mut query = Sql::new("SELECT c.*", &[]).then(matches.clone());
        let mut total = None;
        let offset = match position {
            SearchPosition::Offset(offset) => *offset,
            SearchPosition::AfterPath(path) => {
                query = query.and("AND c.path > ?", &[path]);
                0
            }
            SearchPosition::Ranked { offset, total: earlier_total } => {
                offset.saturating_sub(earlier_total.saturating_sub(*total.insert(count_matches(conn)?)))
            }
        };
        let mut summaries: Vec<ItemSummary> = query.and(order, &[]).paginate(offset, limit + 1).load(conn)?;
        let has_more = summaries.len() > limit;
        summaries.truncate(limit);
        let total = match total {
            Some(total) => total,
            None if matches!(position, SearchPosition::Offset(0)) && !has_more => summaries.len(),
            None => count_matches(conn)?,
        };
        Ok(SearchPage { summaries, total, has_more, ranked_offset: (!words.is_empty()).then_some(offset) })
    }

    pub(in crate::content) fn parse_words(&self) -> Vec<String> {
        words::split_words(&words::fold_text(slice_after(&self.text, 0, 2000)))
            .take(MAX_QUERY_WORDS)
            .map(str::to_owned)
            .collect()
    }

    fn build_filters(&self, conn: &mut Conn, layer: &Layer) -> Result<Sql> {
        // These filters use facts about the whole page, drafts included.
        let is_editorial =
            self.empty_field.is_some() || self.translation.is_some() || self.links_to.is_some();
        if is_editorial && matches!(layer, Layer::Public) {
            return Err(Error::forbidden("Sign in to filter by `empty_field`, `translation` or `links_to`."));
        }
        let has = |fact: Fact<'_>| fact.build_condition();
        let lacks = |fact: Fact<'_>| {
            Sql::new(
                "AND NOT EXISTS (SELECT 1 FROM mandate_search_facts f WHERE f.revision = c.revision AND f.fact = ?)",
                &[&fact.to_index_key()],
            )
        };
        let blueprints = Blueprints::load(conn)?;
        let language = blueprints.parse_language(self.language.as_deref())?;
        let translation = match (self.translation, &language) {
            (None, _) => None,
            (Some(TranslationFilter::Missing), Some(language)) => Some(lacks(Fact::Translated(language))),
            (Some(TranslationFilter::Outdated), Some(language)) => Some(has(Fact::Outdated(language))),
            (Some(_), None) => {
                return Err(Error::field(
                    "language",
                    "must name a language other than the default one, to filter by `translation`",
                ));
            }
        };
        let mut links_to = None;
        if let Some(path) = &self.links_to {
            let resolver = Resolver::new(layer, &blueprints.generator);
            let mut target =
                layer.find_summary(conn, Kind::Page, path)?.or(layer.find_summary(conn, Kind::File, path)?);
            if target.is_none() {
                target = resolver.find_by_url(conn, path.as_str())?;
            }
            let address = match blueprints.generator.conventions.tracks_sources {
                true => Address::for_page_url(path.as_str()),
                false => Address::new(AddressKind::Path, path.as_str()),
            };
            links_to = Some(target.map_or_else(
                || has(Fact::LinksTo(&address.to_key())),
                |target| build_backlink_condition(&target),
            ));
        }
        let filters = [
            self.under.as_ref().map(Layer::build_subtree_condition),
            self.status.map(|status| Sql::new("AND c.status = ?", &[status.as_str()])),
            self.template.as_ref().map(|template| Sql::new("AND c.template = ?", &[template])),
            self.empty_field.as_ref().map(|name| lacks(Fact::Filled(language.as_deref(), name))),
            self.images_only.then(|| has(Fact::Image)),
            translation,
            links_to,
        ];
        Ok(filters.into_iter().flatten().fold(Sql::default(), Sql::then))
    }
}

/// Counts the items of `kind` in `layer`. Uses the stored total, so published rows are not scanned.
fn count_items(conn: &mut Conn, layer: &Layer, kind: Kind) -> Result<usize> {
    let live = PublicationRecord::find_latest(conn)?
        .map_or(0, |last| if kind == Kind::File { last.files } else { last.pages });
    let Layer::Through(set) = layer else { return Ok(live as usize) };
    let staged = |condition| {
        ItemSummary::build_set_clause(set).and("AND kind || '' = ?", &[kind.as_str()]).and(condition, &[])
    };
    let is_live = "AND EXISTS (SELECT 1 FROM mandate_cards l WHERE l.id = mandate_cards.id AND l.scope = '')";
    Ok(live as usize + staged("AND NOT removed").count(conn)? - staged(is_live).count(conn)?)
}
