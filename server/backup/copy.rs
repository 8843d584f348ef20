//! Copies tables between databases of either kind, a few rows at a time.
//!
//! Diesel has no rows of a shape that is known only at run time, so each is transferred as a JSON array.

use diesel::{
    connection::{DefaultLoadingMode, SimpleConnection},
    prelude::*,
    sql_query,
    sql_types::{BigInt, Binary, Bool, Nullable, Text},
};
use mandate::{Conn, DbConnection, Dialect, Result};
use serde_json::Value;

#[derive(QueryableByName)]
struct JsonRow {
    #[diesel(sql_type = Text)]
    json: String,
}

/// A table's name, and each column's name and declared type.
#[derive(serde::Deserialize)]
pub(super) struct TableSchema(String, Vec<(String, String)>);

impl TableSchema {
    /// The tables of a SQLite database that hold state, each after those that it refers to. The
    /// search tables are left out, as they differ by database and can be rebuilt.
    pub(super) fn load_all(conn: &mut Conn) -> Result<Vec<Self>> {
        let rows = sql_query(
            "SELECT json_array(t.name, json((SELECT json_group_array(json_array(c.name, c.type)) \
                                             FROM pragma_table_info(t.name) c))) AS json \
             FROM sqlite_schema t WHERE t.type = 'table' AND t.name GLOB 'mandate_*' \
             AND t.name NOT GLOB 'mandate_search*' AND t.name <> 'mandate_schema' ORDER BY t.rowid",
        );
        rows.load::<JsonRow>(conn)?.iter().map(|row| Ok(serde_json::from_str(&row.json)?)).collect()
    }

    fn build_select_sql(&self, dialect: Dialect) -> String {
        let (array, hex): (_, fn(String) -> String) = match dialect {
            Dialect::Sqlite => ("json_array", |column| format!("iif({column} IS NULL, NULL, hex({column}))")),
            Dialect::Postgres => ("json_build_array", |column| format!("encode({column}, 'hex')")),
        };
        let columns = self.join_columns(|_, name, kind| if kind == "BYTEA" { hex(name) } else { name });
        format!("SELECT CAST({array}({columns}) AS TEXT) AS json FROM {}", quote_identifier(&self.0))
    }

    fn join_columns(&self, item: impl Fn(usize, String, &str) -> String) -> String {
        let items: Vec<_> = self
            .1
            .iter()
            .zip(1..)
            .map(|((name, kind), number)| item(number, quote_identifier(name), kind))
            .collect();
        items.join(", ")
    }

    fn insert_row(&self, conn: &mut Conn, sql: &str, row: &JsonRow) -> Result<()> {
        let mut insert = sql_query(sql).into_boxed();
        for ((_, kind), value) in self.1.iter().zip(serde_json::from_str::<Vec<Value>>(&row.json)?) {
            insert = match kind.as_str() {
                "BIGINT" => insert.bind::<Nullable<BigInt>, _>(value.as_i64()),
                // SQLite stores booleans as 0 and 1.
                "BOOLEAN" => {
                    insert.bind::<Nullable<Bool>, _>(value.as_bool().or(value.as_i64().map(|flag| flag != 0)))
                }
                "BYTEA" => insert.bind::<Nullable<Binary>, _>(value.as_str().map(hex::decode).transpose()?),
                _ => insert.bind::<Nullable<Text>, _>(serde_json::from_value::<Option<String>>(value)?),
            };
        }
        insert.execute(conn)?;
        Ok(())
    }
}

/// Names come from the backup file, so they are never trusted as SQL.
fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Replaces the rows of `tables` in `target` with those in `source`, and returns their number.
pub(super) fn copy_tables(source: &mut Conn, target: &mut Conn, tables: &[TableSchema]) -> Result<usize> {
    // Deletes the rows that migrations insert.
    tables
        .iter()
        .rev()
        .try_for_each(|table| target.batch_execute(&format!("DELETE FROM {}", quote_identifier(&table.0))))?;
    let mut row_count = 0;
    for table in tables {
        let names = table.join_columns(|_, name, _| name);
        let placeholders = table.join_columns(|number, _, _| format!("${number}"));
        let insert = format!("INSERT INTO {} ({names}) VALUES ({placeholders})", quote_identifier(&table.0));
        for_each_row(source, &table.build_select_sql(source.dialect()), |row| {
            mandate::check_cancellation()?;
            row_count += 1;
            table.insert_row(target, &insert, &row)
        })?;
    }
    Ok(row_count)
}

fn for_each_row(
    conn: &mut Conn,
    select: &str,
    mut handle_row: impl FnMut(JsonRow) -> Result<()>,
) -> Result<()> {
    if conn.dialect() == Dialect::Sqlite {
        return sql_query(select)
            .load_iter::<JsonRow, DefaultLoadingMode>(conn)?
            .try_for_each(|row| handle_row(row?));
    }
    // libpq would fetch a whole table of files into memory.
    conn.batch_execute(&format!("DECLARE backup NO SCROLL CURSOR FOR {select}"))?;
    while let rows = sql_query("FETCH 32 FROM backup").load::<JsonRow>(conn)?
        && !rows.is_empty()
    {
        rows.into_iter().try_for_each(&mut handle_row)?;
    }
    Ok(conn.batch_execute("CLOSE backup")?)
}
