//! Moves and deletions, with children, files and links.

use super::{files::upload_png, *};

#[tokio::test]
async fn a_move_takes_children_and_files_along_and_rewrites_links() {
    let links = |to: &str| {
        format!(
            "[a]({to}/setup/#top) ![b]({to}/setup/shot.png) <a href=\"{to}\">c</a> {{{{< ref \"{to}/setup.md\" >}}}} [z](@{to}/_index.md)\n\n\
             [d]: {to}/setup\n\n`[code](/docs)` [e](/docs-old) [f](https://example.com/docs)\n"
        )
    };
    let setup = "![shot](shot.png) [up](../) [out](../../home/)";
    let fixture = ReviewFixture::with_pages(&[
        ("/docs", ""),
        ("/docs/setup", setup),
        ("/docs-old", ""),
        ("/home", &links("/docs")),
    ])
    .await;
    fixture.agent.publish(&upload_png(&fixture.agent, "/docs/setup/shot.png").await).await;

    let moved = fixture.agent.call("move_page", json!({ "path": "/docs", "to": "/help/manual" })).await;
    assert_eq!([&moved["pages"], &moved["files"], &moved["links"]], [2, 1, 7]);
    assert_eq!(fixture.get_published_body("/docs/setup").await, setup);
    fixture
        .open_review(&moved)
        .await
        .assert_contains("/docs/setup → /help/manual/setup")
        .assert_not_contains("Broken link")
        .press("Publish")
        .await;
    assert_eq!(fixture.get_published_body("/home").await, links("/help/manual"));
    assert_eq!(
        fixture.get_published_body("/help/manual/setup").await,
        "![shot](shot.png) [up](../) [out](/home/)"
    );
    assert_eq!(
        fixture.reader.call("find_files", json!({})).await["files"][0]["path"],
        "/help/manual/setup/shot.png"
    );
    assert_text_contains(
        fixture.reader.call_expecting_error("get_page", json!({ "path": "/docs/setup" })).await,
        "It is at /help/manual/setup",
    );
    for to in ["/help/manual/inside", "/home", "/"] {
        fixture.agent.call_expecting_error("move_page", json!({ "path": "/help/manual", "to": to })).await;
    }
}

#[tokio::test]
async fn a_move_and_work_inside_it_both_survive_in_either_order() {
    for move_first in [true, false] {
        let fixture = ReviewFixture::with_pages(&[
            ("/docs", ""),
            ("/docs/a", "Read [this](/docs/b) first."),
            ("/docs/b", ""),
        ])
        .await;
        let other = fixture.connect_second_agent().await;
        let moved = fixture.agent.call("move_page", json!({ "path": "/docs", "to": "/manual" })).await;
        other.create("/docs/c", "New.").await;
        let edited = other.replace("/docs/a", "first", "now").await;
        for staged in if move_first { [&moved, &edited] } else { [&edited, &moved] } {
            fixture
                .agent
                .publish(&fixture.agent.call("get_changes", build_set_arguments(staged)).await)
                .await;
        }
        assert_eq!(fixture.reader.find(json!({})).await, ["/manual", "/manual/a", "/manual/b", "/manual/c"]);
        assert_eq!(fixture.get_published_body("/manual/a").await, "Read [this](/manual/b) now.");
    }
}

#[tokio::test]
async fn a_deletion_names_what_it_affects_and_needs_a_flag_for_children() {
    let fixture =
        ReviewFixture::with_pages(&[("/docs", ""), ("/docs/a", ""), ("/home", "[a](/docs/a)")]).await;
    assert_text_contains(
        fixture
            .agent
            .call_expecting_error(
                "delete_page",
                fixture.agent.add_path_and_revision("/docs", json!({})).await,
            )
            .await,
        "has children: /docs/a",
    );
    let staged = fixture
        .agent
        .call(
            "delete_page",
            fixture.agent.add_path_and_revision("/docs", json!({ "with_children": true })).await,
        )
        .await;
    assert_eq!((&staged["children"], &staged["linked_from"]), (&json!(["/docs/a"]), &json!(["/home"])));
    assert_eq!(fixture.reader.find(json!({})).await.len(), 3);
    fixture.open_review(&staged).await.assert_contains("/home would still link here");

    let without_delete =
        fixture.agent.open_connection(&fixture.editor, &["content:prepare", "content:publish"]).await;
    assert_eq!(
        without_delete.try_call("publish_changes", build_version_arguments(&staged)).await.status,
        403
    );
    fixture.agent.publish(&staged).await;
    assert_eq!(fixture.reader.find(json!({})).await, ["/home"]);
}

#[tokio::test]
async fn links_written_while_a_move_waits_follow_it_in_either_order() {
    for move_first in [true, false] {
        let fixture =
            ReviewFixture::with_pages(&[("/docs", ""), ("/docs/a", "A."), ("/home", "Home.")]).await;
        let other = fixture.connect_second_agent().await;
        let moved = fixture.agent.call("move_page", json!({ "path": "/docs", "to": "/help/manual" })).await;
        other.create("/docs/c", "[out](../../home/) [a](../a/)").await;
        other.replace("/docs/a", "A.", "[out](../../home/) [c](/docs/c)").await;
        let edited = other.replace("/home", "Home.", "[a](/docs/a/#top) [c](/docs/c) [x](/nowhere)").await;
        for staged in if move_first { [&moved, &edited] } else { [&edited, &moved] } {
            fixture
                .agent
                .publish(&fixture.agent.call("get_changes", build_set_arguments(staged)).await)
                .await;
        }
        let home = |to: &str| format!("[a]({to}/a/#top) [c]({to}/c) [x](/nowhere)");
        assert_eq!(fixture.get_published_body("/home").await, home("/help/manual"));
        assert_eq!(fixture.get_published_body("/help/manual/a").await, "[out](/home/) [c](/help/manual/c)");
        assert_eq!(fixture.get_published_body("/help/manual/c").await, "[out](/home/) [a](../a/)");

        let revert = fixture.open_review(&moved).await.press("Revert").await;
        if move_first {
            revert.assert_contains("Not reverted yet").press("Publish").await;
        }
        assert_eq!(fixture.get_published_body("/home").await, home("/docs"));
        assert_text_contains(fixture.get_published_body("/docs/a").await, "[c](/docs/c)");
    }
}

#[tokio::test]
async fn a_rewritten_link_is_not_published_without_its_move() {
    let fixture = ReviewFixture::with_pages(&[("/a", "[b](/b)"), ("/b", "")]).await;
    let moved = fixture.agent.call("move_page", json!({ "path": "/b", "to": "/c" })).await;
    let review = fixture.open_review(&moved).await;
    let first = review.attribute("[name=item]", "value");
    let version = moved["version"].to_string();
    let form = [("version", version.as_str()), ("ticks", "true"), ("item", first.as_str())];
    fixture
        .editor
        .post(&format!("{}/publish", review.url.path()), &form)
        .await
        .assert_contains("/a links to /c");
    assert_eq!(fixture.get_published_body("/a").await, "[b](/b)");
}

#[tokio::test]
async fn text_typed_into_a_page_that_moved_meanwhile_is_not_lost() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Old.")]).await;
    let editor = fixture.editor.get("/panel/pages/edit?path=/a").await;
    fixture.agent.publish(&fixture.agent.call("move_page", json!({ "path": "/a", "to": "/b" })).await).await;
    let refused = editor.form("Save").set("field:body", "An hour of work.").submit().await;
    refused.assert_contains("It is at /b").assert_contains("An hour of work.");
}
