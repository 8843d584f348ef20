//! Reading the published site.

use serde_json::json;

use super::support::{FileFixtures, ImportedSite, TestDirectory};
use crate::tests::site::TestSite;

const SITE: FileFixtures = &[
    ("_index.md", "---\ntitle: <b>Home</b>\n---\nSee [A](/a).<script>alert(1)</script>"),
    ("a/index.md", "---\ntitle: A\n---\nEnglish"),
    ("a/index.de.md", "---\ntitle: Ah\n---\nDeutsch"),
    ("a/index.fr.md", "---\ndraft: true\n---\nSecret"),
    ("a/page.html", "<script>alert(1)</script>"),
    ("b+c 100%.md", "Odd"),
    ("draft/_index.md", "---\ndraft: true\n---\nSecret"),
    ("draft/child.md", "Secret"),
    ("draft/plan.pdf", "Secret"),
];

#[tokio::test]
async fn a_private_site_needs_a_sign_in_and_the_right_to_read() {
    let site = TestSite::start().await;
    site.run_ok(&["import", TestDirectory::with_files(SITE).path()], "").await;
    site.set_role("nobody", "title: Nobody\npermissions: []").await;
    let anonymous_browser = site.create_browser();
    let viewer = site.create_user("viewer").await;
    let unprivileged_user = site.create_user("nobody").await;
    anonymous_browser.get("/api/pages/a").await.assert_status(401);
    anonymous_browser.get("/api/pages/missing").await.assert_status(401);
    for path in ["/", "/a", "/a/page.html"] {
        assert_eq!(anonymous_browser.get(path).await.url.path(), "/panel/login");
    }
    for path in ["/api/pages/a", "/a", "/a/page.html"] {
        viewer.get(path).await.assert_status(200);
        unprivileged_user.get(path).await.assert_status(403);
    }
    anonymous_browser.get("/.well-known/nothing").await.assert_status(404);
}

#[tokio::test]
async fn drafts_and_pending_changes_never_show() {
    let site = ImportedSite::from_files(SITE).await;
    site.stage_change("edit_page", "/a", json!({ "set": { "body": "Secret" } })).await;
    for visitor in [site.site.create_browser(), site.editor.clone()] {
        for path in [
            "/draft",
            "/draft/child",
            "/draft/plan.pdf",
            "/DRAFT",
            "/api/pages/draft",
            "/api/pages/draft/child",
        ] {
            visitor.get(path).await.assert_status(404);
        }
        for path in ["/", "/a", "/a?language=fr", "/api/pages/", "/api/pages/a?language=fr"] {
            visitor
                .get(path)
                .await
                .assert_status(200)
                .assert_not_contains("Secret")
                .assert_not_contains("draft");
        }
    }
}

#[tokio::test]
async fn children_are_paginated_in_the_requested_language() {
    let site = ImportedSite::from_files(SITE).await;
    let first = site.get_public_page("?limit=1&language=de").await;
    assert_eq!((&first["children"][0]["title"], &first["next_offset"]), (&json!("Ah"), &json!(1)));
    let second = site.get_public_page("?limit=1&offset=1").await;
    assert_eq!((&second["children"][0]["path"], &second["next_offset"]), (&json!("/b+c 100%"), &json!(null)));
    assert_eq!(site.get_public_page("/b%2Bc%20100%25").await["fields"]["body"], "Odd");
    assert_eq!(site.get_public_page("/a?language=DE").await["language"], "de");
    assert_eq!(site.get_public_page("/a?language=es").await["language"], "en");
    site.editor.get("/api/pages?limit=0").await.assert_status(422);
    site.editor.get("/api/pages?offset=x").await.assert_status(400);
}

#[tokio::test]
async fn an_etag_is_valid_until_a_publish() {
    let site = ImportedSite::from_files(SITE).await;
    let tag = site.editor.get("/api/pages/a").await.header("etag").to_owned();
    let again = async || {
        let request = site.editor.client.get(site.editor.url("/api/pages/a")).header("if-none-match", &tag);
        request.send().await.unwrap().status()
    };
    assert_eq!(again().await, 304);
    site.edit_and_publish("/a", json!({ "set": { "title": "New" } })).await;
    assert_eq!(again().await, 200);
}

#[tokio::test]
async fn pages_are_readable_and_run_no_script() {
    let site = ImportedSite::from_files(SITE).await;
    let home = site.site.create_browser().get("/").await;
    assert_eq!(home.texts("h1"), ["<b>Home</b>"]);
    assert!(!home.body.contains("<script"));
    home.follow("A").await.assert_contains("English").follow("de").await.assert_contains("Deutsch");
    let file = site.editor.get("/a/page.html").await;
    assert_eq!(file.header("content-disposition"), "attachment");
    assert!(file.header("content-security-policy").starts_with("sandbox"));
}

#[tokio::test]
async fn a_moved_page_redirects() {
    let site = ImportedSite::from_files(SITE).await;
    site.publish(site.stage_change("move_page", "/a", json!({ "to": "/z" })).await).await;
    for (old, new) in [
        ("/a?language=de", "/z?language=de"),
        ("/a/page.html", "/z/page.html"),
        ("/api/pages/a", "/api/pages/z"),
    ] {
        assert_eq!(site.editor.get(old).await.assert_status(200).url, site.editor.url(new));
    }
}

#[tokio::test]
async fn a_file_is_served_whole_or_in_a_range() {
    let video_content: String = (0..100_000).map(|number| format!("{number:06}")).collect();
    let site = ImportedSite::from_files(&[("a.md", ""), ("film.mp4", &video_content)]).await;
    assert!(site.editor.get("/film.mp4").await.body == video_content);
    let part =
        |range| site.editor.send(site.editor.client.get(site.editor.url("/film.mp4")).header("range", range));
    assert_eq!(part("bytes=262140-262150").await.assert_status(206).body, video_content[262_140..=262_150]);
    assert_eq!(part("bytes=-6").await.body, "099999");
    part("bytes=600000-").await.assert_status(416);
}
