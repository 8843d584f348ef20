//! The manual's commands run, its settings are the real ones, and its links resolve. Its Rust
//! code runs as documentation tests.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::tests::support::{database::TestDb, process::ServerProcess};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read_manual_pages() -> Vec<(PathBuf, String)> {
    let files =
        [Path::new(ROOT), &Path::new(ROOT).join("docs")].map(|directory| directory.read_dir().unwrap());
    let files = files.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn find_matches(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Creates in `directory` the files that the manual's examples refer to.
fn create_example_files(directory: &Path) {
    for (name, text) in [
        ("my-site/content/about.md", "# About\n"),
        ("path/to/content/about.md", "# About\n"),
        ("kirby/content/site.txt", "Title: Site\n"),
        ("kirby/content/1_about/default.txt", "Title: About\n"),
        ("kirby/site/blueprints/pages/default.yml", "title: Page\n"),
    ] {
        fs::create_dir_all(directory.join(name).parent().unwrap()).unwrap();
        fs::write(directory.join(name), text).unwrap();
    }
}

#[tokio::test]
async fn each_command_in_a_shell_block_runs() {
    let directory = TestDb::sqlite();
    let mut count = 0;
    create_example_files(directory.dir());
    for line in read_manual_pages()
        .iter()
        .flat_map(|(_, text)| find_matches(r"(?m)^((?:\w+=\S+ )?mandate [^#\n]*)", text))
    {
        let (setting, arguments) = line.rsplit_once("mandate ").unwrap();
        let db = TestDb::new();
        if !arguments.starts_with("restore") {
            crate::tests::site::create_database(&db).await;
        }
        let mut command = db.command();
        command.current_dir(directory.dir()).args(arguments.split_whitespace());
        command.envs(setting.trim().split_once('=').filter(|(key, _)| *key != "DATABASE_URL"));
        if arguments.starts_with("serve") {
            ServerProcess::start(&mut command).await.wait_for_output_line("/panel/setup");
        } else {
            let output = command.output().unwrap();
            assert!(output.status.success(), "{line}: {output:?}");
        }
        count += 1;
    }
    assert!(count >= 7, "only {count} commands were found");
}

#[test]
fn each_command_and_flag_in_the_text_exists() {
    let db = TestDb::sqlite();
    let text = read_manual_pages().into_iter().map(|(_, text)| text).collect::<String>();
    for command in find_matches(r"`mandate ([a-z][^`]*)`", &text).into_iter().collect::<BTreeSet<_>>() {
        let names = command.split(' ').take_while(|word| word.starts_with(char::is_lowercase));
        let help = db.command().arg("help").args(names).output().unwrap();
        let has = |flag: &String| str::from_utf8(&help.stdout).unwrap().contains(flag);
        assert!(
            help.status.success() && find_matches(r"(--[a-z-]+)", &command).iter().all(has),
            "mandate {command}"
        );
    }
}

#[test]
fn the_settings_page_has_exactly_the_keys_that_are_read() {
    let keys = |text| BTreeSet::from_iter(find_matches(r"\b((?:MANDATE|MCP|DATABASE)_[A-Z_]+)", text));
    assert_eq!(
        keys(include_str!("../../../docs/settings.md")),
        keys(concat!(
            include_str!("../../../src/settings/env.rs"),
            include_str!("../../config/mod.rs"),
            include_str!("../../config/build.rs")
        ))
    );
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    for (page, text) in read_manual_pages() {
        for link in find_matches(r"\]\(([^):]+)\)", &text) {
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let headings = || find_matches(r"(?m)^#+ (.*)", &fs::read_to_string(&target).unwrap());
            let is_there = |title: &String| title.to_lowercase().replace(' ', "-") == heading;
            assert!(
                target.exists() && (heading.is_empty() || headings().iter().any(is_there)),
                "{link} in {page:?}"
            );
        }
    }
}
