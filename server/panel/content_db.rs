//! The content of the site, for a request in the Panel.

use mandate::{Result, panel::UserContext};

use crate::content::ContentDb;

pub(super) fn get_content_db(person: &UserContext) -> Result<ContentDb> {
    Ok(ContentDb {
        site: person.site().clone(),
        db: person.get_user_db(),
        caller: person.caller(),
        memory_budget: person.get_memory_budget()?,
    })
}
