//! The search index: the words and facts of each current revision. Hidden fields never enter it.

use std::collections::BTreeSet;

use diesel::{connection::SimpleConnection, prelude::*};
use mandate::{Conn, DbConnection, Dialect, Result};

use super::{
    fact::Fact,
    sql::Sql,
    tables::{cards, facts, search_garbage},
};
use crate::content::{
    Blueprints, ChangeSetId, ConfiguredGenerator, Entry, ItemSummary, Layer, Requirement, RevisionId,
    is_draft,
    model::entry::{collect_texts, is_blank},
    text::words::build_index_text,
};

const MAX_FACT_BYTES: usize = 2000;
const FACTS_PER_STATEMENT: usize = 1000;

fn collect_facts(generator: &ConfiguredGenerator, entry: &Entry) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    for (language, fields) in entry.languages() {
        let filled = fields.iter().filter(|(_, value)| !is_blank(value));
        facts.extend(filled.map(|(name, _)| Fact::Filled(language, name).to_index_key()));
        facts.extend(language.map(|language| Fact::Translated(language).to_index_key()));
        facts.extend(
            language.filter(|_| is_draft(fields)).map(|language| Fact::Draft(language).to_index_key()),
        );
        facts.extend(
            language
                .filter(|language| entry.is_outdated(language))
                .map(|code| Fact::Outdated(code).to_index_key()),
        );
    }
    for address in generator.list_entry_addresses(entry) {
        facts.insert(Fact::KnownAs(&address.to_key()).to_index_key());
    }
    for document in generator.list_documents(entry) {
        let scan = generator.scan_document(&document);
        facts.extend(scan.tags.iter().map(|tag| Fact::Uses(tag).to_index_key()));
        for link in generator.list_distinct_links(&document, &scan) {
            let is_required = generator.get_requirement(link, &document) != Requirement::None;
            for key in
                generator.list_candidates(link, &document).iter().flatten().map(|address| address.to_key())
            {
                facts.insert(Fact::LinksTo(&key).to_index_key());
                facts.extend(is_required.then(|| Fact::Needs(&key).to_index_key()));
            }
        }
    }
    facts.extend(entry.is_image().then(|| Fact::Image.to_index_key()));
    facts.retain(|fact| fact.len() <= MAX_FACT_BYTES);
    facts
}

/// What one statement adds to the index for a revision.
pub(in crate::content) enum IndexRows {
    /// Visitors do not search `drafts`.
    Words { title: String, text: String, drafts: String },
    /// A JSON array of index keys.
    Facts(String),
}

pub(in crate::content) fn build_rows(
    generator: &ConfiguredGenerator,
    entry: &Entry,
) -> Result<Vec<IndexRows>> {
    fn all_texts(entry: &Entry) -> impl Iterator<Item = &str> {
        entry.languages().flat_map(|(_, fields)| fields.values()).flat_map(collect_texts)
    }
    let public_entry = entry.clone().for_visitors();
    let drafts = if public_entry == *entry { String::new() } else { build_index_text(all_texts(entry)) };
    let titles: Vec<_> = public_entry.languages().map(|(language, _)| public_entry.title(language)).collect();
    let title = build_index_text(titles.iter().map(String::as_str));
    let text = build_index_text(entry.path.names().chain(all_texts(&public_entry)));
    let mut rows = vec![IndexRows::Words { title, text, drafts }];
    for facts in Vec::from_iter(collect_facts(generator, entry)).chunks(FACTS_PER_STATEMENT) {
        rows.push(IndexRows::Facts(serde_json::to_string(facts)?));
    }
    Ok(rows)
}

impl IndexRows {
    pub(in crate::content) fn count_bytes(&self) -> usize {
        match self {
            Self::Words { title, text, drafts } => title.capacity() + text.capacity() + drafts.capacity(),
            Self::Facts(json) => json.capacity(),
        }
    }

    pub(in crate::content) fn store(&self, conn: &mut Conn, revision: &RevisionId) -> Result<()> {
        let revision = revision.as_str();
        let statement = match (self, conn.dialect()) {
            (Self::Facts(json), Dialect::Sqlite) => Sql::new(
                "INSERT INTO mandate_search_facts SELECT ?, value FROM json_each(?)",
                &[revision, json],
            ),
            (Self::Facts(json), Dialect::Postgres) => Sql::new(
                "INSERT INTO mandate_search_facts SELECT ?, json_array_elements_text(CAST(? AS json))",
                &[revision, json],
            ),
            (Self::Words { title, text, drafts }, Dialect::Sqlite) => {
                Sql::new("INSERT INTO mandate_search_rows (revision) VALUES (?)", &[revision])
                    .execute(conn)?;
                Sql::new(
                    "INSERT INTO mandate_search (rowid, title, text, drafts) VALUES (last_insert_rowid(), ?, ?, ?)",
                    &[title, text, drafts],
                )
            }
            (Self::Words { title, text, drafts }, Dialect::Postgres) => Sql::new(
                "INSERT INTO mandate_search VALUES (?, setweight(to_tsvector('simple', ?), 'A')
                    || setweight(to_tsvector('simple', ?), 'C') || to_tsvector('simple', ?))",
                &[revision, title, text, drafts],
            ),
        };
        statement.execute(conn)
    }
}

/// Leaves it to the cleanup job to remove `revision`. Every query joins the summaries, so it is found no more.
pub(in crate::content) fn enqueue_removal(conn: &mut Conn, revision: &RevisionId) -> Result<()> {
    diesel::insert_into(search_garbage::table).values(search_garbage::revision.eq(revision)).execute(conn)?;
    Ok(())
}

/// Removes the rows of `revision`, and its place in the queue for that.
pub(in crate::content) fn remove_revision(conn: &mut Conn, revision: &RevisionId) -> Result<()> {
    diesel::delete(search_garbage::table.find(revision)).execute(conn)?;
    diesel::delete(facts::table.filter(facts::revision.eq(revision))).execute(conn)?;
    let statements: &[_] = match conn.dialect() {
        Dialect::Sqlite => &[
            "DELETE FROM mandate_search WHERE rowid = (SELECT number FROM mandate_search_rows WHERE revision = ?)",
            "DELETE FROM mandate_search_rows WHERE revision = ?",
        ],
        Dialect::Postgres => &["DELETE FROM mandate_search WHERE revision = ?"],
    };
    statements.iter().try_for_each(|sql| Sql::new(sql, &[revision.as_str()]).execute(conn))
}

/// The languages that the pending changes of `set` are translated into.
pub(in crate::content) fn list_translation_languages(
    conn: &mut Conn,
    set: &ChangeSetId,
) -> Result<Vec<String>> {
    #[derive(QueryableByName)]
    struct Row {
        #[diesel(sql_type = diesel::sql_types::Text)]
        language: String,
    }
    let query = "SELECT DISTINCT substr(f.fact, length('translated ') + 1) AS language FROM mandate_cards s
        JOIN mandate_search_facts f ON f.revision = s.revision AND f.fact > 'translated ' AND f.fact < 'translated!'
        WHERE length(s.scope) > 0 AND s.scope = ?";
    Ok(Sql::new(query, &[set.as_str()]).load::<Row>(conn)?.into_iter().map(|row| row.language).collect())
}

/// A `FROM` clause of the summaries `c` in `layer` that have all of `words`, and an order with the best first.
/// A word of four letters or more also finds the words that start with it.
pub(in crate::content) fn build_match_clause(
    conn: &Conn,
    layer: &Layer,
    words: &[String],
) -> (Sql, &'static str) {
    // The words of draft translations have a column, or a weight, of their own.
    let (columns, weights) =
        if matches!(layer, Layer::Public) { ("title text", "AC") } else { ("title text drafts", "ACD") };
    let query = |term: &dyn Fn(&str, &str) -> String, operator: &str| {
        let is_prefix_term = |word: &str| word.chars().count() >= 4 && word.chars().all(char::is_alphabetic);
        let terms = words.iter().map(|word| term(word, if is_prefix_term(word) { "*" } else { "" }));
        terms.collect::<Vec<_>>().join(operator)
    };
    match conn.dialect() {
        Dialect::Sqlite => (
            Sql::new(
                "FROM mandate_search CROSS JOIN mandate_search_rows r ON r.number = mandate_search.rowid
                 CROSS JOIN mandate_cards c ON c.revision = r.revision WHERE mandate_search MATCH ? AND",
                &[&query(&|word, star| format!("{{{columns}}} : \"{word}\"{star}"), " AND ")],
            )
            .then(layer.build_condition()),
            "ORDER BY bm25(mandate_search, 20, 1), length(c.title), c.path",
        ),
        Dialect::Postgres => (
            Sql::new(
                "FROM to_tsquery('simple', ?) q, mandate_search m JOIN mandate_cards c ON c.revision = m.revision
                 WHERE m.words @@ q AND",
                &[&query(&|word, star| format!("'{word}':{star}{weights}"), " & ")],
            )
            .then(layer.build_condition()),
            "ORDER BY ts_rank(m.words, q) DESC, length(c.title), c.path",
        ),
    }
}

/// Rebuilds the search index from the stored content.
pub(crate) fn rebuild_search(conn: &mut Conn) -> Result<()> {
    conn.batch_execute(
        "DELETE FROM mandate_search_facts; DELETE FROM mandate_search; DELETE FROM mandate_search_garbage",
    )?;
    if conn.dialect() == Dialect::Sqlite {
        conn.batch_execute("DELETE FROM mandate_search_rows")?;
    }
    let blueprints = Blueprints::load(conn)?;
    for summary in Sql::new("SELECT * FROM mandate_cards WHERE NOT removed", &[]).load::<ItemSummary>(conn)? {
        let entry = blueprints.redact_entry(summary.load_item(conn)?.entry);
        let generator = &blueprints.generator;
        let expires_at = generator.get_publish_period(&generator.get_document(&entry, None)).until;
        build_rows(generator, &entry)?.iter().try_for_each(|rows| rows.store(conn, &summary.revision))?;
        diesel::update(cards::table.find((&summary.id, &summary.scope)))
            .set((cards::title.eq(entry.title(None)), cards::expires_at.eq(expires_at)))
            .execute(conn)?;
    }
    Ok(())
}
