//! Searching, reading long pages, translations, history and resources.

use super::*;

#[tokio::test]
async fn search_is_ranked_paged_and_takes_any_text() {
    let pages = [
        ("/a", "A café that sells bread."),
        ("/bread", "Bread, baked daily."),
        ("/c", "See [it](/a/). 東京都に行く"),
    ];
    let fixture = ReviewFixture::with_pages(&pages).await;
    let find = async |arguments| fixture.reader.find(arguments).await;
    assert_eq!(find(json!({ "query": "BREAD" })).await, ["/bread", "/a"]);
    assert_eq!(find(json!({ "query": "cafe sell" })).await, ["/a"]);
    assert_eq!(find(json!({ "query": "東京" })).await, ["/c"]);
    assert_eq!(find(json!({ "query": "\"daily* -(baked:" })).await, ["/bread"]);
    for query in ["'; DROP TABLE x; --", "NEAR(a b) OR NOT", "***", "z\0z & !q", &"long ".repeat(5000)] {
        assert!(find(json!({ "query": query })).await.is_empty(), "{query}");
    }
    assert_eq!(find(json!({ "links_to": "/a" })).await, ["/c"]);

    let first = fixture.reader.call("find_pages", json!({ "limit": 2 })).await;
    assert_eq!((&first["total"], &first["pages"][1]["snippet"]), (&json!(3), &json!("Bread, baked daily.")));
    assert_eq!(find(json!({ "cursor": first["cursor"] })).await, ["/c"]);

    fixture
        .agent
        .edit("/a", json!({ "status": "draft", "template": "note", "set": { "summary": "Short." } }))
        .await;
    assert_eq!(fixture.agent.find(json!({ "status": "draft", "template": "note" })).await, ["/a"]);
    assert_eq!(fixture.agent.find(json!({ "empty_field": "summary" })).await, ["/bread", "/c"]);
}

#[tokio::test]
async fn a_long_page_is_returned_in_parts_with_an_outline() {
    let chapter =
        |n| format!("## Chapter {n}\n\n{}\n\n### Notes {n}\n\nEnd.\n\n", "Größe und Maß.\n".repeat(1500));
    let body: String = (1..=4).map(chapter).collect();
    let fixture = ReviewFixture::with_pages(&[("/book", &body)]).await;
    let mut part = fixture.reader.get_page("/book").await;
    assert_eq!(
        (&part["outline"][2]["section"], &part["partial"], &part["fields"]["title"]),
        (&json!("Chapter 2"), &json!(["body"]), &json!("book"))
    );
    let mut read = String::new();
    loop {
        assert!(part.to_string().len() < 50_000);
        read += part["fields"]["body"].as_str().unwrap();
        let Some(cursor) = part["cursor"].as_str() else { break };
        part = fixture.reader.call("get_page", json!({ "path": "/book", "cursor": cursor })).await;
    }
    assert!(read == body);
    let section = fixture.reader.call("get_page", json!({ "path": "/book", "section": "chapter 3" })).await;
    assert!(section["fields"] == json!({ "body": chapter(3) }));
}

#[tokio::test]
async fn a_translation_falls_back_and_goes_out_of_date() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Hello."), ("/b", "Bye.")]).await;
    let find_by_translation_state =
        async |what| fixture.reader.find(json!({ "language": "de", "translation": what })).await;
    fixture
        .agent
        .publish(&fixture.agent.edit("/a", json!({ "language": "DE", "set": { "body": "Hallo." } })).await)
        .await;
    let german = fixture.reader.call("get_page", json!({ "path": "/a", "language": "de" })).await;
    assert_eq!(german["fields"], json!({ "title": "a", "body": "Hallo." }));
    assert_eq!(fixture.get_published_body("/a").await, "Hello.");
    assert_eq!(fixture.reader.call("get_site", json!({})).await["languages"], json!(["en", "de"]));
    assert_eq!(find_by_translation_state("missing").await, ["/b"]);

    fixture.agent.publish(&fixture.agent.edit("/a", json!({ "set": { "weight": 3 } })).await).await;
    assert!(find_by_translation_state("outdated").await.is_empty());
    fixture.agent.publish(&fixture.agent.replace("/a", "Hello", "Hi").await).await;
    assert_eq!(find_by_translation_state("outdated").await, ["/a"]);
    fixture
        .agent
        .publish(&fixture.agent.edit("/a", json!({ "language": "de", "set": { "body": "Hallo." } })).await)
        .await;
    assert!(find_by_translation_state("outdated").await.is_empty());
}

#[tokio::test]
async fn history_keeps_every_published_revision_even_of_a_deleted_page() {
    let fixture = ReviewFixture::with_pages(&[("/a", "v0")]).await;
    for n in 0..10 {
        fixture
            .agent
            .publish(&fixture.agent.replace("/a", &format!("v{n}"), &format!("v{}", n + 1)).await)
            .await;
    }
    fixture
        .agent
        .publish(
            &fixture
                .agent
                .call("delete_page", fixture.agent.add_path_and_revision("/a", json!({})).await)
                .await,
        )
        .await;
    let newest = fixture.reader.call("get_history", json!({ "path": "/a" })).await;
    assert_eq!(
        (&newest["revisions"][0]["action"], &newest["revisions"][1]["diff"]),
        (&json!("delete"), &json!("body: [-v9-]{+v10+}"))
    );
    let oldest =
        fixture.reader.call("get_history", json!({ "path": "/a", "cursor": newest["cursor"] })).await;
    assert_eq!(oldest["revisions"].as_array().unwrap().len(), 2);
    let first = fixture
        .reader
        .call("get_page", json!({ "path": "/a", "revision": oldest["revisions"][1]["revision"] }))
        .await;
    assert_eq!(first["fields"]["body"], "v0");
    fixture
        .editor
        .get("/panel/pages/history?path=/a")
        .await
        .assert_contains("Deleted")
        .follow("Older")
        .await
        .assert_not_contains("v10");
}

#[tokio::test]
async fn a_published_page_is_a_resource_that_can_be_subscribed_to() {
    let fixture = ReviewFixture::with_pages(&[("/a/b", "Old.")]).await;
    let listen = json!({ "notifications": { "resourceSubscriptions": ["page:///a/b"] } });
    let mut stream = fixture.reader.build_request("subscriptions/listen", listen).send().await.unwrap();
    stream.chunk().await.unwrap();
    let staged = fixture.agent.replace("/a/b", "Old", "New").await;
    assert_text_contains(
        fixture.agent.request("resources/read", json!({ "uri": "page:///a/b" })).await.body,
        "Old.",
    );
    fixture.agent.publish(&staged).await;
    let notification = stream.chunk().await.unwrap().unwrap();
    assert_text_contains(String::from_utf8_lossy(&notification), "notifications/resources/updated");
    assert_text_contains(
        fixture.agent.request("resources/read", json!({ "uri": "page:///a/b" })).await.body,
        "New.",
    );
}

#[tokio::test]
async fn the_total_of_a_list_follows_what_is_staged_published_and_reverted() {
    let fixture = ReviewFixture::with_pages(&[("/a", ""), ("/b", ""), ("/c", "")]).await;
    let totals = async |agent: &TestAgent| {
        let total = async |tool| agent.call(tool, json!({ "limit": 1 })).await["total"].as_u64().unwrap();
        (total("find_pages").await, total("find_files").await)
    };
    fixture.agent.call("delete_page", fixture.agent.add_path_and_revision("/a", json!({})).await).await;
    fixture.agent.call("move_page", json!({ "path": "/b", "to": "/moved" })).await;
    fixture.agent.create("/d", "").await;
    fixture.agent.create("/e", "").await;
    files::upload_png(&fixture.agent, "/d/one.png").await;
    let staged = files::upload_png(&fixture.agent, "/d/two.png").await;
    assert_eq!([totals(&fixture.agent).await, totals(&fixture.reader).await], [(4, 2), (3, 0)]);
    let published = fixture.open_review(&staged).await.press("Publish").await;
    assert_eq!(totals(&fixture.reader).await, (4, 2));
    published.press("Revert").await;
    assert_eq!(totals(&fixture.reader).await, (3, 0));
}

#[tokio::test]
async fn the_tree_paginates_pages_and_then_directories() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let pages = (0..60).map(|n| format!("page{n:02}/_index.md")).chain(["page00/child.md".to_owned()]);
    // `bare10-b` sorts between `bare10` and its descendants.
    let bare = (0..45)
        .map(|n| format!("bare{n:02}/deep/x.md"))
        .chain(["bare10/x.md", "bare10-b/x.md"].map(Into::into));
    for name in pages.chain(bare) {
        let file = fixture.site.db.dir().join("content").join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, "Text.").unwrap();
    }
    fixture.site.run_ok(&["import", "content"], "").await;
    let first = fixture.editor.get("/panel/pages").await;
    let second = first.follow("Next").await;
    let third = second.follow("Next").await;
    let result_pages = [&first, &second, third.assert_not_contains("Next")]
        .map(|result_page| result_page.texts("tbody td.muted"));
    assert_eq!(result_pages.each_ref().map(Vec::len), [50, 50, 6]);
    assert_eq!(result_pages.concat().iter().collect::<std::collections::HashSet<_>>().len(), 106);
    assert_eq!(first.texts("tbody td.number a").len(), 1);

    let read: Value = serde_json::from_str(&fixture.editor.get("/api/pages/?offset=50").await.body).unwrap();
    let lengths = ["children", "folders"].map(|list| read[list].as_array().unwrap().len());
    assert_eq!((lengths, &read["next_offset"]), ([10, 40], &json!(100)));
}

#[tokio::test]
async fn a_deletion_in_a_language_takes_only_that_translation() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Hello.")]).await;
    let agent = &fixture.agent;
    let german = json!({ "language": "de" });
    agent.publish(&agent.edit("/a", json!({ "language": "de", "set": { "body": "Hallo." } })).await).await;
    assert_eq!(agent.call("get_site", german.clone()).await["default_language"], "en");
    let moving = json!({ "path": "/a", "to": "/b", "language": "de" });
    assert_text_contains(
        agent.call_expecting_error("move_page", moving).await,
        "one path in all its languages",
    );

    let staged = agent.call("delete_page", agent.add_path_and_revision("/a", german.clone()).await).await;
    assert_eq!((&staged["deleted"], &staged["translation"]), (&json!(0), &json!("de")));
    for (language, diff) in [("de", "body: [-Hallo.-]{+Hello.+}"), ("en", "")] {
        let changes = json!({ "change_set": staged["change_set"], "language": language });
        assert_eq!(agent.call("get_changes", changes).await["changes"][0]["diff"], diff);
    }
    agent.publish(&staged).await;
    assert_eq!(
        (
            fixture.get_published_body("/a").await.as_str(),
            fixture.reader.get_page("/a").await.get("translations")
        ),
        ("Hello.", None)
    );
    assert_text_contains(
        agent.call_expecting_error("delete_page", agent.add_path_and_revision("/a", german).await).await,
        "has no translation into de",
    );
    assert_eq!(
        agent.call("delete_page", agent.add_path_and_revision("/a", json!({ "language": "en" })).await).await
            ["deleted"],
        1
    );
}
