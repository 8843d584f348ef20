//! Publishing at a set time.

use std::time::Duration;

use super::*;

/// Schedules the set for 12:00 Asia/Tokyo, two days from now.
async fn schedule_publish(fixture: &ReviewFixture, reviewer: &Browser, staged: &Value) -> BrowserPage {
    let day = jiff::Timestamp::from(fixture.site.site.now() + Duration::from_hours(48)).strftime("%F");
    let form = reviewer.get(staged["review_url"].as_str().unwrap()).await.form("Schedule");
    form.set("at", &format!("{day}T12:00")).set("time_zone", "Asia/Tokyo").submit().await
}

/// Advances the clock past every schedule, and waits until the schedule of `staged` has been processed.
async fn wait_for_scheduled_publish(fixture: &ReviewFixture, staged: &Value) -> BrowserPage {
    fixture.site.advance_clock(Duration::from_hours(72));
    for _ in 0..200 {
        let page = fixture.open_review(staged).await;
        if !page.text().contains("approved this for") {
            return page;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("the schedule never ran");
}

#[tokio::test]
async fn a_set_is_published_at_its_time_unless_it_was_edited() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Old."), ("/b", "Old.")]).await;
    let edited = fixture.agent.replace("/a", "Old", "New").await;
    schedule_publish(&fixture, &fixture.editor, &edited).await.assert_contains("12:00 JST (Asia/Tokyo)");
    let kept = fixture.agent.replace("/b", "Old", "New").await;
    assert_ne!(kept["change_set"], edited["change_set"]);
    schedule_publish(&fixture, &fixture.editor, &kept).await;
    assert_text_contains(
        &fixture.agent.call("get_changes", build_set_arguments(&kept)).await["scheduled_for"],
        "T03:00:00Z",
    );
    let late_edit = json!({ "find": "New", "replace": "Sneaky", "change_set": edited["change_set"] });
    fixture.agent.call("replace_text", late_edit).await;
    assert_eq!(fixture.get_published_body("/b").await, "Old.");

    wait_for_scheduled_publish(&fixture, &kept).await.assert_contains("Published by editor@example.com");
    fixture.open_review(&edited).await.assert_contains("was cancelled").assert_not_contains("Published by");
}

#[tokio::test]
async fn the_approvers_permissions_are_rechecked_at_the_scheduled_time() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Old.")]).await;
    let staged = fixture.agent.replace("/a", "Old", "New").await;
    schedule_publish(&fixture, &fixture.site.create_named_user("approver", "editor").await, &staged)
        .await
        .assert_contains("Scheduled");
    fixture.site.run_ok(&["user", "role", "approver@example.com", "author"], "").await;
    wait_for_scheduled_publish(&fixture, &staged)
        .await
        .assert_contains("The scheduled publish did not happen")
        .assert_not_contains("Published by");
}

#[tokio::test]
async fn a_time_that_is_past_or_ambiguous_is_refused() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Old.")]).await;
    let form = fixture.open_review(&fixture.agent.replace("/a", "Old", "New").await).await.form("Schedule");
    let times = [
        ("2001-01-01T09:00", "UTC", "has passed"),
        ("2090-10-29T02:30", "Europe/Berlin", "clocks change"),
        ("2090-01-01T09:00", "Mars", "time zone"),
    ];
    for (at, zone, expected_message) in times {
        form.clone()
            .set("at", at)
            .set("time_zone", zone)
            .submit()
            .await
            .assert_status(400)
            .assert_contains(expected_message);
    }
    form.set("at", "2090-01-01 09:00")
        .submit()
        .await
        .press("Cancel the schedule")
        .await
        .assert_not_contains("approved this for");
}
