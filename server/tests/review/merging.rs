//! Merging when a page is published while another change to it is pending.

use super::*;

#[tokio::test]
async fn edits_that_do_not_overlap_merge() {
    let fixture =
        ReviewFixture::with_pages(&[("/a", "The first part of it. The second part of it.\n")]).await;
    let block = |id, text| json!({ "id": id, "type": "text", "content": { "text": text } });
    fixture
        .agent
        .publish(
            &fixture
                .agent
                .edit("/a", json!({ "set": { "blocks": [block("x", "X"), block("y", "Y")] } }))
                .await,
        )
        .await;
    let other = fixture.connect_second_agent().await;
    fixture.agent.replace("/a", "first", "1st").await;
    other.replace("/a", "second", "2nd").await;
    let pending_change = fixture
        .agent
        .edit("/a", json!({ "blocks": [{ "field": "blocks", "action": "move", "id": "x" }] }))
        .await;
    let update =
        json!({ "field": "blocks", "action": "update", "id": "x", "value": { "content": { "text": "X2" } } });
    other.publish(&other.edit("/a", json!({ "set": { "title": "Theirs" }, "blocks": [update] })).await).await;

    fixture.agent.publish(&pending_change).await;
    let merged = json!({ "title": "Theirs", "body": "The 1st part of it. The 2nd part of it.\n", "blocks": [block("y", "Y"), block("x", "X2")] });
    assert_eq!(fixture.reader.get_page("/a").await["fields"], merged);
}

#[tokio::test]
async fn a_conflict_stops_the_whole_set_until_a_person_chooses() {
    let fixture = ReviewFixture::with_pages(&[
        ("/a", "Open at nine.\n\nDogs allowed.\n\nCash only.\n"),
        ("/b", "Old."),
    ])
    .await;
    let other = fixture.connect_second_agent().await;
    fixture.agent.replace("/b", "Old", "New").await;
    fixture.agent.replace("/a", "Dogs", "Cats").await;
    let pending_change = fixture.agent.replace("/a", "nine", "eight").await;
    other.replace("/a", "Cash", "Cards").await;
    other.publish(&other.replace("/a", "nine", "ten").await).await;

    assert_text_contains(
        fixture.agent.call_expecting_error("publish_changes", build_version_arguments(&pending_change)).await,
        "conflict",
    );
    assert_eq!(fixture.get_published_body("/b").await, "Old.");
    fixture.editor.get("/panel/changes").await.assert_contains("Conflict");
    let conflict = fixture.open_review(&pending_change).await.press("Settle the conflict").await;
    assert_eq!(conflict.texts(".sides ins"), ["eight.", "ten."]);
    conflict.press("Settle").await.assert_contains("Choose a side");
    conflict
        .form("Settle")
        .set("keep::body", "theirs")
        .submit()
        .await
        .press("Publish")
        .await
        .assert_contains("Published 2 changes");
    assert_eq!(fixture.get_published_body("/a").await, "Open at ten.\n\nCats allowed.\n\nCards only.\n");
}

#[tokio::test]
async fn a_deletion_never_discards_a_later_edit_or_child() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Old."), ("/b", "Old.")]).await;
    let other = fixture.connect_second_agent().await;
    let edited =
        fixture.agent.call("delete_page", fixture.agent.add_path_and_revision("/a", json!({})).await).await;
    let second = fixture.agent.call("start_changes", json!({ "title": "Second" })).await;
    let parent = fixture
        .agent
        .call("delete_page", fixture.agent.add_path_and_revision("/b", build_set_arguments(&second)).await)
        .await;
    other.create("/b/child", "New.").await;
    other.publish(&other.replace("/a", "Old", "New").await).await;

    assert_text_contains(
        fixture.agent.call_expecting_error("publish_changes", build_version_arguments(&edited)).await,
        "conflict",
    );
    assert_text_contains(
        fixture.agent.call_expecting_error("publish_changes", build_version_arguments(&parent)).await,
        "/b/child",
    );
    let conflict = fixture.open_review(&edited).await.follow("Settle the conflict").await;
    conflict.form("Settle").set("keep:deletion", "ours").submit().await.press("Publish").await;
    assert_eq!(fixture.reader.find(json!({})).await, ["/b", "/b/child"]);
}

#[tokio::test]
async fn two_sets_cannot_take_one_path() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let other = fixture.connect_second_agent().await;
    let pending_change = fixture.agent.create("/news", "Mine.").await;
    other.publish(&other.create("/news", "Theirs.").await).await;
    assert_text_contains(
        fixture.agent.call_expecting_error("publish_changes", build_version_arguments(&pending_change)).await,
        "already published at /news",
    );
    fixture.open_review(&pending_change).await.assert_contains("Another page was published at this path");
    fixture
        .agent
        .publish(&fixture.agent.call("move_page", json!({ "path": "/news", "to": "/news-2" })).await)
        .await;
    assert_eq!(
        (fixture.get_published_body("/news").await, fixture.get_published_body("/news-2").await),
        ("Theirs.".into(), "Mine.".into())
    );
}

#[tokio::test]
async fn racing_publishes_on_two_nodes_take_effect_once() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Old.")]).await;
    let node = fixture.site.start_node(|_| ()).await;
    let second_node_agent = TestAgent { base: node.url.clone(), ..fixture.agent.clone() };
    let staged = build_version_arguments(&fixture.agent.replace("/a", "Old", "New").await);
    let (one, two) = tokio::join!(
        fixture.agent.try_call("publish_changes", staged.clone()),
        second_node_agent.try_call("publish_changes", staged)
    );
    assert_eq!([one, two].iter().filter(|reply| reply.body["result"]["isError"] == true).count(), 1);
    assert_eq!(
        fixture.reader.call("get_history", json!({ "path": "/a" })).await["revisions"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn a_revert_restores_deletions_and_keeps_later_edits() {
    let fixture = ReviewFixture::with_pages(&[
        ("/a", "One.\n\nTwo.\n"),
        ("/gone", "Kept for good."),
        ("/here", "Moves."),
    ])
    .await;
    fixture.agent.replace("/a", "One", "1").await;
    fixture.agent.create("/new", "New.").await;
    fixture.agent.call("move_page", json!({ "path": "/here", "to": "/there" })).await;
    let job = fixture
        .agent
        .call("delete_page", fixture.agent.add_path_and_revision("/gone", json!({})).await)
        .await;
    fixture.agent.publish(&job).await;
    fixture.agent.publish(&fixture.agent.replace("/a", "Two", "2").await).await;

    let published = fixture.open_review(&job).await;
    published.press("Revert").await.assert_contains("Reverted.");
    assert_eq!(fixture.reader.find(json!({})).await, ["/a", "/gone", "/here"]);
    assert_eq!(
        (fixture.get_published_body("/a").await, fixture.get_published_body("/gone").await),
        ("One.\n\n2.\n".into(), "Kept for good.".into())
    );
    published.press("Revert").await.assert_status(409).assert_contains("already reverted");
}

#[tokio::test]
async fn a_revert_that_overlaps_a_later_edit_waits_for_a_choice() {
    let fixture = ReviewFixture::with_pages(&[("/a", "One.")]).await;
    let job = fixture.agent.replace("/a", "One", "Two").await;
    fixture.agent.publish(&job).await;
    fixture.agent.publish(&fixture.agent.replace("/a", "Two", "Three").await).await;
    let waiting = fixture.open_review(&job).await.press("Revert").await;
    waiting.assert_contains("Not reverted yet");
    assert_eq!(fixture.get_published_body("/a").await, "Three.");
    let conflict = waiting.follow("Settle the conflict").await;
    conflict.form("Settle").set("keep::body", "ours").submit().await.press("Publish").await;
    assert_eq!(fixture.get_published_body("/a").await, "One.");
}
