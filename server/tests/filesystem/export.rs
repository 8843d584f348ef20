//! Export of published content to a directory.

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{
    import::KIRBY,
    support::{ImportedSite, TestDirectory, export_site, run_mandate},
};
use crate::tests::{site::TestSite, support::PASSWORD};

#[tokio::test]
async fn new_markdown_pages_use_the_format_of_their_siblings() {
    let site = ImportedSite::from_files(&[
        ("_index.md", "---\ntitle: Home\n---\n"),
        ("blog/_index.md", "---\ntitle: Blog\n---\n"),
        ("blog/old.markdown", "+++\r\ntitle = \"Old\"\r\ndate = 2024-03-01\r\n+++\r\n"),
        ("trips/rome/index.md", "---\ntitle: Rome\n---\n"),
    ])
    .await;
    let fields = json!({ "body": "Text\n", "date": "2025-01-02", "title": "New" });
    site.call_and_publish("create_page", json!({ "path": "/blog/new", "fields": fields, "status": "draft" }))
        .await;
    site.call_and_publish(
        "create_page",
        json!({ "path": "/trips/oslo", "fields": { "title": "Oslo" }, "status": "listed" }),
    )
    .await;
    site.call_and_publish(
        "create_page",
        json!({ "path": "/trips", "fields": { "title": "Trips" }, "status": "listed" }),
    )
    .await;
    site.edit_and_publish("/trips/rome", json!({ "language": "de", "set": { "title": "Rom" } })).await;
    site.upload_and_publish("/trips/rome/map.pdf", "map").await;

    site.directory.write(
        "blog/new.markdown",
        "+++\r\ntitle = \"New\"\r\ndate = 2025-01-02\r\ndraft = true\r\n+++\r\nText\r\n",
    );
    site.directory.write("trips/oslo/index.md", "---\ntitle: Oslo\n---\n");
    site.directory.write("trips/_index.md", "---\ntitle: Trips\n---\n");
    site.directory.write("trips/rome/index.de.md", "---\ntitle: Rom\n---\n");
    site.directory.write("trips/rome/map.pdf", "map");
    assert_eq!(site.export().read_all_files(), site.directory.read_all_files());
}

#[tokio::test]
async fn status_and_order_are_written_as_the_generator_reads_them() {
    let site = ImportedSite::from_files(&[
        ("a.md", "---\ndraft: true # soon\n---\n"),
        ("b.md", "---\nweight: 1\n---\n"),
    ])
    .await;
    site.edit_and_publish("/a", json!({ "status": "listed" })).await;
    site.edit_and_publish("/b", json!({ "status": "draft", "order": 5 })).await;
    let out = site.export();
    assert_eq!(
        [out.read("a.md"), out.read("b.md")],
        ["---\ndraft: false # soon\n---\n", "---\nweight: 5\ndraft: true\n---\n"]
    );

    let jekyll = ImportedSite::from_files(&[("_config.yml", ""), ("a.md", "---\ntitle: A\n---\n")]).await;
    jekyll.stage_change("edit_page", "/a", json!({ "status": "draft" })).await;
    jekyll
        .call_and_publish("create_page", json!({ "path": "/b", "fields": { "draft": true, "body": "" } }))
        .await;
    let out = jekyll.export();
    assert_eq!(
        [out.read("a.md"), out.read("b.md")],
        ["---\ntitle: A\npublished: false\n---\n", "---\ndraft: true\npublished: false\n---\n"]
    );
}

/// Moves, reorders, publishes, adds and deletes pages of [`KIRBY`].
pub async fn rearrange_pages(site: &ImportedSite) {
    site.publish(site.stage_change("move_page", "/about", json!({ "to": "/notes/us" })).await).await;
    site.edit_and_publish("/notes", json!({ "order": 7 })).await;
    site.edit_and_publish("/notes/idea", json!({ "status": "unlisted" })).await;
    let fields = json!({ "title": "Second", "date": "2025-01-02" });
    site.call_and_publish(
        "create_page",
        json!({ "path": "/notes/second", "template": "note", "status": "listed", "fields": fields }),
    )
    .await;
    site.upload_and_publish("/notes/second/plan.pdf", "plan").await;
    site.publish(site.stage_change("delete_page", "/faq", json!({})).await).await;
}

pub const REARRANGED: [&str; 13] = [
    "7_notes/03_us/about.de.txt",
    "7_notes/03_us/about.en.txt",
    "7_notes/03_us/gone.jpg.en.txt",
    "7_notes/03_us/team.jpg",
    "7_notes/03_us/team.jpg.en.txt",
    "7_notes/20240301_first/note.en.txt",
    "7_notes/20240301_first/readme.md",
    "7_notes/20250102_second/note.en.txt",
    "7_notes/20250102_second/plan.pdf",
    "7_notes/20250102_second/plan.pdf.en.txt",
    "7_notes/idea/_drafts/part/note.en.txt",
    "7_notes/idea/note.en.txt",
    "site.en.txt",
];

#[tokio::test]
async fn kirby_directories_follow_status_order_and_moves() {
    let site = ImportedSite::from_files(KIRBY).await;
    rearrange_pages(&site).await;
    let out = site.export();
    assert_eq!(out.list_names(), REARRANGED);
    let note = out.read("7_notes/20250102_second/note.en.txt");
    assert!(note.starts_with("Title: Second\n\n----\n\nDate: 2025-01-02\n\n----\n\nUuid: "), "{note}");
}

#[tokio::test]
async fn nothing_is_written_that_would_be_run_or_misread() {
    let jekyll = ImportedSite::from_files(&[("_config.yml", ""), ("index.md", "Home")]).await;
    jekyll.upload_and_publish("/table.csv", "---\n---\n{% include x %}").await;
    let kirby = ImportedSite::from_files(&[("site.txt", "Title: S"), ("a/a.txt", "Title: A")]).await;
    kirby
        .call_and_publish(
            "create_page",
            json!({ "path": "/", "fields": { "title": "B" }, "status": "unlisted" }),
        )
        .await;

    for (site, reason) in [(jekyll, "generator could run it"), (kirby, "means something else")] {
        let out = TestDirectory::with_files(&[]);
        assert!(run_mandate(&site.site.db, &["export", out.path()]).unwrap().contains(reason));
        assert_eq!(out.read_all_files(), site.directory.read_all_files());
    }
}

#[tokio::test]
async fn samples_are_never_exported_and_are_deleted_by_the_first_import() {
    let site = TestSite::start().await;
    let mut serve = tokio::process::Command::from(site.db.command());
    serve.arg("serve").envs([("MANDATE_LISTEN", "127.0.0.1:0"), ("MANDATE_URL", &site.url)]);
    let mut server = serve.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut printed = BufReader::new(server.stdout.take().unwrap()).lines();
    let link = loop {
        let line = printed.next_line().await.unwrap().unwrap();
        if let Some(link) = line.split_whitespace().find(|word| word.contains("/panel/setup")) {
            break link.to_owned();
        }
    };
    let admin = site.create_browser();
    let form = admin.get(&link).await.form("Create admin");
    form.set("email", "admin@example.com").set("password", PASSWORD).submit().await;
    admin.get("/api/pages/bread").await.assert_status(200);
    assert_eq!(export_site(&site.db).list_names(), [""; 0]);

    site.run_ok(&["import", TestDirectory::with_files(&[("_index.md", "Mine")]).path()], "").await;
    admin.get("/api/pages/bread").await.assert_status(404);
    admin.get("/").await.assert_contains("Mine");
}

#[tokio::test]
async fn content_that_cannot_be_exported_is_reported() {
    let site = ImportedSite::from_files(&[("a.md", "A"), ("b.md", "B"), ("p.png", "")]).await;
    site.stage_change("edit_page", "/a", json!({ "status": "unlisted" })).await;
    site.agent.call("create_page", json!({ "path": "/b.md/c", "fields": { "title": "C" } })).await;
    let revision = site.agent.call("find_files", json!({})).await["files"][0]["revision"].take();
    site.call_and_publish(
        "edit_file",
        json!({ "path": "/p.png", "revision": revision, "set": { "alt": "A pear" } }),
    )
    .await;
    let out = TestDirectory::with_files(&[]);
    let printed = run_mandate(&site.site.db, &["export", out.path()]).unwrap();
    for words in ["the status of the page /a: ", "the fields of the file /p.png: ", "/b.md/c: "] {
        assert!(printed.contains(&format!("Left out {words}")), "{words} in {printed}");
    }
    assert_eq!(out.read_all_files(), site.directory.read_all_files());
}

#[tokio::test]
async fn an_upload_replaces_the_orphaned_fields_of_a_deleted_file() {
    let site =
        ImportedSite::from_files(&[("site.txt", ""), ("a/a.txt", ""), ("a/p.pdf.txt", "Alt: Old")]).await;
    site.call_and_publish(
        "upload_file",
        json!({ "path": "/a/p.pdf", "base64": "cA==", "fields": { "alt": "New" } }),
    )
    .await;
    assert!(site.export().read("a/p.pdf.txt").starts_with("Alt: New\n\n----\n\nUuid: "));
}
