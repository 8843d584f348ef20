//! Import of a directory, and its round trip through export.

use serde_json::{Value, json};

use super::support::{FileFixtures, ImportedSite, TestDirectory, export_site, run_mandate};
use crate::tests::support::database::TestDb;

const HUGO: FileFixtures = &[
    ("_index.md", "---\ntitle: Home\n---\n"),
    ("_common/note.md", "No front matter, and no last newline"),
    ("about.md", "\u{feff}---\r\ntitle: Über uns\r\nweight: 2\r\nlayout: single\r\n---\r\nText\r\n"),
    ("about.de.md", "---\ntitle: Wir\n---\nText\n"),
    ("blog/_index.md", "+++\ntitle = \"Blog\"\nweight = 1\n+++\n"),
    ("blog/1.0-Timeline.md", "{ \"title\": \"Timeline\" }\n"),
    ("blog/Rust-1.61.0.markdown", ""),
    ("blog/crates.io.md", ""),
    ("blog/meeting@7.md", ""),
    ("blog/soon.md", "---\ndraft: true\n---\n"),
    ("blog/trip/index.md", ""),
    ("blog/trip/img/map.png", "map"),
    ("cafe\u{301}/日本語.md", ""),
    ("it/_index.md", ""),
    ("unused/", ""),
];

const JEKYLL: FileFixtures = &[
    ("_config.yml", "secret: 1\n"),
    ("_drafts/idea.md", "---\ntitle: Idea\n---\n"),
    ("_drafts/sketch.png", ""),
    ("_includes/snippet.md", "---\n{{ bad: [\n"),
    ("_layouts/post.html", "{{ content }}"),
    ("_posts/2024-03-01-hello.md", "---\nlayout: post\n---\n{% raw %}\n"),
    ("_posts/2024-03-02-hidden.md", "---\npublished: false\n---\n"),
    ("index.md", "Home"),
];

pub const KIRBY: FileFixtures = &[
    ("site.en.txt", "Title: Our site"),
    ("03_about/about.en.txt", "Title: About\n\n----\n\nText: Hello"),
    ("03_about/about.de.txt", "Title: Über"),
    ("03_about/team.jpg", "pixels"),
    ("03_about/team.jpg.en.txt", "Alt: The team"),
    ("03_about/gone.jpg.en.txt", "Alt: No such file"),
    ("1_notes/20240301_first/note.en.txt", "Title: First"),
    ("1_notes/20240301_first/readme.md", "An attachment"),
    ("1_notes/_drafts/idea/note.en.txt", "Title: Idea"),
    ("1_notes/_drafts/idea/1_part/note.en.txt", "Title: Part"),
    ("faq/error.en.txt", "Title: Error"),
    ("faq/_drafts/", ""),
];

fn collect_paths(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|page| page["path"].as_str().unwrap()).collect()
}

#[test]
fn an_export_round_trips_every_byte() {
    for files in [HUGO, JEKYLL, KIRBY] {
        let db = TestDb::new();
        let directory = TestDirectory::with_files(files);
        assert!(!run_mandate(&db, &["import", directory.path()]).unwrap().contains("Left out"));
        assert_eq!(export_site(&db).read_all_files(), directory.read_all_files());
    }
}

#[tokio::test]
async fn a_markdown_page_has_its_files_path() {
    let site = ImportedSite::from_files(HUGO).await;
    assert_eq!(collect_paths(&site.get_public_page("/").await["children"]), ["/blog", "/about", "/it"]);
    assert_eq!(site.get_public_page("/").await["folders"], json!(["/_common", "/café"]));
    let posts =
        ["/blog/1.0-Timeline", "/blog/Rust-1.61.0", "/blog/crates.io", "/blog/meeting@7", "/blog/trip"];
    assert_eq!(collect_paths(&site.get_public_page("/blog").await["children"]), posts);
    assert_eq!(site.get_public_page("/café/日本語").await["path"], "/café/日本語");
    assert_eq!(site.get_page_as_agent("/blog/soon").await["status"], "draft");
    assert_eq!(site.editor.get("/blog/trip/img/map.png").await.body, "map");

    let about = site.get_public_page("/about").await;
    assert_eq!(
        about["fields"],
        json!({ "title": "Über uns", "weight": 2, "layout": "single", "body": "Text\n" })
    );
    assert_eq!((&about["template"], &about["languages"]), (&json!("single"), &json!(["en", "de"])));
}

#[tokio::test]
async fn jekylls_drafts_and_templates_are_not_on_the_site() {
    let site = ImportedSite::from_files(JEKYLL).await;
    assert_eq!(
        collect_paths(&site.get_public_page("/_posts").await["children"]),
        ["/_posts/2024-03-01-hello"]
    );
    assert_eq!(site.get_page_as_agent("/_drafts/idea").await["status"], "draft");
    for path in
        ["/_config.yml", "/_layouts/post.html", "/_includes/snippet", "/_drafts/idea", "/_drafts/sketch.png"]
    {
        site.editor.get(path).await.assert_status(404);
    }
}

#[tokio::test]
async fn languages_may_have_a_directory_each() {
    let files = [
        ("de/a.md", "Hallo"),
        ("de/p.png", "de"),
        ("en/a.md", "Hello"),
        ("en/b.md", "B"),
        ("en/p.png", "en"),
    ];
    let site = ImportedSite::from_files(&files).await;
    assert_eq!(site.get_public_page("/a?language=de").await["fields"]["body"], "Hallo");
    site.edit_and_publish("/b", json!({ "language": "fr", "set": { "body": "Bé" } })).await;
    site.directory.write("fr/b.md", "---\n---\nBé");
    assert_eq!(site.export().read_all_files(), site.directory.read_all_files());
}

#[tokio::test]
async fn a_file_in_a_language_directory_belongs_to_its_page() {
    let draft = "---\ndraft: true\n---\n";
    let site = ImportedSite::from_files(&[
        ("de/a/index.md", ""),
        ("de/a/p.png", "de"),
        ("en/a/index.md", draft),
        ("en/a/p.png", "en"),
    ])
    .await;
    for path in ["/a/p.de.png", "/de/a/p.png"] {
        site.editor.get(path).await.assert_status(404);
    }
    site.publish(site.stage_change("move_page", "/a", json!({ "to": "/b" })).await).await;
    site.edit_and_publish("/b", json!({ "status": "listed" })).await;
    assert_eq!(site.editor.get("/b/p.de.png").await.body, "de");
    assert_eq!(site.export().list_names(), ["de/b/index.md", "de/b/p.png", "en/b/index.md", "en/b/p.png"]);
}

#[tokio::test]
async fn a_kirby_page_derives_path_order_and_status_from_its_directory() {
    let site = ImportedSite::from_files(KIRBY).await;
    let home = site.get_public_page("/").await;
    assert_eq!(home["site"], json!({ "title": "Our site" }));
    assert_eq!(collect_paths(&home["children"]), ["/notes", "/about", "/faq"]);
    assert_eq!(home["children"][2]["status"], "unlisted");
    assert_eq!(site.get_public_page("/notes/first").await["order"], 20_240_301);
    assert_eq!(site.get_page_as_agent("/notes/idea/part").await["status"], "draft");

    let about = site.get_public_page("/about?language=de").await;
    assert_eq!(
        (&about["template"], &about["fields"]),
        (&json!("about"), &json!({ "title": "Über", "text": "Hello" }))
    );
    assert_eq!(collect_paths(&about["files"]), ["/about/team.jpg"]);
    assert_eq!(about["files"][0]["fields"]["alt"], "The team");
}

#[tokio::test]
async fn kirbys_unsaved_changes_become_one_change_set() {
    let site = ImportedSite::from_files(&[
        ("site.txt", "Title: S"),
        ("a/note.txt", "Title: Good"),
        ("a/p.jpg", ""),
        ("a/_changes/note.txt", "Title: Better\n----\nLock: user-1"),
        ("a/_changes/p.jpg.txt", "Alt: A pear"),
    ])
    .await;
    site.directory.write("a/note.txt", "Title: Good\n");
    site.import(&[]).unwrap();
    assert_eq!(site.get_public_page("/a").await["fields"], json!({ "title": "Good" }));
    assert_eq!(site.export().read_all_files(), site.directory.read_all_files());

    let inbox = site.editor.get("/panel/changes").await;
    assert_eq!(inbox.text().matches("Unsaved changes from Kirby").count(), 1);
    inbox.follow("Unsaved changes from Kirby").await.press("Publish").await;
    assert_eq!(site.get_public_page("/a").await["fields"], json!({ "title": "Better" }));
    assert_eq!(site.get_public_page("/a").await["files"][0]["fields"], json!({ "alt": "A pear" }));
}

#[test]
fn every_bad_file_is_named_and_nothing_is_imported() {
    let directory = TestDirectory::with_files(&[
        ("good.md", "Text"),
        ("json.md", "{\n\"a\": 1,\n\"b\" 2\n}"),
        ("open.md", "\n---\ntitle: A\n"),
        ("toml.md", "+++\na = 1\nb = \n+++\n"),
        ("twin.md", ""),
        ("twin/index.md", ""),
        ("yaml.md", "---\na: 1\nb: c: d\n---\n"),
    ]);
    directory.write("latin.md", b"One\nCaf\xe9");
    let db = TestDb::new();
    let error = run_mandate(&db, &["import", directory.path()]).unwrap_err();
    for place in [
        "json.md:3: ",
        "latin.md:2: ",
        "open.md:2: ",
        "toml.md:3: ",
        "yaml.md:3: ",
        "twin/index.md:1: twin.md is at",
    ] {
        assert!(error.contains(place), "{place} in {error}");
    }
    assert_eq!(export_site(&db).list_names(), [""; 0]);
}

#[cfg(unix)]
#[test]
fn dotfiles_and_external_symlinks_are_skipped() {
    let directory = TestDirectory::with_files(&[("a.md", "A"), (".git/b.md", ""), (".env", "key")]);
    let outside = TestDirectory::with_files(&[("c.md", "")]);
    let links = [
        (outside.join("c.md"), "c.md"),
        (outside.join(""), "out"),
        (directory.join(".env"), "env.md"),
        (directory.join("a.md"), "in.md"),
    ];
    links.iter().for_each(|(target, name)| std::os::unix::fs::symlink(target, directory.join(name)).unwrap());
    let db = TestDb::new();
    let printed = run_mandate(&db, &["import", directory.path()]).unwrap();
    for line in [
        "Imported 2 pages and 0 files",
        ".env: its name starts",
        ".git: ",
        "c.md: a symbolic link",
        "out: a sym",
        "env.md: a sym",
    ] {
        assert!(printed.contains(line), "{line} in {printed}");
    }
    assert_eq!(export_site(&db).list_names(), ["a.md", "in.md"]);
}

#[test]
fn a_wrong_directory_gets_an_explanatory_error() {
    let db = TestDb::new();
    let refused =
        |command, files| run_mandate(&db, &[command, TestDirectory::with_files(files).path()]).unwrap_err();
    assert!(run_mandate(&db, &["import", "nowhere"]).unwrap_err().contains("nowhere"));
    assert!(refused("import", &[("a.png", "")]).contains("has no pages"));
    assert!(
        refused("import", &[("site/blueprints/", ""), ("content/a.md", "")])
            .contains("Use its content folder")
    );
    run_mandate(&db, &["import", TestDirectory::with_files(KIRBY).path()]).unwrap();
    assert!(refused("import", HUGO).contains("came from a Kirby folder"));
    assert!(refused("export", &[("mine", "")]).contains("it is not empty"));
}

#[tokio::test]
async fn a_directory_name_alone_is_not_detected_as_jekyll() {
    let site = ImportedSite::from_files(&[("guest_posts/a.md", "A"), ("_notes/b.md", "B")]).await;
    assert_eq!(site.get_public_page("/_notes/b").await["fields"]["body"], "B");
    let kirby = ImportedSite::from_files(&[("1_posts/blog.txt", "Title: Blog")]).await;
    assert_eq!(kirby.get_public_page("/posts").await["title"], "Blog");
}

#[test]
fn a_page_past_the_size_limit_is_refused() {
    let directory = TestDirectory::with_files(&[("huge.md", &"x".repeat((8 << 20) + 1))]);
    assert!(
        run_mandate(&TestDb::new(), &["import", directory.path()])
            .unwrap_err()
            .contains("huge.md: a page has at most 8 MiB")
    );
}
