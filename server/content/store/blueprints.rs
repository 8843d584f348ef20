//! Loading and saving the blueprints.

use diesel::prelude::*;
use mandate::{Caller, Conn, Result};

use super::{
    index,
    tables::{self, blueprints},
};
use crate::{
    accounts::roles::{find_user_role, is_kirby_role, strip_role_prefix},
    content::{Blueprints, FieldRule, model::actions::CallerRole},
};

impl Blueprints {
    pub(crate) fn load(conn: &mut Conn) -> Result<Self> {
        let body: Option<String> = blueprints::table.select(blueprints::body).first(conn).optional()?;
        let mut blueprints: Self =
            body.map(|body| serde_json::from_str(&body)).transpose()?.unwrap_or_default();
        blueprints.generator.reference_fields = blueprints.collect_reference_fields();
        Ok(blueprints)
    }

    /// Like [`Self::load`], with the role of `caller` if that is a user.
    pub(in crate::content) fn load_for_caller(conn: &mut Conn, caller: &Caller) -> Result<Self> {
        let role = if caller.is_anonymous() { None } else { find_user_role(conn, caller.id())? };
        let mut blueprints = Self::load(conn)?;
        if !role.as_ref().is_some_and(|(name, _)| is_kirby_role(name)) {
            blueprints.enable_fields_for_people();
        }
        let role = role
            .map(|(name, role)| CallerRole { name: strip_role_prefix(&name).to_owned(), deny: role.deny });
        Ok(Self { role, ..blueprints })
    }

    /// Replaces the stored blueprints. Save them before starting a [`Publication`](crate::content::Publication).
    pub(crate) fn save(&self, conn: &mut Conn) -> Result<()> {
        tables::lock_content(conn)?;
        let before = Self::load(conn)?;
        diesel::delete(blueprints::table).execute(conn)?;
        let row = (blueprints::name.eq("site"), blueprints::body.eq(serde_json::to_string(self)?));
        diesel::insert_into(blueprints::table).values(row).execute(conn)?;
        if before.generator != self.generator
            || before.collect_hiding_rules() != self.collect_hiding_rules()
            || before.collect_reference_fields() != self.collect_reference_fields()
        {
            index::rebuild_search(conn)?;
        }
        Ok(())
    }

    /// Applies `change` to the stored blueprints, under the content lock.
    pub(crate) fn update(conn: &mut Conn, change: impl FnOnce(&mut Self)) -> Result<()> {
        tables::lock_content(conn)?;
        let stored = Self::load(conn)?;
        let mut changed = stored.clone();
        change(&mut changed);
        if changed == stored { Ok(()) } else { changed.save(conn) }
    }

    /// All that decides which fields are hidden. A template with none counts too, since without it
    /// its pages would fall back to another.
    fn collect_hiding_rules(&self) -> Vec<(&String, bool, Vec<&FieldRule>)> {
        let templates = self.templates.iter().map(|(name, template)| {
            (name, template.inferred, template.fields.iter().filter(|rule| rule.has_hidden_field()).collect())
        });
        let all: Vec<(_, _, Vec<_>)> = templates.collect();
        if all.iter().all(|(.., hidden)| hidden.is_empty()) { Vec::new() } else { all }
    }
}
