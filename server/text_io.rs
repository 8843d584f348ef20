//! The text that commands read from files, and print.

use std::{fmt::Display, io::Write, path::Path};

use mandate::{Error, Result};

/// Prints `line` to stdout. `println!` would panic on a closed pipe.
pub(crate) fn print_line(line: impl Display) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").map_err(|cause| {
        Error::unavailable(format!("The command ran, but standard output did not take its answer: {cause}."))
    })
}

/// Reads `file` as UTF-8, without the byte-order mark that some editors add.
pub(crate) fn read_text_file(file: &Path) -> Result<String> {
    let build_read_error =
        |cause: &dyn Display| Error::invalid(format!("Cannot read {}: {cause}.", file.display()));
    let bytes = std::fs::read(file).map_err(|cause| build_read_error(&cause))?;
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| build_read_error(&"it is not UTF-8 text. Save it as that"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
