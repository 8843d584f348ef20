//! The languages, templates and fields that public content uses. Those that only drafts use would
//! tell a visitor of the drafts.

use std::collections::{HashMap, HashSet};

use diesel::{prelude::*, sql_types::Text};
use mandate::{Conn, Result};

use crate::content::{
    Blueprints, Kind, Layer,
    store::{fact::Fact, sql::Sql},
};

#[derive(QueryableByName)]
struct Usage {
    #[diesel(sql_type = Text)]
    kind: Kind,
    #[diesel(sql_type = Text)]
    template: String,
    #[diesel(sql_type = Text)]
    fact: String,
}

/// The fields and translations of public items, less those of their draft translations.
fn list_public_usages(conn: &mut Conn) -> Result<Vec<Usage>> {
    let select = "SELECT DISTINCT c.kind, c.template, f.fact
        FROM mandate_cards c JOIN mandate_search_facts f ON f.revision = c.revision
        WHERE (f.fact LIKE 'filled %' OR f.fact LIKE 'translated %') AND NOT EXISTS (
            SELECT 1 FROM mandate_search_facts d
            WHERE d.revision = c.revision AND d.fact > 'draft ' AND d.fact < 'draft!'
            AND (f.fact LIKE 'filled ' || substr(d.fact, 7) || ' %' OR f.fact = 'translated ' || substr(d.fact, 7)))
        AND";
    Sql::new(select, &[]).then(Layer::Public.build_condition()).load(conn)
}

/// Removes from `blueprints` what no public page or file uses.
pub(in crate::content) fn retain_public(conn: &mut Conn, blueprints: &mut Blueprints) -> Result<()> {
    let mut facts_by_template: HashMap<String, HashSet<String>> = HashMap::new();
    for Usage { kind, template, fact } in list_public_usages(conn)? {
        let name = blueprints.find_template(kind, &template).map(|(name, _)| name.clone());
        facts_by_template.entry(name.unwrap_or_default()).or_default().insert(fact);
    }
    let Blueprints { languages, templates, .. } = blueprints;
    languages.retain(|code| {
        facts_by_template.values().any(|facts| facts.contains(&Fact::Translated(code).to_index_key()))
    });
    templates.retain(|name, template| {
        let Some(facts) = facts_by_template.get(name) else { return false };
        let is_filled = |field: &str| {
            let mut codes = languages.iter().map(|code| Some(code.as_str())).chain([None]);
            codes.any(|code| facts.contains(&Fact::Filled(code, field).to_index_key()))
        };
        if template.inferred {
            template.fields.retain(|rule| is_filled(&rule.name));
        }
        true
    });
    Ok(())
}
