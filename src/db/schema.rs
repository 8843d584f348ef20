//! Declarations of migrations.

use super::Conn;
use crate::{access::Operation, error::Result};

/// A group of tables, with the migrations that create and change them.
///
/// ```
/// use mandate::{Migration, Schema};
///
/// const ORDERS: Schema = Schema {
///     name: "shop_orders",
///     migrations: &[Migration::new(&["CREATE TABLE orders (id TEXT PRIMARY KEY)"])],
/// };
/// ```
pub struct Schema {
    /// The name that its version is stored under. `core`, `audit`, `oauth` and `events` are the library's.
    pub name: &'static str,
    /// In order. The version is the number that have run, so only ever append.
    pub migrations: &'static [Migration],
}

/// The scripts of one migration.
pub struct Migration {
    pub(super) sqlite: &'static [&'static str],
    pub(super) postgres: &'static [&'static str],
    pub(super) convert_data: Option<DataConversion>,
}

type DataConversion = fn(&mut Conn, Operation<'_>) -> Result<()>;

impl Migration {
    /// A migration whose `scripts` both databases read alike.
    pub const fn new(scripts: &'static [&'static str]) -> Self {
        Self::for_each_dialect(scripts, scripts)
    }

    /// A migration with other scripts for each database.
    pub const fn for_each_dialect(
        sqlite: &'static [&'static str],
        postgres: &'static [&'static str],
    ) -> Self {
        Self { sqlite, postgres, convert_data: None }
    }

    /// Also converts rows that SQL alone cannot, unless the schema is new. `convert_data` runs after the
    /// scripts of every schema, so it can use the current queries. Its operation is on the site without a key.
    #[must_use]
    pub const fn with_data_conversion(self, convert_data: DataConversion) -> Self {
        Self { convert_data: Some(convert_data), ..self }
    }
}
