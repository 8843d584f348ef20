//! An operation targets the change set that its caller intended, also when it is retried.

use super::*;

async fn start_set_with_page(agent: &TestAgent, path: &str) -> Value {
    let started = agent.call("start_changes", json!({ "title": path })).await;
    let arguments =
        json!({ "path": path, "fields": { "title": "New" }, "change_set": started["change_set"] });
    agent.call("create_page", arguments).await
}

#[tokio::test]
async fn with_several_open_sets_a_call_must_name_one() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let sets =
        [start_set_with_page(&fixture.agent, "/a").await, start_set_with_page(&fixture.agent, "/b").await];
    for (tool, arguments) in [
        ("publish_changes", json!({ "version": sets[0]["version"] })),
        ("discard_changes", json!({})),
        ("add_comment", json!({ "text": "Done." })),
        ("create_page", json!({ "path": "/c", "fields": {} })),
    ] {
        let error_message = fixture.agent.call_expecting_error(tool, arguments).await;
        sets.iter().for_each(|set| assert_text_contains(&error_message, set["change_set"].as_str().unwrap()));
    }
}

#[tokio::test]
async fn a_retried_publish_does_not_publish_the_next_set() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let arguments = json!({ "version": start_set_with_page(&fixture.agent, "/a").await["version"] });
    fixture.agent.call("publish_changes", arguments.clone()).await;
    start_set_with_page(&fixture.agent, "/b").await;
    fixture.agent.call_expecting_error("publish_changes", arguments).await;
    assert_eq!(fixture.reader.find(json!({})).await, ["/a"]);
}

#[tokio::test]
async fn a_repeated_replacement_runs_on_what_was_published_since() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Acme."), ("/b", "Acme.\n\nMore.\n")]).await;
    let arguments = json!({ "find": "Acme", "replace": "Acme Inc" });
    let first = fixture.agent.call("replace_text", arguments.clone()).await;
    assert_eq!(fixture.agent.call("replace_text", arguments.clone()).await, first);
    let other = fixture.connect_second_agent().await;
    other.replace("/b", "More", "More Acme").await;
    other.publish(&other.create("/c", "Acme.").await).await;

    fixture.agent.publish(&fixture.agent.call("replace_text", arguments).await).await;
    let bodies = [
        fixture.get_published_body("/a").await,
        fixture.get_published_body("/b").await,
        fixture.get_published_body("/c").await,
    ];
    assert_eq!(bodies, ["Acme Inc.", "Acme Inc.\n\nMore Acme Inc.\n", "Acme Inc."]);
}

#[tokio::test]
async fn without_publish_a_connection_discards_only_sets_that_it_opened() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Old.")]).await;
    let editor = fixture.editor.get("/panel/pages/edit?path=/a").await;
    let review = editor.form("Save").set("field:body", "Typed by hand.").submit().await;
    let by_hand = json!({ "change_set": review.url.path_segments().unwrap().next_back() });
    let preparer = fixture.agent.open_connection(&fixture.editor, &["content:prepare"]).await;
    assert_text_contains(
        preparer.call_expecting_error("discard_changes", by_hand.clone()).await,
        "did not open",
    );
    preparer.call("discard_changes", build_set_arguments(&preparer.create("/b", "").await)).await;
    fixture.agent.call("discard_changes", by_hand).await;
}

#[tokio::test]
async fn a_discarded_set_is_reopened_on_top_of_what_was_published_since() {
    let fixture = ReviewFixture::with_pages(&[("/docs", "One.\n\nTwo.\n")]).await;
    fixture.agent.replace("/docs", "One", "1").await;
    let staged =
        fixture.agent.call("upload_file", json!({ "path": "/docs/a.pdf", "base64": "JVBERi0=" })).await;
    fixture.agent.call("discard_changes", json!({})).await;
    fixture.agent.replace("/docs", "Two", "2").await;
    fixture
        .agent
        .publish(&fixture.agent.call("move_page", json!({ "path": "/docs", "to": "/manual" })).await)
        .await;

    let discarded = fixture.open_review(&staged).await;
    let reopened = discarded.assert_contains("/docs/a.pdf").press("Reopen").await;
    discarded.press("Reopen").await.assert_status(409);
    reopened.press("Publish").await.assert_contains("Published 2 changes");
    assert_eq!(fixture.get_published_body("/manual").await, "1.\n\n2.\n");
    assert_eq!(fixture.editor.get("/manual/a.pdf").await.body, "%PDF-");
}

#[tokio::test]
async fn emptying_a_translation_needs_the_permission_to_delete() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Text.")]).await;
    fixture
        .agent
        .publish(&fixture.agent.edit("/a", json!({ "language": "de", "set": { "title": "Titel" } })).await)
        .await;
    let emptying = json!({ "language": "de", "set": { "title": null } });
    let (_, author) = fixture.site.create_user_with_agent("author").await;
    assert_text_contains(
        author
            .call_expecting_error("edit_page", author.add_path_and_revision("/a", emptying.clone()).await)
            .await,
        "content:delete",
    );

    let staged = fixture.agent.edit("/a", emptying).await;
    fixture.open_review(&staged).await.assert_contains("Deletes the translation into de");
    let publisher = fixture.agent.open_connection(&fixture.editor, &["content:publish"]).await;
    assert_eq!(publisher.try_call("publish_changes", build_version_arguments(&staged)).await.status, 403);
}

#[tokio::test]
async fn an_agent_adds_no_style_frame_or_form() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    let existing =
        "<iframe src=\"https://video.example/1\"></iframe>\n\n<style>p { color: red }</style>\n\nText.";
    let editor = fixture.editor.get("/panel/pages/edit?path=/a").await;
    editor.form("Save").set("field:body", existing).submit().await.press("Publish").await;
    for (old, new) in [
        ("Text.", "<style>body { display: none }</style>"),
        ("Text.", "<iframe src=\"https://other.example\"></iframe>"),
        ("Text.", "<form action=\"https://other.example\"><input name=password></form>"),
        ("Text.", "<link rel=stylesheet href=\"https://other.example/a.css\">"),
        ("Text.", "<div style=\"position: fixed; inset: 0\">Sign in</div>"),
        ("video.example", "other.example"),
        ("color: red", "display: none"),
    ] {
        let error_message = fixture
            .agent
            .call_expecting_error(
                "edit_page",
                fixture.agent.add_path_and_revision("/a", build_replace_arguments(old, new)).await,
            )
            .await;
        assert_text_contains(error_message, "an agent cannot add or change");
    }
    fixture
        .agent
        .replace("/a", "Text.", "`<form>` <span style=\"color: red\">now</span>\n\n| a |\n|--:|\n| 1 |")
        .await;
}
