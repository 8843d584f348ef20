//! The published content matches the review, for every publishing method.

use std::time::Duration;

use super::*;
use crate::tests::support::host::wait_until_some;

const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Three published pages, and a set that edits each.
async fn stage_three_edits() -> (ReviewFixture, Value) {
    let fixture = ReviewFixture::with_pages(&[("/a", "Old."), ("/b", "Old."), ("/c", "Old.")]).await;
    let staged = fixture.agent.call("replace_text", json!({ "find": "Old", "replace": "New" })).await;
    (fixture, staged)
}

async fn list_live_bodies(fixture: &ReviewFixture) -> [String; 3] {
    [
        fixture.get_published_body("/a").await,
        fixture.get_published_body("/b").await,
        fixture.get_published_body("/c").await,
    ]
}

async fn create_draft(agent: &TestAgent, path: &str) -> Value {
    agent
        .call("create_page", json!({ "path": path, "status": "draft", "fields": { "title": "Draft" } }))
        .await
}

async fn upload_picture(agent: &TestAgent, path: &str) -> Value {
    agent.call("upload_file", json!({ "path": path, "base64": PIXEL })).await
}

async fn move_page(agent: &TestAgent, from: &str, to: &str) -> Value {
    agent.call("move_page", json!({ "path": from, "to": to })).await
}

async fn publish_current_version(agent: &TestAgent, staged: &Value) {
    agent.publish(&agent.call("get_changes", build_set_arguments(staged)).await).await;
}

#[tokio::test]
async fn a_value_that_only_looks_like_a_path_is_not_rewritten() {
    let fixture = ReviewFixture::with_pages(&[("/old", ""), ("/other", "")]).await;
    let lookalikes = json!({ "url": "/old/", "permalink": "/old/", "title": "/old", "keywords": ["/old"] });
    fixture.agent.edit("/other", json!({ "set": lookalikes })).await;
    fixture
        .agent
        .publish(&fixture.agent.edit("/other", json!({ "set": { "related": ["/old"] } })).await)
        .await;

    move_page(&fixture.agent, "/old", "/new").await;
    fixture
        .agent
        .publish(&fixture.agent.edit("/new", json!({ "set": { "aliases": ["/old/"] } })).await)
        .await;
    assert_eq!(fixture.reader.get_page("/new").await["fields"]["aliases"], json!(["/old/"]));
    let fields = fixture.reader.get_page("/other").await["fields"].take();
    lookalikes.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&fields[name], value));
    assert_eq!(fields["related"], json!(["/new"]));
}

#[tokio::test]
async fn a_link_published_while_a_move_waits_makes_a_new_version() {
    let fixture = ReviewFixture::with_pages(&[("/old", "")]).await;
    let moved = move_page(&fixture.agent, "/old", "/new").await;
    let stale_review = fixture.open_review(&moved).await;
    let other = fixture.connect_second_agent().await;
    other.publish(&other.create("/late", "[link](/old)").await).await;

    stale_review
        .press("Publish")
        .await
        .assert_status(409)
        .assert_contains("Review it again")
        .assert_contains("/late");
    fixture.open_review(&moved).await.press("Publish").await.assert_contains("Published 2 changes");
    assert_eq!(fixture.get_published_body("/late").await, "[link](/new)");
}

#[tokio::test]
async fn a_new_link_to_a_moved_page_is_rewritten_when_it_is_staged() {
    let fixture = ReviewFixture::with_pages(&[("/old", "")]).await;
    move_page(&fixture.agent, "/old", "/new").await;
    fixture.agent.create("/late", "[link](/old)").await;
    assert_eq!(fixture.agent.body("/late").await, "[link](/new)");
}

#[tokio::test]
async fn a_link_rewrite_that_is_left_out_stays_out() {
    let fixture = ReviewFixture::with_pages(&[("/a", "[link](/old)"), ("/old", "")]).await;
    let review = fixture.open_review(&move_page(&fixture.agent, "/old", "/new").await).await;
    let rest = open_change(&review, 0).await.press("Leave out").await;
    let other = fixture.connect_second_agent().await;
    other.publish(&other.create("/unrelated", "").await).await;
    rest.assert_contains("/a would still link to /old")
        .press("Publish")
        .await
        .assert_contains("Published 1 change");
    assert_eq!(fixture.get_published_body("/a").await, "[link](/old)");
}

#[tokio::test]
async fn unticked_changes_stay_unticked_through_other_buttons() {
    for button in ["Comment", "Preview", "Save selection"] {
        let (fixture, staged) = stage_three_edits().await;
        let review = fixture.open_review(&staged).await;
        select_only_changes(&review, button, &[0]).set("text", "Only the first.").submit().await;
        fixture.open_review(&staged).await.press("Publish").await.assert_contains("Published 1 change");
        assert_eq!(list_live_bodies(&fixture).await, ["New.", "Old.", "Old."], "{button}");
    }
}

#[tokio::test]
async fn unticked_changes_stay_unticked_when_another_is_left_out() {
    let (fixture, staged) = stage_three_edits().await;
    let preview = select_only_changes(&fixture.open_review(&staged).await, "Preview", &[0, 1]).submit().await;
    preview.press("Leave out").await.press("Publish").await.assert_contains("Published 1 change");
    assert_eq!(list_live_bodies(&fixture).await, ["Old.", "New.", "Old."]);
}

#[tokio::test]
async fn a_rejected_action_preserves_the_selection_and_the_comment() {
    let (fixture, staged) = stage_three_edits().await;
    let form =
        select_only_changes(&fixture.open_review(&staged).await, "Schedule", &[1]).set("text", "Half typed");
    let refused = form.submit().await;
    assert_eq!(refused.assert_contains("Give a date").texts("textarea"), ["Half typed"]);
    refused.press("Publish").await;
    assert_eq!(list_live_bodies(&fixture).await, ["Old.", "New.", "Old."]);
}

#[tokio::test]
async fn a_stale_page_does_not_tick_what_another_reviewer_unticked() {
    let (fixture, staged) = stage_three_edits().await;
    let stale = fixture.site.create_user("admin").await.get(staged["review_url"].as_str().unwrap()).await;
    select_only_changes(&fixture.open_review(&staged).await, "Save selection", &[0]).submit().await;
    stale.form("Comment").set("text", "Fine.").submit().await;
    stale.press("Publish").await.assert_status(409).press("Publish").await;
    assert_eq!(list_live_bodies(&fixture).await, ["New.", "Old.", "Old."]);
}

#[tokio::test]
async fn an_agent_publishes_only_the_ticked_changes() {
    let (fixture, staged) = stage_three_edits().await;
    select_only_changes(&fixture.open_review(&staged).await, "Save selection", &[0]).submit().await;
    assert_eq!(
        fixture.agent.call("get_changes", build_set_arguments(&staged)).await["changes"][1]["unticked"],
        true
    );
    assert_eq!(fixture.agent.publish(&staged).await["split_from"], staged["change_set"]);
    assert_eq!(list_live_bodies(&fixture).await, ["New.", "Old.", "Old."]);
}

#[tokio::test]
async fn a_schedule_publishes_only_the_ticked_changes() {
    let (fixture, staged) = stage_three_edits().await;
    let form = select_only_changes(&fixture.open_review(&staged).await, "Schedule", &[2]);
    let time = jiff::Timestamp::now() + Duration::from_mins(10);
    form.set("at", &time.strftime("%Y-%m-%dT%H:%M").to_string()).submit().await.assert_contains("Scheduled.");
    fixture.site.advance_clock(Duration::from_mins(11));
    wait_until_some(async || (fixture.get_published_body("/c").await == "New.").then_some(())).await;
    assert_eq!(list_live_bodies(&fixture).await, ["Old.", "Old.", "New."]);
}

#[tokio::test]
async fn a_draft_parent_cannot_be_left_out_from_above_its_children() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    create_draft(&fixture.agent, "/merger").await;
    fixture.agent.create("/merger/terms", "Secret.").await;
    let review = fixture.open_review(&upload_picture(&fixture.agent, "/merger/logo.png").await).await;
    open_change(&review, 0)
        .await
        .press("Leave out")
        .await
        .assert_status(400)
        .assert_contains("belong together");
    select_only_changes(&review, "Publish", &[1, 2]).submit().await.assert_contains("Tick both or neither");
    review.press("Publish").await.assert_contains("Published 3 changes");
    assert!(!fixture.is_public("/merger/terms").await && !fixture.is_public("/merger/logo.png").await);
}

#[tokio::test]
async fn a_change_that_hides_a_new_child_cannot_be_unticked_alone() {
    let fixture = ReviewFixture::with_pages(&[("/plans", "")]).await;
    fixture.agent.edit("/plans", json!({ "status": "draft" })).await;
    let review = fixture.open_review(&fixture.agent.create("/plans/next", "Secret.").await).await;
    review.assert_contains("Becomes hidden from visitors: /plans");
    select_only_changes(&review, "Publish", &[1])
        .submit()
        .await
        .assert_contains("/plans/next would be public");
}

#[tokio::test]
async fn a_moved_child_cannot_be_left_out() {
    let fixture = ReviewFixture::with_pages(&[("/docs", ""), ("/docs/a", "")]).await;
    let review = fixture.open_review(&move_page(&fixture.agent, "/docs", "/manual").await).await;
    open_change(&review, 1)
        .await
        .press("Leave out")
        .await
        .assert_status(400)
        .assert_contains("belong together");
}

#[tokio::test]
async fn reverting_a_draft_parent_does_not_uncover_later_children() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let parent = create_draft(&fixture.agent, "/merger").await;
    fixture.agent.publish(&parent).await;
    fixture.agent.publish(&fixture.agent.create("/merger/terms", "Secret.").await).await;
    let revert = fixture.open_review(&parent).await.press("Revert").await;
    revert.assert_contains("Not reverted yet").assert_contains("Becomes visible to visitors: /merger/terms");
    revert.press("Publish").await.assert_status(409);
    assert!(!fixture.is_public("/merger/terms").await);
}

#[tokio::test]
async fn a_revert_that_would_uncover_later_children_waits_for_review() {
    let fixture = ReviewFixture::with_pages(&[("/plans", "")]).await;
    let drafted = fixture.agent.edit("/plans", json!({ "status": "draft" })).await;
    fixture.agent.publish(&drafted).await;
    fixture.agent.publish(&fixture.agent.create("/plans/next", "Secret.").await).await;
    let revert = fixture.open_review(&drafted).await.press("Revert").await;
    revert.assert_contains("Becomes visible to visitors: /plans, /plans/next");
    assert!(!fixture.is_public("/plans/next").await);
}

#[tokio::test]
async fn a_child_published_below_a_page_that_is_being_listed_makes_a_new_version() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    fixture.agent.publish(&create_draft(&fixture.agent, "/plans").await).await;
    let stale_review =
        fixture.open_review(&fixture.agent.edit("/plans", json!({ "status": "listed" })).await).await;
    let other = fixture.connect_second_agent().await;
    other.publish(&other.create("/plans/next", "Secret.").await).await;
    stale_review
        .press("Publish")
        .await
        .assert_status(409)
        .assert_contains("Becomes visible to visitors: /plans, /plans/next");
}

#[tokio::test]
async fn an_upload_to_a_page_that_was_deleted_meanwhile_conflicts() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    fixture.agent.publish(&create_draft(&fixture.agent, "/merger").await).await;
    let upload = upload_picture(&fixture.agent, "/merger/logo.png").await;
    let other = fixture.connect_second_agent().await;
    other
        .publish(&other.call("delete_page", other.add_path_and_revision("/merger", json!({})).await).await)
        .await;
    let upload = fixture.agent.call("get_changes", build_set_arguments(&upload)).await;
    assert_text_contains(
        fixture.agent.call_expecting_error("publish_changes", build_version_arguments(&upload)).await,
        "/merger, which was deleted",
    );
    fixture.editor.get("/panel/changes").await.assert_contains("Conflict");
}

#[tokio::test]
async fn a_taken_path_is_a_conflict_that_cannot_be_scheduled() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let mine = fixture.agent.create("/offers", "Mine.").await;
    let other = fixture.connect_second_agent().await;
    other.publish(&other.create("/Offers", "Theirs.").await).await;
    fixture.editor.get("/panel/changes").await.assert_contains("Conflict");
    fixture
        .open_review(&mine)
        .await
        .form("Schedule")
        .set("at", "2099-01-01T00:00")
        .submit()
        .await
        .assert_status(409);
}

#[tokio::test]
async fn moving_a_page_off_a_taken_path_moves_only_its_own_children_and_links() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    fixture.agent.create("/offers", "Mine.").await;
    fixture.agent.create("/offers/mine", "[up](/offers)").await;
    let other = fixture.connect_second_agent().await;
    other.create("/offers", "Theirs.").await;
    other.publish(&other.create("/offers/theirs", "[up](/offers)").await).await;

    fixture.agent.publish(&move_page(&fixture.agent, "/offers", "/deals").await).await;
    assert_eq!(fixture.reader.find(json!({})).await, ["/deals", "/deals/mine", "/offers", "/offers/theirs"]);
    assert_eq!(
        [fixture.get_published_body("/deals/mine").await, fixture.get_published_body("/offers/theirs").await],
        ["[up](/deals)", "[up](/offers)"]
    );
}

#[tokio::test]
async fn a_page_follows_a_moved_directory_in_either_order() {
    for move_first in [true, false] {
        let fixture = ReviewFixture::with_pages(&[("/notes/a", ""), ("/notes/b", "")]).await;
        let other = fixture.connect_second_agent().await;
        let moved = move_page(&fixture.agent, "/notes", "/archive").await;
        let added = other.create("/notes/c", "").await;
        for staged in if move_first { [&moved, &added] } else { [&added, &moved] } {
            publish_current_version(&fixture.agent, staged).await;
        }
        assert_eq!(fixture.reader.find(json!({})).await, ["/archive/a", "/archive/b", "/archive/c"]);
    }
}

#[tokio::test]
async fn a_partial_publish_says_that_it_cancelled_the_schedule() {
    let (fixture, staged) = stage_three_edits().await;
    let scheduled =
        fixture.open_review(&staged).await.form("Schedule").set("at", "2099-01-01T00:00").submit().await;
    select_only_changes(&scheduled, "Publish", &[0])
        .submit()
        .await
        .assert_contains("The schedule was cancelled");
    let comments = fixture.agent.call("get_changes", build_set_arguments(&staged)).await["comments"].take();
    assert_text_contains(comments, "The scheduled publish was cancelled");
}

#[tokio::test]
async fn both_halves_of_a_partial_publish_link_to_each_other() {
    let (fixture, staged) = stage_three_edits().await;
    let rest = select_only_changes(&fixture.open_review(&staged).await, "Publish", &[0]).submit().await;
    let discarded = rest.press("Discard").await;
    discarded.assert_contains("published earlier stay on the site").assert_not_contains("as it was");
    let part = discarded.follow("Changes to /a").await;
    assert_eq!(
        part.assert_contains("were discarded").follow("Changes to /b and more").await.url,
        discarded.url
    );
    let parts =
        fixture.agent.call("get_changes", build_set_arguments(&staged)).await["published_parts"].take();
    assert_text_contains(part.url, parts[0].as_str().unwrap());
}

#[tokio::test]
async fn a_published_set_names_nothing_that_was_not_published() {
    for leaves_out in [true, false] {
        let fixture = ReviewFixture::with_pages(&[]).await;
        fixture.agent.create("/layoffs", "Secret.").await;
        let review = fixture.open_review(&fixture.agent.create("/menu", "Soup.").await).await;
        review.form("Comment").set("text", "Not the layoffs yet.").submit().await;
        let form = match leaves_out {
            true => open_change(&review, 0).await.press("Leave out").await.form("Publish"),
            false => select_only_changes(&review, "Publish", &[1]),
        };
        form.submit().await;
        let history = fixture.site.create_user("viewer").await.get("/panel/pages/history?path=/menu").await;
        history
            .assert_not_contains("layoffs")
            .follow("Changes to /menu")
            .await
            .assert_not_contains("layoffs");
    }
}

#[tokio::test]
async fn a_set_needs_another_review_once_it_would_expose_a_page_that_was_listed_meanwhile() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    create_draft(&fixture.agent, "/a").await;
    fixture.agent.publish(&create_draft(&fixture.agent, "/a/x").await).await;
    let listing_parent = fixture.agent.edit("/a", json!({ "status": "listed" })).await;
    let other = fixture.connect_second_agent().await;
    other.publish(&other.edit("/a/x", json!({ "status": "listed" })).await).await;

    assert_text_contains(
        fixture.agent.call_expecting_error("publish_changes", build_version_arguments(&listing_parent)).await,
        "Review it again",
    );
    fixture.open_review(&listing_parent).await.assert_contains("Becomes visible").assert_contains("/a/x");
}

#[tokio::test]
async fn a_set_needs_another_review_once_it_would_expose_a_page_below_a_replaced_draft() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    fixture.agent.publish(&create_draft(&fixture.agent, "/b").await).await;
    move_page(&fixture.agent, "/b", "/old").await;
    let replacing = fixture.agent.create("/b", "New.").await;
    let other = fixture.connect_second_agent().await;
    other.publish(&other.create("/b/y", "Hidden.").await).await;

    assert_text_contains(
        fixture.agent.call_expecting_error("publish_changes", build_version_arguments(&replacing)).await,
        "Review it again",
    );
}

#[tokio::test]
async fn listing_a_draft_and_editing_it_need_another_review_in_either_order() {
    let edits = [json!({ "status": "listed" }), json!({ "set": { "body": "Embargoed." } })];
    for [pending, published] in [[&edits[0], &edits[1]], [&edits[1], &edits[0]]] {
        let fixture = ReviewFixture::with_pages(&[]).await;
        fixture.agent.publish(&create_draft(&fixture.agent, "/a").await).await;
        let reviewed = fixture.agent.edit("/a", pending.clone()).await;
        let other = fixture.connect_second_agent().await;
        other.publish(&other.edit("/a", published.clone()).await).await;
        assert_text_contains(
            fixture.agent.call_expecting_error("publish_changes", build_version_arguments(&reviewed)).await,
            "Review it again",
        );
    }
}
