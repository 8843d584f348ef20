//! The addresses that the project has or names outside its content: its static files, and the links in its templates
//! and configuration. Mandate cannot change those files.

use std::collections::BTreeSet;

use diesel::prelude::*;
use mandate::{Conn, Result};

use crate::content::{Address, model::entry::word_enum, store::tables::project_addresses};

word_enum! {
    /// What a project's file has to do with an address.
    ProjectRelation { Provides = "provides", Links = "links", Requires = "requires" }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Queryable)]
pub(crate) struct ProjectAddress {
    key: String,
    pub(in crate::content) relation: ProjectRelation,
    /// Its name from the project's root.
    pub(in crate::content) file: String,
}

impl ProjectAddress {
    pub(crate) fn new(address: &Address, relation: ProjectRelation, file: &str) -> Self {
        Self { key: address.to_key().replace('\0', " "), relation, file: file.to_owned() }
    }

    /// Replaces the stored ones.
    pub(crate) fn store_all(conn: &mut Conn, mut addresses: BTreeSet<Self>) -> Result<()> {
        use project_addresses::{address, file, relation, table};
        for stored in table.load::<Self>(conn)? {
            if !addresses.remove(&stored) {
                diesel::delete(table.find((&stored.key, stored.relation.as_str(), &stored.file)))
                    .execute(conn)?;
            }
        }
        for new in addresses {
            let row = (address.eq(new.key), relation.eq(new.relation.as_str()), file.eq(new.file));
            diesel::insert_into(table).values(row).execute(conn)?;
        }
        Ok(())
    }

    /// The first file that has `relation` to `address`.
    pub(in crate::content) fn find_file(
        conn: &mut Conn,
        address: &Address,
        relation: ProjectRelation,
    ) -> Result<Option<String>> {
        let matching = project_addresses::table
            .filter(project_addresses::address.eq(address.to_key().replace('\0', " ")))
            .filter(project_addresses::relation.eq(relation.as_str()));
        Ok(matching.select(project_addresses::file).order(project_addresses::file).first(conn).optional()?)
    }
}
