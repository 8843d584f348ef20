//! The migrations of the content tables.

use mandate::{Migration, Schema};

use super::store::index::rebuild_search;

const VERSION_2: &str = include_str!("../../migrations/content-2.sql");
const VERSION_1: &str = include_str!("../../migrations/content-1.sql");

pub(crate) const SCHEMA: Schema = Schema {
    name: "content",
    migrations: &[
        Migration::for_each_dialect(
            &[VERSION_1, include_str!("../../migrations/sqlite/content-1.sql")],
            &[VERSION_1, include_str!("../../migrations/postgres/content-1.sql")],
        ),
        Migration::for_each_dialect(
            &[VERSION_2, include_str!("../../migrations/sqlite/content-2.sql")],
            &[VERSION_2, include_str!("../../migrations/postgres/content-2.sql")],
        )
        // Format version 1 indexed unparsed hidden cells.
        .with_data_conversion(|conn, _| rebuild_search(conn)),
    ],
};
