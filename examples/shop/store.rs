//! The shop's own database.

use diesel::{connection::SimpleConnection, prelude::*, r2d2};
use mandate::Result;

pub type Pool = r2d2::Pool<r2d2::ConnectionManager<SqliteConnection>>;
pub type ShopDb = mandate::Db<SqliteConnection>;

diesel::table! { staff (email) { email -> Text, role -> Text, password_hash -> Text } }
diesel::table! { sessions (id) { id -> Text, email -> Text } }
diesel::table! {
    orders (id) { id -> BigInt, sku -> Text, quantity -> BigInt, placed_by -> Text, refunds -> BigInt }
}

pub fn open(path: &str) -> Result<Pool> {
    SqliteConnection::establish(path)?.batch_execute(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE IF NOT EXISTS staff (email TEXT PRIMARY KEY, role TEXT NOT NULL, password_hash TEXT NOT NULL);
         CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, email TEXT NOT NULL);
         CREATE TABLE IF NOT EXISTS orders (
             id INTEGER PRIMARY KEY, sku TEXT NOT NULL, quantity BIGINT NOT NULL, placed_by TEXT NOT NULL,
             refunds BIGINT NOT NULL DEFAULT 0
         );",
    )?;
    Ok(Pool::new(r2d2::ConnectionManager::new(path))?)
}
