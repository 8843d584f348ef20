//! `.env`, whose values apply to variables that the environment does not set.

use std::{collections::HashMap, path::Path};

use dotenvy::from_read_iter;
use mandate::{Error, Result};

use crate::text_io::read_text_file;

/// Loads `.env` from the current directory only: one in a parent directory may belong to another project, and name its database.
pub(crate) fn load_env_file() -> Result<()> {
    let file = Path::new(".env");
    // A directory named `.env` is a Python virtual environment.
    if file.is_dir() || !file.exists() {
        return Ok(());
    }
    let text = read_text_file(file)?.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let text = comment_out_foreign_errors(&text);
    reject_ambiguous_values(&text)?;
    Ok(dotenvy::from_read(text.as_bytes())?)
}

fn is_own_key(key: &str) -> bool {
    ["MANDATE_", "MCP_", "DATABASE_URL", "RUST_LOG"].iter().any(|own| key.starts_with(own))
}

/// The file may be another program's too, in another dialect, such as `APP_NAME=Corner Shop`. An assignment to a key
/// that is not Mandate's is skipped if it cannot be read, even together with the lines that follow it.
fn comment_out_foreign_errors(text: &str) -> String {
    let mut lines = String::new();
    let mut rest = text;
    for line in text.split_inclusive('\n') {
        let key = line.split_once('=').map(|(key, _)| key.trim().trim_start_matches("export ").trim());
        let is_foreign = key.is_some_and(|key| !is_own_key(key) && !key.starts_with('#'));
        if is_foreign && from_read_iter(rest.as_bytes()).next().is_some_and(|setting| setting.is_err()) {
            lines.push('#');
        }
        lines += line;
        rest = rest.strip_prefix(line).unwrap_or_default();
    }
    lines
}

/// Fails if one of Mandate's settings would be parsed to a value other than its literal text.
fn reject_ambiguous_values(text: &str) -> Result<()> {
    // Replacing `$` with a placeholder disables expansion, which preserves a password such as `pa$sword`.
    let masked = text.replace('$', "\0");
    let mut seen = HashMap::new();
    for (setting, typed) in from_read_iter(text.as_bytes()).zip(from_read_iter(masked.as_bytes())) {
        let (key, value) = setting.map_err(|error| convert_parse_error(text, error))?;
        if !is_own_key(&key) {
            continue;
        }
        if typed.is_ok_and(|(_, typed)| !typed.contains("\0{") && typed.replace('\0', "$") != value) {
            return Err(Error::invalid(format!(
                "{key} in .env has a $. Put the value in single quotes, or write ${{NAME}} for a variable."
            )));
        }
        // For a duplicate key, dotenvy uses the first value and a shell uses the last.
        if seen.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != value) {
            return Err(Error::invalid(format!(".env gives {key} two values. Remove one.")));
        }
    }
    Ok(())
}

/// Replaces dotenvy's error message, which quotes the line, which may hold a secret.
fn convert_parse_error(text: &str, error: dotenvy::Error) -> Error {
    let dotenvy::Error::LineParse(part, _) = error else { return error.into() };
    let start = part.lines().next().unwrap_or_default().trim_end();
    let before = text.lines().take_while(|line| line.trim_start().starts_with('#') || !line.contains(start));
    Error::invalid(format!(
        "Line {} of .env cannot be read. Write KEY=value, with single quotes around a value that has a space, \
         a backslash or a $.",
        before.count() + 1
    ))
}
