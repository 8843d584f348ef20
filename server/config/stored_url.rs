//! The URL at which the server last ran. `mandate stdio` builds its links from it, since a client starts that without
//! the server's settings.

use diesel::prelude::*;
use mandate::{Conn, Migration, Result, Schema, Site, settings::SiteUrl};

pub(crate) const SCHEMA: Schema = Schema {
    name: "server",
    migrations: &[Migration::new(&[include_str!("../../migrations/server-1.sql")])],
};

diesel::table! {
    #[sql_name = "mandate_server_url"]
    server_url (url) { url -> Text }
}

pub(crate) fn load_url(conn: &mut Conn) -> Result<Option<SiteUrl>> {
    let url: Option<String> = server_url::table.select(server_url::url).first(conn).optional()?;
    url.as_deref().map(str::parse).transpose()
}

/// Writes only if the URL has changed, so that a restart does not wait for another process's write.
pub(crate) async fn store_url(site: &Site) -> Result<()> {
    if site.db().read(load_url).await?.as_ref() == Some(site.url()) {
        return Ok(());
    }
    site.write(|conn, site| {
        conn.lock("server url")?;
        diesel::delete(server_url::table).execute(conn)?;
        diesel::insert_into(server_url::table)
            .values(server_url::url.eq(site.url().as_str()))
            .execute(conn)?;
        Ok(())
    })
    .await
}
