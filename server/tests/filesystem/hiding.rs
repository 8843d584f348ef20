//! Content hidden by a blueprint or by draft status stays hidden for any file content or edit.

use serde_json::{Value, json};

use super::support::{ImportedSite, TestDirectory, wait_until};
use crate::tests::{site::TestSite, support::agent::TestAgent};

const STRUCTURE: &str = "fields:\n  links:\n    type: structure\n    fields:\n      text: { type: text }\n      token: { type: hidden }\n";
const HIDING_MEMO: &str = "fields:\n  memo: { type: hidden }\n";

/// Starts a public site that syncs the content directory of a Kirby project with `files`.
async fn sync_kirby_project(files: &[(&str, &str)]) -> ImportedSite {
    let directory = TestDirectory::with_files(files);
    directory.write("content/site.txt", "Title: Site");
    let site = TestSite::with_config(|settings| {
        settings.site_public = true;
        settings.sync_dir = Some(directory.join("content"));
    })
    .await;
    ImportedSite::from_parts(directory, site).await
}

/// Returns the responses that agents and visitors get for `path`, and the search results for "secret".
async fn read_everywhere(site: &ImportedSite, path: &str) -> String {
    let found = site.agent.call("find_pages", json!({ "query": "secret" })).await["total"].take();
    format!("{} {} found:{found}", site.get_page_as_agent(path).await, site.get_public_page(path).await)
}

async fn assert_hidden(site: &ImportedSite, path: &str) {
    let text = read_everywhere(site, path).await;
    assert!(!text.contains("secret") && text.ends_with("found:0"), "{text}");
}

async fn expect_edit_error(site: &ImportedSite, tool: &str, path: &str, mut arguments: Value) -> String {
    arguments["path"] = path.into();
    if arguments["revision"].is_null() {
        arguments["revision"] = site.get_page_as_agent(path).await["revision"].take();
    }
    site.agent.call_expecting_error(tool, arguments).await
}

#[tokio::test]
async fn rows_are_read_as_kirby_writes_them() {
    let page = "Title: A\n\n----\n\nLinks:\n\n- \n  text: @shop\n  token: secret\n- \n  text: |\n    note: @kept\n    as is\n  token: `secret";
    let site =
        sync_kirby_project(&[("content/a/note.txt", page), ("site/blueprints/pages/note.yml", STRUCTURE)])
            .await;
    assert_eq!(
        site.get_page_as_agent("/a").await["fields"]["links"],
        json!([{ "text": "@shop" }, { "text": "note: @kept\nas is" }])
    );
    assert_hidden(&site, "/a").await;

    let update = json!({ "field": "links", "action": "update", "id": "0", "value": { "text": "Shop" } });
    site.edit_and_publish("/a", json!({ "blocks": [update] })).await;
    site.wait_for_file("content/a/note.txt", &page.replace("- \n  text: @shop", "-\n  text: Shop")).await;
}

#[tokio::test]
async fn a_field_that_cannot_be_parsed_is_hidden_whole() {
    let page = "Title: A\n\n----\n\nLinks:\n\n- text: [unclosed\n  token: secret";
    let site =
        sync_kirby_project(&[("content/a/note.txt", page), ("site/blueprints/pages/note.yml", STRUCTURE)])
            .await;
    assert_hidden(&site, "/a").await;
    expect_edit_error(&site, "edit_page", "/a", json!({ "set": { "links": [] } })).await;
    let counted =
        site.agent.call("replace_text", json!({ "find": "secret", "replace": "x", "dry_run": true })).await;
    assert_eq!(counted["matches"], 0);
}

#[tokio::test]
async fn an_agent_cannot_change_the_template_through_front_matter() {
    let blueprints = TestDirectory::with_files(&[("pages/note.yml", HIDING_MEMO)]);
    let site =
        ImportedSite::from_files(&[("a.md", "---\ntitle: A\ntype: note\nmemo: secret\n---\nText.\n")]).await;
    site.import(&["--blueprints", blueprints.path()]).unwrap();
    for fields in [
        json!({ "layout": "plain" }),
        json!({ "type": null }),
        json!({ "template": "plain.html", "body": null }),
    ] {
        assert!(
            expect_edit_error(&site, "edit_page", "/a", json!({ "set": fields }))
                .await
                .contains("only a person")
        );
    }
    let error_message = site
        .agent
        .call_expecting_error(
            "replace_text",
            json!({ "find": "note", "replace": "plain", "include_urls": true }),
        )
        .await;
    assert!(error_message.contains("only a person"));
    let prefilled = json!({ "path": "/b", "fields": { "layout": "note", "memo": "Mine" } });
    assert!(site.agent.call_expecting_error("create_page", prefilled).await.contains("memo"));

    let editor = site.editor.get("/panel/pages/edit?path=/a").await;
    editor
        .form("Save")
        .set("field:type", "plain")
        .submit()
        .await
        .assert_contains("changes which fields are hidden");
}

#[tokio::test]
async fn an_agent_cannot_change_a_files_template_through_its_fields() {
    let site = sync_kirby_project(&[
        ("content/a/note.txt", "Title: A"),
        ("content/a/b.pdf", "%PDF-"),
        ("content/a/b.pdf.txt", "Template: contract\n\n----\n\nMemo: secret"),
        ("site/blueprints/files/contract.yml", HIDING_MEMO),
    ])
    .await;
    let revision = site.agent.call("find_files", json!({})).await["files"][0]["revision"].take();
    let arguments = json!({ "revision": revision, "set": { "Template": "plain" } });
    assert!(expect_edit_error(&site, "edit_file", "/a/b.pdf", arguments).await.contains("only a person"));
}

#[tokio::test]
async fn an_import_finds_kirbys_blueprints_or_says_that_there_are_none() {
    let directory = TestDirectory::with_files(&[
        ("content/site.txt", "Title: Site"),
        ("content/a/note.txt", "Memo: secret"),
    ]);
    let site = ImportedSite::from_parts(directory, TestSite::start().await).await;
    let content = site.directory.join("content");
    let import = async || site.site.run_ok(&["import", content.to_str().unwrap()], "").await;
    assert!(import().await.contains("no field is hidden from agents"));
    site.directory.write("site/blueprints/pages/note.yml", HIDING_MEMO);
    assert!(import().await.contains("Using the blueprints at"));
    assert_hidden(&site, "/a").await;
}

#[tokio::test]
async fn an_edited_blueprint_is_followed() {
    let site = sync_kirby_project(&[
        ("content/a/note.txt", "Memo: secret"),
        ("site/blueprints/pages/note.yml", "title: Note"),
    ])
    .await;
    assert!(read_everywhere(&site, "/a").await.contains("secret"));
    site.directory.write("site/blueprints/pages/note.yml", HIDING_MEMO);
    wait_until("the field is hidden", async || {
        !site.get_page_as_agent("/a").await.to_string().contains("secret")
    })
    .await;
    assert_hidden(&site, "/a").await;
}

#[tokio::test]
async fn an_unreadable_blueprint_hides_the_fields_of_the_templates_that_use_it() {
    let site = sync_kirby_project(&[
        ("content/a/note.txt", "Title: A\n\n----\n\nMemo: secret"),
        ("content/b/plain.txt", "Title: B"),
        ("site/blueprints/pages/note.yml", "fields:\n  memo: fields/memo\n"),
        ("site/blueprints/pages/plain.yml", "title: Plain"),
        ("site/blueprints/fields/memo.yml", "type: [hidden"),
    ])
    .await;
    assert_hidden(&site, "/a").await;
    expect_edit_error(&site, "edit_page", "/a", json!({ "set": { "memo": "Mine" } })).await;
    assert_eq!(site.get_page_as_agent("/b").await["fields"]["title"], "B");
    site.wait_for_sync_issue("one that is missing: note").await;

    site.directory.write("site/blueprints/fields/memo.yml", "type: hidden");
    wait_until("the title is shown", async || {
        site.get_page_as_agent("/a").await["fields"] == json!({ "title": "A" })
    })
    .await;
}

#[tokio::test]
async fn a_visitor_learns_no_template_field_or_language_of_drafts() {
    let directory = TestDirectory::with_files(&[
        ("a.md", "---\ntitle: A\nsummary: Public\n---\n"),
        ("a.de.md", "---\ntitle: A\n---\n"),
        ("a.fr.md", "---\ntitle: A\ndraft: true\nsecret_in_french: 1\n---\n"),
        ("b.md", "---\ndraft: true\nsecret_price: 1\n---\n"),
        ("b/c.md", "---\nlayout: secret_merger\n---\n"),
    ]);
    let site = TestSite::with_config(|settings| settings.http_public = true).await;
    site.run_ok(&["import", directory.path()], "").await;
    let described = TestAgent::with_client_id(&site.url, "").call("get_site", json!({})).await;
    assert_eq!(described["languages"], json!(["en", "de"]));
    assert!(
        described.to_string().contains("summary") && !described.to_string().contains("secret"),
        "{described}"
    );
    assert!(
        site.create_user_with_agent("viewer")
            .await
            .1
            .call("get_site", json!({}))
            .await
            .to_string()
            .contains("secret_merger")
    );
}

#[tokio::test]
async fn a_hidden_field_is_found_wherever_kirby_declares_it() {
    let blocks = r#"[{"id":"1","type":"cta","content":{"memo":"secret"}}]"#;
    let layout = r#"[{"id":"1","attrs":{"memo":"secret"},"columns":[]}]"#;
    let cases = [
        ("fields: { text: { type: layout, settings: { fields: { memo: { type: hidden } } } } }", layout),
        (
            "fields: { text: { type: blocks, fieldsets: [{ type: x, fields: { memo: { type: hidden } } }] } }",
            blocks,
        ),
        ("fields: { text: { type: blocks } }", blocks),
        ("fields: [{ name: text, type: hidden }]", "secret"),
        ("fields: { text: plugin/field }", "secret"),
        ("tabs: { more: plugin/tab }", "secret"),
    ];
    for (blueprint, value) in cases {
        let site = sync_kirby_project(&[
            ("content/a/note.txt", &format!("Title: A\n\n----\n\nText: {value}")),
            ("site/blueprints/pages/note.yml", blueprint),
            ("site/blueprints/blocks/cta.yml", HIDING_MEMO),
        ])
        .await;
        assert_hidden(&site, "/a").await;
    }
}

#[tokio::test]
async fn cells_that_only_kirby_can_parse_are_read_as_it_reads_them() {
    let written = [r#""Great" said Ann"#, "-", "| a", r#""it's C:\Users""#, "1_000"];
    let rows: String = written.iter().map(|cell| format!("- \n  text: {cell}\n")).collect();
    let site = sync_kirby_project(&[("content/a/note.txt", &format!("Links:\n\n{rows}"))]).await;
    let expected = [r#""Great" said Ann"#, "-", "| a", r"it's C:\Users", "1_000"];
    assert_eq!(
        site.get_page_as_agent("/a").await["fields"]["links"],
        json!(expected.map(|text| json!({ "text": text })))
    );
}
