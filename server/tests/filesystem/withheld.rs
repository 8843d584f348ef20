//! Content that the site's generator would not publish is not served to visitors.

use std::time::Duration;

use serde_json::{Value, json};

use super::support::{FileFixtures, ImportedSite, TestDirectory, export_site, run_mandate, wait_until};
use crate::tests::{
    site::TestSite,
    support::{
        agent::{JsonReply, TestAgent},
        database::TestDb,
    },
};

const SECRET: &str = "---\n---\nSecret";
const SHOWN: &str = "---\n---\nShown";

async fn call_as_visitor(site: &TestSite, tool: &str, arguments: Value) -> Value {
    let params = json!({ "name": tool, "arguments": arguments });
    let (client, request) =
        TestAgent::with_client_id(&site.url, "").build_request("tools/call", params).build_split();
    let mut request = request.unwrap();
    request.headers_mut().remove("authorization");
    JsonReply::from_request(reqwest::RequestBuilder::from_parts(client, request)).await.body["result"].take()
}

/// Imports `files` from a project's `content`, beside its `config`. Visitors must get just those that
/// say "Shown", from the site, the API and MCP, and the export must have them all.
async fn assert_visibility(config: FileFixtures<'_>, files: FileFixtures<'_>) {
    let project = TestDirectory::with_files(config);
    files.iter().for_each(|(name, text)| project.write(&format!("content/{name}"), text));
    let site =
        TestSite::with_config(|settings| (settings.site_public, settings.http_public) = (true, true)).await;
    site.run_ok(&["import", &format!("{}/content", project.path())], "").await;
    let visitor = site.create_browser();
    let listed_files = call_as_visitor(&site, "find_files", json!({})).await.to_string();
    for (name, text) in files {
        let is_shown = text.contains("Shown");
        let Some(stem) = name.strip_suffix(".md") else {
            assert_eq!(visitor.get(&format!("/{name}")).await.status == 200, is_shown, "{name}");
            assert_eq!(listed_files.contains(&format!("\"/{name}\"")), is_shown, "{name}");
            continue;
        };
        let (stem, language) = stem.split_once('.').unwrap_or((stem, "en"));
        let path = format!("/{}", stem.trim_end_matches("_index").trim_end_matches("index"));
        let responses = [
            visitor.get(&format!("{path}?language={language}")).await.body,
            visitor.get(&format!("/api/pages{path}?language={language}")).await.body,
            call_as_visitor(&site, "get_page", json!({ "path": path, "language": language }))
                .await
                .to_string(),
        ];
        for response in responses {
            assert!(
                !response.contains("Secret") && (!is_shown || response.contains("Shown")),
                "{name}: {response}"
            );
        }
    }
    let found = call_as_visitor(&site, "find_pages", json!({ "query": "secret" })).await;
    assert_eq!(found["structuredContent"]["total"], 0);
    assert_eq!(export_site(&site.db).read_all_files(), TestDirectory::with_files(files).read_all_files());
}

#[tokio::test]
async fn jekylls_configuration_names_and_dates_count() {
    let config = "\u{feff}exclude: [README, notes/, '*.sh', /deep/er]\r
include: [_pages, README-public.md]\r
collections: { books: { output: true }, events: { output: true, future: true }, staff: {} }\r
defaults:\r
- { scope: { path: wip/done }, values: { published: true } }\r
- { scope: { path: wip }, values: { published: false } }\r
- { scope: { path: '_books/*/old', type: books }, values: { published: false } }\r
- { scope: { type: posts }, values: { layout: post } }\r
";
    let later = |text| format!("---\ndate: 2999-01-01 10:00:00 +0100\n---\n{text}");
    assert_visibility(
        &[],
        &[
            ("_config.yml", config),
            ("index.md", SHOWN),
            ("README.md", SECRET),
            ("README-public.md", SHOWN),
            ("notes/plan.md", SECRET),
            ("notes/plan.pdf", "Secret"),
            ("notes-public.md", SHOWN),
            ("bin/deploy.sh", "Secret"),
            ("deep/er/a.md", SECRET),
            ("_pages/a.md", SHOWN),
            ("_private/a.md", SECRET),
            ("img/_raw.png", "Secret"),
            ("img/a.png", "Shown"),
            ("_books/a.md", SHOWN),
            ("_books/b.md", &later("Secret")),
            ("_books/x/old/a.md", SECRET),
            ("_events/a.md", &later("Shown")),
            ("_staff/a.md", SECRET),
            ("wip/a.md", SECRET),
            ("wip/b.md", "---\npublished: true\n---\nShown"),
            ("wip/done/a.md", SHOWN),
            ("event.md", &later("Shown")),
            ("_posts/2020-01-01-a.md", SHOWN),
            ("_posts/2020-01-01-b.md", &later("Secret")),
            ("_posts/2020-01-01-c.md", "---\ndate: March 1, 2999\n---\nSecret"),
            ("_posts/2020-01-01-e.md", "---\ndate: 01/03/2999\n---\nSecret"),
            ("_posts/2999-01-01-d.md", "---\ndate: 2020-01-01\n---\nShown"),
            ("_posts/undated.md", SECRET),
            ("news/_posts/2999-1-1-a.md", SECRET),
            ("_drafts/idea.html", "Secret"),
            ("index.md.orig", "Secret"),
            ("about.html", "---\nnote: Secret\n---\n<p>About</p>"),
            ("feed.xml", "\u{feff}---\r\n---\r\n{% comment %}Secret{% endcomment %}"),
            ("plain.html", "Shown"),
            ("trip/index.html", "---\npublished: false\n---\nSecret"),
            ("trip/map.png", "Secret"),
        ],
    )
    .await;
    assert_visibility(&[], &[("_config.toml", "future = true"), ("_posts/2999-01-01-a.md", SHOWN)]).await;
}

#[tokio::test]
async fn a_date_counts_in_its_own_offset_or_else_the_sites_time_zone() {
    let post = |hours: i64, offset: &str, text: &str| {
        let date = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours);
        format!("---\ndate: {}{offset}\n---\n{text}", date.strftime("%F %T"))
    };
    assert_visibility(
        &[],
        &[
            ("_config.yml", "timezone: Asia/Tokyo"),
            ("_posts/2020-01-01-a.md", &post(8, "", "Shown")),
            ("_posts/2020-01-01-b.md", &post(10, "", "Secret")),
            ("_posts/2020-01-01-c.md", &post(-4, " -0500", "Secret")),
            ("_posts/2020-01-01-d.md", &post(-6, "-05:00", "Shown")),
            ("_posts/2020-01-01-e.md", &post(1, "Z", "Secret")),
        ],
    )
    .await;
}

#[tokio::test]
async fn hugos_cascade_reaches_each_page_that_does_not_say_otherwise() {
    let live = "---\ndraft: false\n---\nShown";
    assert_visibility(
        &[],
        &[
            ("_index.md", "---\ncascade: { draft: true }\n---\nSecret"),
            ("a.md", SECRET),
            ("b.md", live),
            ("b.de.md", SECRET),
            ("trip/index.md", SECRET),
            ("trip/map.png", "Secret"),
            ("open/_index.md", "---\nCascade: { Draft: false }\n---\nShown"),
            ("open/a.md", SHOWN),
            ("open/a.de.md", SECRET),
            ("open/_index.de.md", "+++\n[cascade]\ndraft = true\n+++\nSecret"),
        ],
    )
    .await;
    let targeted = "---
cascade:
- { draft: true, _target: { path: '{/wip/**,/b}' } }
- { draft: true, target: { environment: development } }
- { draft: true, _target: { kind: taxonomy } }
---
Shown";
    assert_visibility(
        &[("hugo.yaml", "cascade: { draft: true, _target: { path: /c } }")],
        &[
            ("_index.md", targeted),
            ("a.md", SHOWN),
            ("b.md", SECRET),
            ("c.md", SECRET),
            ("WIP/x/a.md", SECRET),
            ("blog/_index.md", SHOWN),
            ("blog/a.md", SHOWN),
        ],
    )
    .await;
}

#[tokio::test]
async fn hugos_dates_bundles_and_other_formats_count() {
    let future = "+++\ndate = 2999-01-01T10:00:00Z\n+++\n";
    let expired = "---\nexpiryDate: 15 Oct 2020\n---\n";
    assert_visibility(
        &[("hugo.toml", "baseURL = '/'\nignoreFiles = ['\\.psd$', 'content/notes/']")],
        &[
            ("a.md", &format!("{future}Secret")),
            ("b.md", &format!("{expired}Secret")),
            ("c.md", "---\ndate: 2999-01-01\npublishDate: 2020-01-01\nexpiryDate: 2999-01-01\n---\nShown"),
            ("d.md", "---\nbuild: { render: never }\n---\nSecret"),
            ("e/index.md", "---\nheadless: true\n---\nSecret"),
            ("f.md", "---\ndraft: 1\n---\nSecret"),
            ("notes/a.md", SECRET),
            ("trip/index.md", SHOWN),
            ("trip/aside.md", SECRET),
            ("trip/map.png", "Shown"),
            ("trip/map.psd", "Secret"),
            ("about.html", "{ \"note\": \"Secret\" }\n<p>About</p>"),
            ("talk.org", "#+draft: true\nSecret"),
            ("talk.mdx", "---\ndraft: true\n---\nSecret"),
            ("data.json", r#"{"draft": true, "text": "Shown"}"#),
            ("data.yml", "---\ntext: Shown\n"),
            ("soon/index.html", "---\ndraft: true\n---\nSecret"),
            ("soon/img/map.png", "Secret"),
            ("later/_index.html", future),
            ("later/a.md", SECRET),
            ("live/index.html", "---\nnote: Secret\n---\n"),
            ("live/map.png", "Shown"),
        ],
    )
    .await;
    let config = [("config/_default/hugo.json", r#"{ "buildFuture": true, "buildExpired": true }"#)];
    assert_visibility(&config, &[("a.md", &format!("{future}Shown")), ("b.md", &format!("{expired}Shown"))])
        .await;
}

#[tokio::test]
async fn zola_ignores_files_and_not_dates() {
    assert_visibility(
        &[("config.toml", "base_url = '/'\nignored_content = ['*.{psd,xlsx}', '**/notes/**']")],
        &[
            ("a.md", "+++\ndate = 2999-01-01\n+++\nShown"),
            ("blog/a.md", SHOWN),
            ("blog/costs.xlsx", "Secret"),
            ("notes/a.md", SECRET),
        ],
    )
    .await;
}

#[tokio::test]
async fn kirby_skips_underscores_and_html() {
    assert_visibility(
        &[],
        &[
            ("site.txt", ""),
            ("_old/note.txt", "Text: Secret"),
            ("a/note.txt", ""),
            ("a/_raw.jpg", "Secret"),
            ("a/_trash/b/p.jpg", "Secret"),
            ("a/mockup.html", "Secret"),
            ("a/p.jpg", "Shown"),
        ],
    )
    .await;
}

#[tokio::test]
async fn the_files_of_a_draft_translation_are_drafts() {
    let draft = "---\ndraft: true\n---\n";
    let site = ImportedSite::from_files(&[
        ("de/a/index.md", draft),
        ("de/a/p.png", ""),
        ("en/a/index.md", ""),
        ("en/a/p.png", ""),
    ])
    .await;
    site.editor.get("/a/p.png").await.assert_status(200);
    site.editor.get("/a/p.de.png").await.assert_status(404);
}

#[tokio::test]
async fn sync_follows_the_clock_and_the_configuration() {
    let publish_time = jiff::Timestamp::now() + Duration::from_secs(600);
    let post = format!("---\ndate: {}\n---\nPost", publish_time.strftime("%F %T"));
    let files = [("_config.yml", ""), ("_posts/2020-01-01-a.md", &post), ("b.md", "B"), ("c.md", "C")];
    let site = ImportedSite::start_with_sync(&files).await;
    assert_eq!(site.get_public_page("/_posts/2020-01-01-a").await, json!(null));
    site.site.advance_clock(Duration::from_secs(600));
    site.wait_for_body("/_posts/2020-01-01-a", "Post").await;

    site.directory.write("_config.yml", "exclude: [b.md]");
    site.edit_and_publish("/_posts/2020-01-01-a", json!({ "set": { "date": "2999-01-01" } })).await;
    for path in ["/b", "/_posts/2020-01-01-a"] {
        wait_until(path, async || site.get_public_page(path).await.is_null()).await;
    }
    site.directory.write("_config.yml", "exclude: [");
    site.wait_for_sync_issue("_config.yml:").await;
    site.start_sync_node(&site.directory).await.stop().await;
    assert_eq!(site.get_public_page("/b").await, json!(null));
    site.directory.write("_config.yml", "");
    site.wait_for_body("/b", "B").await;
    assert_eq!(site.directory.read("b.md"), "B");
}

#[tokio::test]
async fn a_page_below_a_draft_cascade_is_listed_alone_and_stays_a_draft_when_it_moves() {
    let section = "---\ncascade:\n  draft: true\n---\n";
    let site = ImportedSite::from_files(&[
        ("soon/_index.md", section),
        ("soon/a.md", SHOWN),
        ("soon/a.de.md", SECRET),
        ("soon/b.md", SECRET),
        ("soon/c.md", SECRET),
    ])
    .await;
    site.stage_change("edit_page", "/soon", json!({ "status": "listed" })).await;
    site.stage_change("edit_page", "/soon/a", json!({ "status": "listed" })).await;
    site.publish(site.stage_change("move_page", "/soon/c", json!({ "to": "/c" })).await).await;
    site.start_sync_node(&site.directory).await;
    assert_eq!(
        ["soon/_index.md", "soon/a.md", "soon/a.de.md", "soon/b.md", "c.md"]
            .map(|name| site.directory.read(name)),
        [
            "---\ncascade:\n  draft: true\ndraft: false\n---\n",
            "---\ndraft: false\n---\nShown",
            SECRET,
            SECRET,
            "---\ndraft: true\n---\nSecret"
        ]
    );
    assert_eq!(site.get_public_page("/soon/a").await["languages"], json!(["en"]));
    assert_eq!(
        [site.get_public_page("/soon/b").await, site.get_public_page("/c").await],
        [json!(null), json!(null)]
    );

    site.directory.write("soon/_index.md", "");
    site.import(&[]).unwrap();
    assert_eq!(site.get_public_page("/soon/a").await["languages"], json!(["en", "de"]));
    assert_eq!(site.get_public_page("/soon/b").await["status"], "listed");
}

#[tokio::test]
async fn the_commands_say_what_is_withheld_and_when_that_cannot_be_known() {
    let site =
        ImportedSite::from_files(&[("_config.yml", "exclude: [a.md]"), ("a.md", ""), ("b.md", "")]).await;
    assert!(site.import(&[]).unwrap().contains("would not publish them as they are: 1."));
    site.edit_and_publish("/a", json!({ "status": "listed" })).await;
    let printed = run_mandate(&site.site.db, &["export", TestDirectory::with_files(&[]).path()]).unwrap();
    assert!(printed.contains("Left out the status of the page /a: "), "{printed}");

    site.directory.write("_config.yml", "title: A\nexclude: a: b");
    assert!(
        run_mandate(&TestDb::new(), &["import", site.directory.path()])
            .unwrap_err()
            .contains("_config.yml:2: bad YAML")
    );
}
