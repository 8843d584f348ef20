//! The builder's methods of the feature `db`.

use super::Builder;
use crate::{
    access::DEFAULT_SITE_KEY,
    db::{Db, DbConnection},
    tasks::{Store, Tasks},
};

impl Builder {
    /// Gives handlers a database, as a parameter of the type `Db<C>`.
    pub fn db<C: DbConnection>(self, db: Db<C>) -> Self {
        self.state(db)
    }

    /// Keeps tasks in `db`, where they survive a restart. `Builder::site` does so too.
    pub fn tasks_in(mut self, db: Db) -> Self {
        self.parts.tasks = Store::Database(Tasks::new(db, DEFAULT_SITE_KEY));
        self
    }
}
