//! A site's generator and Mandate agree on the set of pages and on their draft status.

use serde_json::json;

use super::support::{ImportedSite, TestDirectory, wait_until};

#[tokio::test]
async fn a_hugo_bundle_that_gains_pages_becomes_a_section() {
    let site = ImportedSite::start_with_sync(&[
        ("_index.md", ""),
        ("kept/index.md", "Kept"),
        ("kept/snippet.md", "Part of the page"),
        ("trip/index.de.md", "Reise"),
        ("trip/index.md", "Trip"),
        ("zola/index.md", "+++\n[extra]\n+++\n"),
    ])
    .await;
    for path in ["/trip/days/one", "/zola/one"] {
        site.agent.call("create_page", json!({ "path": path, "fields": { "title": "One" } })).await;
    }
    site.publish(site.stage_change("move_page", "/kept", json!({ "to": "/moved" })).await).await;
    let expected = [
        "_index.md",
        "moved/index.md",
        "moved/snippet.md",
        "trip/_index.de.md",
        "trip/_index.md",
        "trip/days/one.md",
        "zola/index.md",
        "zola/one.md",
    ];
    assert_eq!(site.export().list_names(), expected);
    wait_until("the directory to be updated", async || site.directory.list_names() == expected).await;
}

#[tokio::test]
async fn a_jekyll_draft_goes_live_when_it_is_listed_and_only_then() {
    let site = ImportedSite::from_files(&[
        ("_config.yml", ""),
        ("_drafts/idea.md", "---\ndate: 2024-03-01 10:00\n---\n"),
        ("_drafts/secret.md", "---\ntitle: S\n---\n"),
        ("_drafts/twin.md", "---\ndate: 2024-03-02\n---\n"),
        ("_drafts/undated.md", ""),
        ("_posts/2024-03-02-twin.md", ""),
    ])
    .await;
    for path in ["/_drafts/idea", "/_drafts/twin", "/_drafts/undated"] {
        site.stage_change("edit_page", path, json!({ "status": "listed" })).await;
    }
    site.publish(site.stage_change("move_page", "/_drafts/secret", json!({ "to": "/secret" })).await).await;
    let out = TestDirectory::with_files(&[]);
    let printed = site.site.run_ok(&["export", out.path()], "").await;
    assert!(printed.contains("Left out the status of the page /_drafts/twin"), "{printed}");
    assert_eq!(out.read("secret.md"), "---\ntitle: S\npublished: false\n---\n");
    assert_eq!(out.read("_posts/2024-03-01-idea.md"), site.directory.read("_drafts/idea.md"));
    assert!(
        out.list_names().iter().any(|name| name.starts_with("_posts/2") && name.ends_with("-undated.md"))
    );

    let node = site.start_sync_node(&site.directory).await;
    assert_eq!(site.directory.read_all_files(), out.read_all_files());
    assert_eq!(site.get_public_page("/_drafts/idea").await["path"], "/_posts/2024-03-01-idea");
    assert_eq!(site.get_page_as_agent("/secret").await["status"], "draft");
    node.create_user("admin")
        .await
        .get("/panel/folder")
        .await
        .assert_contains("/_drafts/twin")
        .assert_contains("Move it");
}

#[tokio::test]
async fn kirbys_hidden_blocks_are_not_served() {
    let blocks = json!([
        { "content": { "text": "Shown" }, "id": "1", "isHidden": false, "type": "text" },
        { "content": { "text": "Secret" }, "id": "2", "isHidden": true, "type": "text" },
    ]);
    let text = format!("Text: {blocks}\n----\nLayout: {}", json!([{ "columns": [{ "blocks": blocks }] }]));
    let site = ImportedSite::from_files(&[("site.txt", &text), ("a/note.txt", &text)]).await;
    for path in ["/api/pages/", "/api/pages/a"] {
        site.site.create_browser().get(path).await.assert_contains("Shown").assert_not_contains("Secret");
    }
}

#[tokio::test]
async fn hugos_keys_count_in_any_case() {
    let site = ImportedSite::from_files(&[
        ("a.md", "---\nWeight: 3\nDraft: true\n---\n"),
        ("b.md", "---\nweight: 2.0\n---\n"),
    ])
    .await;
    assert_eq!(
        (site.get_public_page("/a").await, &site.get_public_page("/b").await["order"]),
        (json!(null), &json!(2))
    );
    site.edit_and_publish("/a", json!({ "order": 5, "status": "listed" })).await;
    assert_eq!(site.export().read("a.md"), "---\nWeight: 5\nDraft: false\n---\n");
}

#[tokio::test]
async fn listing_a_draft_leaves_its_draft_translations_alone() {
    let draft = "---\ndraft: true\n---\nText";
    let listed = "---\ndraft: false\n---\nText";
    let names = ["a.md", "a.de.md", "only.de.md", "only.fr.md"];
    let files = [&names.map(|name| (name, draft))[..], &[("a.fr.md", "Texte")]].concat();
    let site = ImportedSite::start_with_sync(&files).await;
    site.stage_change("edit_page", "/only", json!({ "status": "listed" })).await;
    site.edit_and_publish("/a", json!({ "status": "listed" })).await;
    site.wait_for_file("only.de.md", listed).await;
    assert_eq!(names.map(|name| site.directory.read(name)), [listed, draft, listed, draft]);
    assert_eq!(site.get_public_page("/a").await["languages"], json!(["en", "fr"]));
}
