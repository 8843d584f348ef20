//! The source code, for tests of its structure.

use std::path::Path;

/// Each source file below `directory`, with its code but no comments or tests.
pub fn read_source_files(directory: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text
            .lines()
            .take_while(|line| *line != "mod tests {")
            .filter(|line| !line.trim_start().starts_with("//"));
        (path.strip_prefix(&root).unwrap().display().to_string(), code.collect::<Vec<_>>().join("\n"))
    };
    files
        .filter(|path| path.is_file() && !path.iter().any(|part| part == "tests" || part == "tests.rs"))
        .map(read)
        .collect()
}
