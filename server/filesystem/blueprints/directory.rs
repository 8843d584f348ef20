//! Finds the site's blueprint directory, and synchronizes the stored templates with it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use mandate::{Conn, Result, Site};
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, task::spawn_blocking};

use super::{ParsedBlueprints, read_blueprints};
use crate::{
    content::{Blueprints, Template},
    filesystem::{
        PrivateFiles,
        directory::{record, scan::DirectoryListing},
    },
};

const DIRECTORY_FACT: &str = "blueprint_directory";

#[derive(Serialize, Deserialize)]
struct BlueprintDirectory {
    path: PathBuf,
    /// Whether `--blueprints` named it. If not, the next import looks beside its own content directory.
    is_explicit: bool,
}

/// Records which directory has the blueprints for `content_directory`, and stores its templates:
/// `explicit`, or else the last one that was named, or else Kirby's own. Returns what the operator should know.
///
/// While `is_syncing`, a recorded directory is left to the [`BlueprintWatcher`].
pub(in crate::filesystem) fn adopt_directory(
    conn: &mut Conn,
    content_directory: &Path,
    explicit: Option<&Path>,
    is_syncing: bool,
) -> Result<Vec<String>> {
    let recorded: Option<BlueprintDirectory> = record::get_fact(conn, DIRECTORY_FACT)?;
    let stored = Blueprints::load(conn)?;
    let is_first = recorded.is_none();
    let directory = match (explicit, recorded) {
        (Some(path), _) => BlueprintDirectory { path: path.to_owned(), is_explicit: true },
        (None, Some(_)) if is_syncing => return Ok(Vec::new()),
        (None, Some(recorded)) if recorded.is_explicit => recorded,
        _ if stored.is_kirby => BlueprintDirectory {
            path: content_directory.with_file_name("site").join("blueprints"),
            is_explicit: false,
        },
        _ => return Ok(Vec::new()),
    };
    let display_path = directory.path.display();
    let declared: BTreeMap<_, _> =
        stored.templates.iter().filter(|(_, template)| !template.inferred).collect();
    let Ok(parsed) = read_blueprints(&directory.path, stored.is_kirby) else {
        let effect = if declared.is_empty() {
            "so no field is hidden from agents. Name them with --blueprints"
        } else {
            "so the stored ones still apply"
        };
        return Ok(Vec::from_iter(
            (!is_syncing || stored.templates.is_empty())
                .then(|| format!("There are no blueprints at {display_path}, {effect}.")),
        ));
    };

    // Format version 1 did not record the directory, and its blueprints may have come from another.
    let new_templates = normalize_names(&stored, &parsed);
    let would_lose_protection = declared.iter().any(|(name, template)| {
        let new_fields = new_templates.get(*name).map_or(&[][..], |new| &new.fields);
        template.fields.iter().any(|rule| !rule.is_protected_by(new_fields))
    });
    if is_first && !directory.is_explicit && would_lose_protection {
        return Ok(vec![format!(
            "The blueprints at {display_path} differ from the stored ones, which still apply. To use them, name them with --blueprints."
        )]);
    }
    record::set_fact(conn, DIRECTORY_FACT, &directory)?;
    store_templates(conn, &parsed)?;
    let found = (!directory.is_explicit).then(|| format!("Using the blueprints at {display_path}."));
    Ok(found.into_iter().chain(describe_unreadable(&parsed)).collect())
}

fn describe_unreadable(parsed: &ParsedBlueprints) -> impl Iterator<Item = String> {
    parsed.unreadable.iter().map(|issue| {
        format!("A blueprint cannot be read, so all the fields that it might hide are hidden: {issue}")
    })
}

/// Kirby gives `Note.txt` the blueprint `note`.
fn normalize_names(stored: &Blueprints, parsed: &ParsedBlueprints) -> BTreeMap<String, Template> {
    let normalize = |name: &String| if stored.is_kirby { name.to_lowercase() } else { name.clone() };
    parsed.templates.iter().map(|(name, template)| (normalize(name), template.clone())).collect()
}

/// Replaces the declared templates. Inferred ones stay, unless a `default` now covers their pages.
fn store_templates(conn: &mut Conn, parsed: &ParsedBlueprints) -> Result<()> {
    Blueprints::update(conn, |blueprints| {
        let templates = normalize_names(blueprints, parsed);
        let has_default = |name: &str| {
            templates.contains_key(if name.starts_with("files/") { "files/default" } else { "default" })
        };
        blueprints.templates.retain(|name, old| old.inferred && !has_default(name));
        blueprints.templates.extend(templates);
        blueprints.block_types = parsed.block_types.clone();
    })
}

/// The templates that hide the fields which they do not declare, because a blueprint is missing or unreadable.
pub(crate) fn list_hidden_templates(conn: &mut Conn) -> Result<Vec<String>> {
    let templates = Blueprints::load(conn)?.templates.into_iter();
    Ok(templates.filter(|(_, template)| template.hides_undeclared_fields()).map(|(name, _)| name).collect())
}

/// Follows edits of the recorded directory. If this process cannot see it, the stored templates stay.
pub(crate) struct BlueprintWatcher {
    site: Site,
    listings: Mutex<Listings>,
}

#[derive(Default)]
struct Listings {
    previous: Option<DirectoryListing>,
    applied: Option<DirectoryListing>,
}

impl BlueprintWatcher {
    /// Applies the blueprints as they are now.
    pub(crate) async fn start(site: &Site) -> Result<Self> {
        let watcher = Self { site: site.clone(), listings: Mutex::default() };
        watcher.check_for_changes().await?;
        watcher.check_for_changes().await?;
        Ok(watcher)
    }

    /// Applies a change once two listings in a row agree, since a file that is half saved may hide nothing.
    pub(crate) async fn check_for_changes(&self) -> Result<()> {
        let recorded =
            self.site.db().read(|conn| record::get_fact::<BlueprintDirectory>(conn, DIRECTORY_FACT)).await?;
        let Some(BlueprintDirectory { path, .. }) = recorded else { return Ok(()) };
        let Ok(listing) =
            spawn_blocking(move || DirectoryListing::scan(&path, &PrivateFiles::default())).await?
        else {
            return Ok(());
        };
        let mut listings = self.listings.lock().await;
        let is_stable = listings.previous.replace(listing.clone()).as_ref() == Some(&listing);
        if !is_stable || listings.applied.as_ref() == Some(&listing) {
            return Ok(());
        }
        let root = listing.root.clone();
        let is_kirby = self.site.db().read(Blueprints::load).await?.is_kirby;
        if let Ok(parsed) = spawn_blocking(move || read_blueprints(&root, is_kirby)).await? {
            describe_unreadable(&parsed).for_each(|notice| tracing::warn!("{notice}"));
            self.site.db().write(move |conn| store_templates(conn, &parsed)).await?;
        }
        listings.applied = Some(listing);
        Ok(())
    }
}
