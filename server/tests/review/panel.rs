//! Reviewing, browsing and editing in the Panel.

use super::*;

#[tokio::test]
async fn an_editor_reviews_an_authors_work_and_publishes_it() {
    let fixture = ReviewFixture::with_pages(&[("/a", "We open at nine on weekdays.")]).await;
    let (author, agent) = fixture.site.create_user_with_agent("author").await;
    agent.call("start_changes", json!({ "title": "New <b>hours</b>", "note": "As agreed." })).await;
    let staged = agent.replace("/a", "nine", "**ten**").await;

    let inbox = fixture.editor.get("/panel/changes").await;
    assert_eq!(
        inbox.texts("tbody td"),
        ["New <b>hours</b>", "Test Agent (Unverified)", "author@example.com", "1 change", "just now"]
    );
    let review = inbox.follow("New <b>hours</b>").await;
    review
        .assert_contains("Test Agent (Unverified), working as author@example.com")
        .assert_contains("As agreed.");
    assert_eq!((review.texts("del"), review.texts("ins")), (vec!["nine".into()], vec!["**ten**".into()]));
    assert_eq!(review.follow("Preview").await.texts(".prose strong"), ["ten"]);

    author
        .post(&format!("{}/publish", staged["review_url"].as_str().unwrap()), &[("version", "1")])
        .await
        .assert_status(403);
    review.press("Publish").await.assert_contains("Published by editor@example.com");
    assert_eq!(fixture.get_published_body("/a").await, "We open at **ten** on weekdays.");

    let audit_log = fixture
        .editor
        .get("/panel/audit")
        .await
        .form("Filter")
        .set("action", "changes.publish")
        .set("text", "AUTHOR@")
        .submit()
        .await;
    assert_eq!(audit_log.texts("tbody td[data-label=Account]"), ["editor@example.com"]);
    let line: Value = serde_json::from_str(&audit_log.follow("Export as JSON Lines").await.body).unwrap();
    assert_eq!(
        [&line["detail"]["author"], &line["detail"]["agent"]],
        ["author@example.com", "Test Agent (Unverified)"]
    );
    author.get("/panel/audit").await.assert_status(403);
    author.get("/panel/audit/export").await.assert_status(403);
    let sign_ins = "/panel/audit?account=author@example.com&action=connection";
    fixture.editor.get(sign_ins).await.assert_contains("Nothing matches");
    fixture.site.create_user("admin").await.get(sign_ins).await.assert_not_contains("Nothing matches");
}

#[tokio::test]
async fn a_set_that_changed_after_it_was_loaded_is_neither_published_nor_discarded() {
    let fixture = ReviewFixture::with_pages(&[("/a", "One. Two.")]).await;
    let review = fixture.open_review(&fixture.agent.replace("/a", "One", "1").await).await;
    fixture.agent.replace("/a", "Two", "2").await;
    review.press("Discard").await.assert_status(409);
    let again = review.press("Publish").await;
    again.assert_status(409).assert_contains("Review it again");
    assert_eq!(fixture.get_published_body("/a").await, "One. Two.");
    again.press("Discard").await.assert_contains("Discarded");
    assert_eq!(fixture.agent.body("/a").await, "One. Two.");
}

#[tokio::test]
async fn only_the_ticked_pages_are_published() {
    let fixture =
        ReviewFixture::with_pages(&[("/a", "Old."), ("/b", "Old."), ("/c", ""), ("/c/d", "")]).await;
    fixture.agent.call("move_page", json!({ "path": "/c", "to": "/e" })).await;
    let staged = fixture.agent.call("replace_text", json!({ "find": "Old", "replace": "New" })).await;
    let review = fixture.open_review(&staged).await;
    let items = review.attributes("[name=item]", "value");
    review.form("Publish").set_all("item", &[]).submit().await.assert_contains("Tick at least one");
    for half_a_move in &items[2..] {
        review
            .form("Publish")
            .set("item", half_a_move)
            .submit()
            .await
            .assert_contains("Tick both or neither");
    }
    let rest = review.form("Publish").set("item", &items[1]).submit().await;
    rest.assert_contains("Published 1 change. The others are still waiting.");
    assert_eq!(
        (fixture.get_published_body("/a").await, fixture.get_published_body("/b").await),
        ("Old.".into(), "New.".into())
    );
    rest.press("Publish").await.assert_contains("Published 3 changes");
}

#[tokio::test]
async fn the_review_warns_of_large_deletions_and_broken_links() {
    let fixture = ReviewFixture::with_pages(&[(
        "/a",
        &format!("[old](/was-broken) {}", "A long article. ".repeat(50)),
    )])
    .await;
    let staged = fixture
        .agent
        .edit("/a", json!({ "set": { "body": "[old](/was-broken) [new](/nowhere) [self](/a)" } }))
        .await;
    let warnings = fixture.open_review(&staged).await.texts(".notice.warn");
    assert_eq!(warnings, ["Large deletion: removes 94% of body.", "Broken link: nothing is at /nowhere."]);
}

#[tokio::test]
async fn a_diff_of_two_long_unrelated_texts_is_shown_briefly() {
    let text = |step: u64| {
        (0..45_000)
            .map(|n| format!("w{}{}", n * step % 9973, if n % 12 == 0 { '\n' } else { ' ' }))
            .collect::<String>()
    };
    let fixture = ReviewFixture::with_pages(&[("/a", &text(7))]).await;
    let review =
        fixture.open_review(&fixture.agent.edit("/a", json!({ "set": { "body": text(4001) } })).await).await;
    review.assert_contains("See the whole change");
    assert!(review.body.len() < 60_000);
}

#[tokio::test]
async fn a_person_edits_by_hand_through_a_change_set() {
    let fixture = ReviewFixture::with_pages(&[("/blog/a", "\nFirst line.\r\n\r\nLast line.\r\n")]).await;
    fixture
        .agent
        .publish(
            &fixture.agent.edit("/blog/a", json!({ "set": { "tags": ["x"], "intro": "\nkept\n" } })).await,
        )
        .await;
    let editor = fixture.editor.get("/panel/pages").await.follow("Look inside").await.follow("a").await;
    editor.press("Save").await.assert_contains("Nothing was changed");
    let refused = editor.form("Save").set("field:tags", "[oops").set("field:title", "Typed").submit().await;
    assert_eq!(
        refused.assert_status(422).assert_contains("must be JSON").attribute("[name='field:title']", "value"),
        "Typed"
    );

    fixture.agent.publish(&fixture.agent.replace("/blog/a", "Last", "Final").await).await;
    editor
        .form("Save")
        .set("field:body", "Clash.")
        .submit()
        .await
        .assert_status(409)
        .assert_contains("Clash.");
    let review = refused.form("Save").set("field:tags", "[\"y\"]").submit().await;
    assert_eq!(fixture.reader.get_page("/blog/a").await["fields"]["title"], "a");
    review.press("Publish").await;
    let fields = json!({ "title": "Typed", "body": "\nFirst line.\r\n\r\nFinal line.\r\n", "tags": ["y"], "intro": "\nkept\n" });
    assert_eq!(fixture.reader.get_page("/blog/a").await["fields"], fields);

    let blank =
        fixture.editor.get("/panel/pages").await.form("Write it").set("path", "blog/b").submit().await;
    blank
        .form("Save")
        .set("field:title", "Fresh")
        .set("field:body", "Pumpernickel")
        .submit()
        .await
        .assert_contains("1 change");
    let found =
        fixture.editor.get("/panel/pages").await.form("Search").set("q", "pumpernickel").submit().await;
    found
        .assert_contains("Not yet published")
        .follow("Fresh")
        .await
        .form("Move")
        .set("to", "/b")
        .submit()
        .await;
    fixture.editor.get("/panel/pages/edit?path=/blog/a").await.press("Delete").await.press("Publish").await;
    assert_eq!(fixture.reader.find(json!({})).await, ["/b"]);
}

#[tokio::test]
async fn a_reviewer_comments_corrects_and_leaves_out() {
    let fixture = ReviewFixture::with_pages(&[("/a", "One."), ("/b", "One.")]).await;
    let (_, agent) = fixture.site.create_user_with_agent("author").await;
    let staged = agent.call("replace_text", json!({ "find": "One", "replace": "Tow" })).await;
    fixture.open_review(&staged).await.form("Comment").set("text", "Why?").submit().await;
    assert_eq!(agent.call("get_changes", build_set_arguments(&staged)).await["comments"][0]["text"], "Why?");
    agent.call("add_comment", json!({ "text": "You asked for it." })).await;

    let review = fixture.open_review(&staged).await;
    let rest = review.assert_contains("You asked for it.").press("Preview").await.press("Leave out").await;
    let editor = rest.follow("Preview").await.follow("Edit").await;
    editor.form("Save").set("field:body", "Two.").submit().await.press("Publish").await;
    assert_eq!(
        (fixture.get_published_body("/a").await, fixture.get_published_body("/b").await),
        ("One.".into(), "Two.".into())
    );
}
