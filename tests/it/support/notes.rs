//! A table for tests that write.

use diesel::{connection::SimpleConnection, prelude::*};
use mandate::{Conn, Db, Result};

use super::database::TestDb;

diesel::table! { notes (text) { text -> Text } }

/// A database with the table `notes`.
pub async fn open_database(test: &TestDb) -> Db {
    let db = Db::open(&test.url).unwrap();
    db.write(|conn| Ok(conn.batch_execute("CREATE TABLE notes (text TEXT PRIMARY KEY)")?)).await.unwrap();
    db
}

pub fn add_note(conn: &mut Conn, text: &str) -> Result<()> {
    Ok(diesel::insert_into(notes::table).values(notes::text.eq(text)).execute(conn).map(drop)?)
}

pub async fn list_notes(db: &Db) -> Vec<String> {
    db.read(|conn| Ok(notes::table.select(notes::text).order(notes::text).load(conn)?)).await.unwrap()
}
