//! The key that every process of one site signs with.

use diesel::prelude::*;

use super::{Conn, Db};
use crate::{
    access::DEFAULT_SITE_KEY,
    error::Result,
    secret::{Secret, Signer},
};

diesel::table! {
    #[sql_name = "mandate_keys"]
    keys (name) { name -> Text, secret -> Text }
}

/// The signing key of the site `site_key`, made on first use.
pub(crate) async fn load_signer(db: &Db, site_key: &str) -> Result<Signer> {
    let name =
        if site_key == DEFAULT_SITE_KEY { "signing".to_owned() } else { format!("signing:{site_key}") };
    let stored = db.read({
        let name = name.clone();
        move |conn| find_secret(conn, &name)
    });
    let secret = match stored.await? {
        Some(secret) => secret,
        None => db.write(move |conn| find_or_create_secret(conn, &name)).await?,
    };
    Ok(Signer::new(&secret.into()))
}

fn find_secret(conn: &mut Conn, name: &str) -> Result<Option<String>> {
    Ok(keys::table.find(name).select(keys::secret).first(conn).optional()?)
}

fn find_or_create_secret(conn: &mut Conn, name: &str) -> Result<String> {
    conn.lock("keys")?;
    if let Some(secret) = find_secret(conn, name)? {
        return Ok(secret);
    }
    let secret = Secret::generate().expose().to_owned();
    diesel::insert_into(keys::table).values((keys::name.eq(name), keys::secret.eq(&secret))).execute(conn)?;
    Ok(secret)
}
