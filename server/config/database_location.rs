//! Where the database is when `DATABASE_URL` is not set.
//!
//! It is `mandate.db`, unless a site generator or a web server would publish that file. Generators
//! skip `.mandate`, Kirby's server rules deny it, and only its owner can open it.

use std::{
    fs::{self, DirBuilder, File},
    path::Path,
};

use diesel::{connection::SimpleConnection, prelude::*};
use mandate::{Error, Result};

const DEFAULT_PATH: &str = "mandate.db";
const PRIVATE_DIRECTORY: &str = ".mandate";
const PRIVATE_PATH: &str = ".mandate/mandate.db";

/// A directory with one of these is a Jekyll or Kirby root, which is published with all below it.
const PUBLISHED_TREE_MARKERS: [&str; 7] = [
    "_config.yml",
    "_config.yaml",
    "_config.toml",
    "_posts",
    "kirby/bootstrap.php",
    "site/blueprints",
    "site/templates",
];
/// A directory with one of these is a document root or a content directory.
const PUBLISHED_DIRECTORY_MARKERS: [&str; 9] = [
    "index.php",
    "index.html",
    "index.htm",
    ".htaccess",
    ".nojekyll",
    "CNAME",
    "index.md",
    "_index.md",
    "site.txt",
];
/// Directory names whose files generators and web servers publish, if the parent is a project's root.
const SOURCE_DIRECTORIES: [&str; 4] = ["content", "static", "docs", "public"];
const PROJECT_MARKERS: [&str; 10] = [
    "hugo.toml",
    "hugo.yaml",
    "hugo.json",
    "config.toml",
    "config.yaml",
    "config/_default",
    "zola.toml",
    "mkdocs.yml",
    "mkdocs.yaml",
    "package.json",
];

/// Whether a generator or a web server is likely to publish the files in the absolute `directory`.
pub(crate) fn is_published_directory(directory: &Path) -> bool {
    let contains_any =
        |directory: &Path, names: &[&str]| names.iter().any(|name| directory.join(name).exists());
    let is_source_directory = |directory: &Path| {
        SOURCE_DIRECTORIES.iter().any(|name| directory.ends_with(name))
            && directory.parent().is_some_and(|project| contains_any(project, &PROJECT_MARKERS))
    };
    contains_any(directory, &PUBLISHED_DIRECTORY_MARKERS)
        || directory
            .ancestors()
            .any(|above| contains_any(above, &PUBLISHED_TREE_MARKERS) || is_source_directory(above))
}

/// Returns the default database's path in the current directory, after moving a `mandate.db` that
/// would be published.
pub(crate) fn resolve_default_path() -> Result<&'static str> {
    if !Path::new(PRIVATE_PATH).exists() && !is_published_directory(&std::env::current_dir()?) {
        return Ok(DEFAULT_PATH);
    }
    if Path::new(DEFAULT_PATH).exists() { move_to_private_directory() } else { Ok(PRIVATE_PATH) }
}

/// Creates `.mandate`, if `database_url` is the path in it.
pub(crate) fn create_private_directory(database_url: &str) -> Result<()> {
    if database_url != PRIVATE_PATH {
        return Ok(());
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let ignore_file = Path::new(PRIVATE_DIRECTORY).join(".gitignore");
    let created = builder.recursive(true).create(PRIVATE_DIRECTORY);
    created.and_then(|()| if ignore_file.exists() { Ok(()) } else { fs::write(ignore_file, "*\n") }).map_err(
        |cause| {
            Error::unavailable(format!(
                "Cannot create {PRIVATE_DIRECTORY} for the database: {cause}. Set DATABASE_URL."
            ))
        },
    )
}

/// Returns the path that the database has afterwards.
fn move_to_private_directory() -> Result<&'static str> {
    create_private_directory(PRIVATE_PATH)?;
    // Commands that start together move it once.
    let lock_file = File::open(Path::new(PRIVATE_DIRECTORY).join(".gitignore"))?;
    lock_file.lock()?;
    if !Path::new(DEFAULT_PATH).exists() {
        return Ok(PRIVATE_PATH);
    }
    if Path::new(PRIVATE_PATH).exists() {
        tracing::warn!(
            "{DEFAULT_PATH} could be published from this directory, and {PRIVATE_PATH} is used. Move or delete it"
        );
        return Ok(PRIVATE_PATH);
    }

    // Leaving WAL mode copies the log into the file and deletes it. It fails while another process
    // has the database open.
    let mut conn = SqliteConnection::establish(DEFAULT_PATH)?;
    if let Err(error) = conn.batch_execute("PRAGMA journal_mode = DELETE") {
        // `connection revoke` and `backup` must still reach the database of a running server.
        tracing::warn!(%error, "{DEFAULT_PATH} could be published from this directory. Stop the processes that use it, so that it can be moved to {PRIVATE_PATH}");
        return Ok(DEFAULT_PATH);
    }
    drop(conn);
    if Path::new(DEFAULT_PATH).is_symlink() {
        return Err(Error::conflict(format!(
            "{DEFAULT_PATH} is a symbolic link that could be published from this directory. \
             Set DATABASE_URL to its target, and delete the link."
        )));
    }
    fs::rename(DEFAULT_PATH, PRIVATE_PATH)?;
    tracing::warn!(
        "moved {DEFAULT_PATH} to {PRIVATE_PATH}, because it could be published from this directory"
    );
    Ok(PRIVATE_PATH)
}
