//! Imports run one way.

use std::sync::LazyLock;

use regex::Regex;

use crate::support::sources::read_source_files;

/// A module imports only from the lines above its own.
const LIBRARY_LAYERS: &[&[&str]] = &[
    &["error", "clock"],
    &["secret"],
    &["settings", "protocol", "access"],
    &["memory"],
    &["db"],
    &["audit"],
    &["site", "handler"],
    &["tasks", "events"],
    &["approvals"],
    &["oauth"],
    &["state"],
    &["dispatch"],
    &["actors"],
    &["server"],
    &["http", "stdio"],
];
const SERVER_LAYERS: &[&[&str]] = &[
    &["permissions", "text_io", "http_client", "process", "file_stamp"],
    &["config", "git_command", "project_tree"],
    &["accounts"],
    &["content"],
    &["filesystem", "backup"],
    &["git"],
    &["build"],
    &["tools", "generators", "webhooks", "public_site"],
    &["panel"],
    &["app"],
    &["cli"],
];

/// The first segment of each path that starts at `crate::`, braces opened.
fn list_import_roots(code: &str) -> Vec<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|\S").unwrap());
    let mut found = Vec::new();
    for path in code.split("crate::").skip(1) {
        let (mut depth, mut is_first) = (0, true);
        for token in TOKEN.find_iter(path).map(|token| token.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => is_first = depth == 1,
                _ if std::mem::take(&mut is_first) => found.push(token.to_owned()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    found
}

#[test]
fn a_module_imports_only_from_the_layers_above_it() {
    check_layers("src", LIBRARY_LAYERS);
    check_layers("server", SERVER_LAYERS);
}

#[test]
fn the_architecture_page_lists_the_same_layers() {
    let page = include_str!("../../docs/architecture.md");
    let row = Regex::new(r"(?m)^\| \d+ \| ([^|]*) \|").unwrap();
    let documented: Vec<_> = row.captures_iter(page).map(|cells| cells[1].replace('`', "")).collect();
    let expected: Vec<_> =
        LIBRARY_LAYERS.iter().chain(SERVER_LAYERS).map(|modules| modules.join(", ")).collect();
    assert_eq!(documented, expected);
}

#[test]
fn the_library_has_no_code_for_the_server() {
    for (file, code) in read_source_files("src") {
        assert!(!code.contains(r#"feature = "server""#), "{file}");
    }
}

fn check_layers(directory: &str, layers: &[&[&str]]) {
    let files = read_source_files(directory);
    let layer = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    // A name that the crate's root re-exports counts as its module's.
    let root = &files.iter().find(|(name, _)| name == "lib.rs" || name == "main.rs").unwrap().1;
    let home = |name: &str| {
        Regex::new(&format!(r"(?:pub use |[{{ ])(\w+)::(?:\{{[^}}]*)?\b{name}\b"))
            .unwrap()
            .captures(root)
            .map(|found| found[1].to_owned())
    };

    let mut faults = Vec::new();
    for (file, code) in files.iter().filter(|(name, _)| name != "lib.rs" && name != "main.rs") {
        let module = file.split(['/', '\\', '.']).next().unwrap();
        let own = layer(module).unwrap_or_else(|| panic!("give `{module}` a layer"));
        for name in list_import_roots(code) {
            let other = if layer(&name).is_some() {
                name.clone()
            } else {
                home(&name).unwrap_or_else(|| panic!("{file}: {name}"))
            };
            if other != module && layer(&other).is_some_and(|other| other >= own) {
                faults.push(format!("{file} imports {name}"));
            }
        }
        if matches!(module, "oauth" | "accounts" | "content" | "filesystem" | "protocol" | "access")
            && code.contains("actix")
        {
            faults.push(format!("{file} uses actix"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn tools_and_pages_read_content_only_through_a_view() {
    let unfiltered = Regex::new(r"\bLayer\b|Item::load|Blueprints::load|\.load\((?:\w+\.)?conn\)").unwrap();
    for (file, code) in
        ["server/tools", "server/panel", "server/public_site"].into_iter().flat_map(read_source_files)
    {
        assert_eq!(unfiltered.find(&code).map(|found| found.as_str()), None, "{file}");
    }
}
