//! Kirby. It has no build: it serves and edits the content directory itself, and has accounts and roles of its own.

mod account_watcher;
mod accounts;
mod completion;
mod derived_files;
mod php;
mod project;
pub(crate) mod roles;
mod values;

use mandate::{Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::account_watcher::AccountWatcher;
use crate::{
    content::{Conventions, EditContext, Entry, Generator, GeneratorFactory, Kind, Status},
    filesystem::KIRBY,
};

/// Kirby's router takes these paths for itself.
const RESERVED_PATHS: [&str; 4] = ["/api", "/assets", "/media", "/panel"];

inventory::submit!(GeneratorFactory::of::<Kirby>(KIRBY));

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct Kirby {
    /// The ids of the two pages that Kirby cannot do without.
    home_page: String,
    error_page: String,
    has_uuids: bool,
}

impl Default for Kirby {
    fn default() -> Self {
        Self { home_page: "home".into(), error_page: "error".into(), has_uuids: true }
    }
}

impl Generator for Kirby {
    fn get_conventions(&self) -> Conventions {
        Conventions { label: "Kirby", hides_below_drafts: true, ..Conventions::NONE }
    }

    fn complete_edit(&self, entry: &mut Entry, context: EditContext) -> Result<()> {
        completion::complete_edit(self, entry, context)
    }

    fn check_change(&self, before: Option<&Entry>, after: Option<&Entry>) -> Result<()> {
        if let Some(before) = before
            && let Some(label) = self.find_special_role(before)
            && after.is_none_or(|after| {
                after.path != before.path || after.status == Status::Draft && before.status != Status::Draft
            })
        {
            let path = &before.path;
            return Err(Error::invalid(format!(
                "{path} is Kirby's {label} page, so it cannot be moved, deleted or made a draft."
            )));
        }
        let Some(page) = after.filter(|after| after.kind == Kind::Page) else { return Ok(()) };
        if before.is_some_and(|before| before.path == page.path) {
            return Ok(());
        }
        if RESERVED_PATHS.contains(&page.path.as_str()) {
            return Err(Error::invalid(format!(
                "Kirby uses the URL {} itself. Choose another name.",
                page.path
            )));
        }
        match before.is_some_and(|before| before.path.name() == page.path.name()) {
            true => Ok(()),
            false => check_slug("path", page.path.name()),
        }
    }
}

impl Kirby {
    fn find_special_role(&self, entry: &Entry) -> Option<&'static str> {
        let pages = [("home", &self.home_page), ("error", &self.error_page)];
        let is_entry = |id: &str| {
            entry.kind == Kind::Page && entry.path.as_str().trim_matches('/') == id.trim_matches('/')
        };
        pages.into_iter().find(|(_, id)| is_entry(id)).map(|(label, _)| label)
    }
}

/// Fails unless Kirby's Panel would make `text` a page's slug as it is.
fn check_slug(field: &str, text: &str) -> Result<()> {
    let slug = slug::slugify(text);
    if slug != text {
        return Err(Error::field(
            field,
            format!("must end in a slug of lower-case letters, digits and hyphens, such as {slug:?}"),
        ));
    }
    Ok(())
}
