//! Generates default change set titles. A title names only a path that the set currently changes,
//! because every user can read it after publication.

use mandate::{Conn, Result};

use crate::content::{ChangeSet, ChangeSetId, ItemSummary, store::sql::Sql};

const PREFIX: &str = "Changes to ";
const SUFFIX: &str = " and more";

impl ChangeSet {
    /// The path that its title names, if Mandate generated the title. It is empty if there is no title yet.
    pub(in crate::content) fn find_path_in_title(&self, conn: &mut Conn) -> Result<Option<String>> {
        if self.title.is_empty() {
            return Ok(Some(String::new()));
        }
        let Some(rest) = self.title.strip_prefix(PREFIX) else { return Ok(None) };
        let path = rest.strip_suffix(SUFFIX).unwrap_or(rest);
        let revisions = Sql::new(
            "FROM mandate_revisions WHERE path = ? AND pending_in || '' = ?",
            &[path, self.id.as_str()],
        );
        Ok((revisions.count(conn)? > 0).then(|| path.to_owned()))
    }
}

/// Generates a title for the set `id`, with `preferred_path` if it changes that. `None` if it is empty.
pub(in crate::content) fn generate_title(
    conn: &mut Conn,
    id: &ChangeSetId,
    preferred_path: &str,
) -> Result<Option<String>> {
    let select = || Sql::new("SELECT *", &[]).then(ItemSummary::build_set_clause(id));
    let preferred: Vec<ItemSummary> = select().and("AND path = ?", &[preferred_path]).load(conn)?;
    let first_two: Vec<ItemSummary> = select().and("ORDER BY path LIMIT 2", &[]).load(conn)?;
    let suffix = if first_two.len() > 1 { SUFFIX } else { "" };
    Ok(preferred.first().or(first_two.first()).map(|card| format!("{PREFIX}{}{suffix}", card.path)))
}
