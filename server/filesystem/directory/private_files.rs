//! Files that are never content, whatever their name: Mandate's database with its journals, its
//! backups, and private keys.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use flate2::read::GzDecoder;
use mandate::Db;
use memchr::memmem;
use regex::bytes::Regex;

use crate::config::Config;

/// Why such a file is left out.
pub(in crate::filesystem) const EXCLUSION_REASON: &str =
    "it is a database, a backup or a private key, which is never content";

/// What SQLite appends to a database's name for the files that belong to it.
pub(in crate::filesystem) const JOURNAL_SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];

const DATABASE_MAGIC: &[u8] = b"SQLite format 3\0";
/// The two byte orders of a write-ahead log, and a rollback journal.
const JOURNAL_MAGICS: [&[u8]; 3] =
    [b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"];
/// A table that every Mandate database and backup has.
const SCHEMA_TABLE: &[u8] = b"mandate_schema";
const BUFFER_BYTES: u64 = 64 << 10;

/// Bounds the work for a small file that decompresses to a huge one.
const MAX_DECOMPRESSED_BYTES: u64 = 16 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A private key, or an SQL dump of a Mandate database.
static PRIVATE_CONTENT: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // It may follow certificates and `openssl`'s attribute lines. A placeholder for its body is no key.
        r"^-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----\r?\n(?:Proc-Type:|[A-Za-z0-9+/=]+\r?$)",
        // DER: a sequence, its version, and the next tag of PKCS #8, PKCS #1 or SEC 1.
        r"\A\x30(?:[\x00-\x7f]|\x81.|\x82..)\x02\x01(?:\x00[\x30\x02]|\x01\x04)",
        r"^CREATE TABLE (?:\w+\.)?mandate_schema\b",
    ];
    Regex::new(&format!("(?ms-u){}", patterns.join("|"))).expect("the pattern is valid")
});

/// The private files that the settings name.
///
/// They are recognised from metadata alone. Closing any descriptor of the open database would
/// release this process's POSIX locks on it.
#[derive(Clone, Default)]
pub(crate) struct PrivateFiles(Vec<PathBuf>);

impl PrivateFiles {
    pub(crate) fn from_settings(settings: &Config) -> Self {
        let database = Db::get_sqlite_path(settings.database_url.expose());
        let mut paths = Vec::new();
        // SQLite keeps the journals beside the target of a symbolic link.
        if let Ok(database) = fs::canonicalize(database) {
            paths.extend(JOURNAL_SUFFIXES.map(|suffix| append_suffix(&database, suffix)));
            paths.push(database);
        }
        paths.extend(settings.tls.iter().flat_map(|tls| fs::canonicalize(&tls.key)));
        Self(paths)
    }

    pub(crate) fn into_paths(self) -> Vec<PathBuf> {
        self.0
    }

    /// Returns a test for the canonical `path` and the `metadata` of a file, which also matches links.
    pub(in crate::filesystem) fn build_matcher(&self) -> impl Fn(&Path, &Metadata) -> bool {
        let file_ids: Vec<_> =
            self.0.iter().flat_map(fs::metadata).filter_map(|found| get_file_id(&found)).collect();
        move |path, metadata| {
            self.0.iter().any(|private| private == path)
                || get_file_id(metadata).is_some_and(|id| file_ids.contains(&id))
        }
    }
}

#[cfg(unix)]
fn get_file_id(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn get_file_id(_: &Metadata) -> Option<(u64, u64)> {
    None
}

fn append_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Whether the file at `path`, which is none of the [`PrivateFiles`], is private for what it holds.
/// A database that is in use counts with all its files, since its tables may be in the log alone.
pub(crate) fn is_private_file(path: &Path, is_page: bool) -> io::Result<bool> {
    let name = path.to_string_lossy();
    let has_log = append_suffix(Path::new(name.strip_suffix("-shm").unwrap_or(&name)), "-wal").is_file();
    let is_log = name.strip_suffix("-wal").is_some_and(|database| Path::new(database).is_file());
    Ok(has_log || is_log || has_private_content(File::open(path)?, is_page)?)
}

/// Whether `source` is a Mandate database or its dump, a SQLite journal or a private key. A page may quote a
/// sample key, so with `is_page` only text that starts as PEM counts.
pub(in crate::filesystem) fn has_private_content(mut source: impl Read, is_page: bool) -> io::Result<bool> {
    let mut buffer = Vec::new();
    source.by_ref().take(BUFFER_BYTES).read_to_end(&mut buffer)?;
    if buffer.starts_with(GZIP_MAGIC) {
        let decompressed = GzDecoder::new(buffer.chain(source)).take(MAX_DECOMPRESSED_BYTES);
        // A damaged archive is no backup that anyone could restore.
        return Ok(has_private_bytes(decompressed, false).unwrap_or(false));
    }
    has_private_bytes(buffer.chain(source), is_page)
}

fn has_private_bytes(mut source: impl Read, is_page: bool) -> io::Result<bool> {
    let mut buffer = Vec::new();
    source.by_ref().take(BUFFER_BYTES).read_to_end(&mut buffer)?;
    if JOURNAL_MAGICS.iter().any(|magic| buffer.starts_with(magic)) {
        return Ok(true);
    }
    if !buffer.starts_with(DATABASE_MAGIC) {
        let text = buffer.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&buffer);
        return Ok((!is_page || text.starts_with(b"-----BEGIN ")) && PRIVATE_CONTENT.is_match(text));
    }
    while memmem::find(&buffer, SCHEMA_TABLE).is_none() {
        buffer.drain(..buffer.len().saturating_sub(SCHEMA_TABLE.len()));
        if source.by_ref().take(BUFFER_BYTES).read_to_end(&mut buffer)? == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}
