//! An agent's edits are incremental, validated, and staged in a change set.

use super::*;

#[tokio::test]
async fn an_edit_is_seen_by_its_author_alone_until_it_is_published() {
    let fixture = ReviewFixture::with_pages(&[("/about", "We bake bread.")]).await;
    let staged = fixture.agent.replace("/about", "bread", "croissants").await;
    assert_eq!(fixture.agent.body("/about").await, "We bake croissants.");
    assert_eq!(fixture.agent.find(json!({ "query": "croissants" })).await, ["/about"]);
    assert!(fixture.agent.find(json!({ "query": "bread" })).await.is_empty());
    assert_eq!(fixture.get_published_body("/about").await, "We bake bread.");
    assert!(fixture.reader.find(json!({ "query": "croissants" })).await.is_empty());

    let changes = fixture.agent.call("get_changes", build_set_arguments(&staged)).await;
    assert_eq!(changes["changes"][0]["diff"], "body: We bake [-bread.-]{+croissants.+}");
    fixture.agent.publish(&staged).await;
    assert_eq!(
        fixture.reader.get_page("/about").await["fields"],
        json!({ "title": "about", "body": "We bake croissants." })
    );
    assert_eq!(fixture.reader.get_page("/about").await["revision"], staged["revision"]);
}

#[tokio::test]
async fn a_refused_edit_changes_nothing_and_says_how_to_fix_it() {
    let fixture = ReviewFixture::with_pages(&[("/a", "one two two ababa")]).await;
    let agent = &fixture.agent;
    for (old, why) in
        [("two", "more than once"), ("aba", "more than once"), ("three", "does not occur"), ("", "is empty")]
    {
        let mut edit = agent.add_path_and_revision("/a", build_replace_arguments(old, "x")).await;
        edit["set"] = json!({ "title": "Changed" });
        assert_text_contains(agent.call_expecting_error("edit_page", edit).await, why);
    }
    for path in ["a", "/a/../b", "/.git/config", "/_drafts/x", "/a/index", "/a b", "/A", "/A/child", "/3_x"] {
        agent.call_expecting_error("create_page", json!({ "path": path, "fields": { "title": "x" } })).await;
    }
    assert_text_contains(
        agent
            .call_expecting_error(
                "edit_page",
                agent.add_path_and_revision("/a", json!({ "set": { "body": "x".repeat(3 << 20) } })).await,
            )
            .await,
        "2 MiB",
    );
    let many: serde_json::Map<_, _> = (0..501).map(|n| (format!("f{n}"), n.into())).collect();
    assert_text_contains(
        agent
            .call_expecting_error(
                "edit_page",
                agent.add_path_and_revision("/a", json!({ "set": many })).await,
            )
            .await,
        "at most 500 fields",
    );
    assert_eq!(agent.call("get_changes", json!({})).await["change_sets"], json!([]));
}

#[tokio::test]
async fn a_stale_revision_is_refused_with_what_changed() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Open at nine.")]).await;
    let stale = fixture.agent.add_path_and_revision("/a", json!({ "set": { "body": "Closed." } })).await;
    let other = fixture.connect_second_agent().await;
    other.publish(&other.replace("/a", "nine", "ten").await).await;
    assert_text_contains(fixture.agent.call_expecting_error("edit_page", stale).await, "[-nine.-]{+ten.+}");
}

#[tokio::test]
async fn a_retried_call_makes_no_duplicate() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Hugo is fast.")]).await;
    let calls = [
        ("start_changes", json!({ "title": "Job", "note": "One\r\nTwo" })),
        (
            "edit_page",
            fixture
                .agent
                .add_path_and_revision("/a", build_replace_arguments("fast", "fast, very fast"))
                .await,
        ),
        ("replace_text", json!({ "find": "Hugo", "replace": "Hugo Pro" })),
        ("create_page", json!({ "path": "/b", "fields": { "title": "B" } })),
        ("move_page", json!({ "path": "/b", "to": "/c" })),
    ];
    for (tool, arguments) in calls {
        assert_eq!(
            fixture.agent.call(tool, arguments.clone()).await,
            fixture.agent.call(tool, arguments).await
        );
    }
    assert_eq!(fixture.agent.body("/a").await, "Hugo Pro is fast, very fast.");
    let open = fixture.agent.call("get_changes", json!({})).await;
    assert_eq!(
        (open["change_sets"].as_array().unwrap().len(), &open["change_sets"][0]["total"]),
        (1, &json!(2))
    );
}

#[tokio::test]
async fn blocks_and_rows_are_edited_by_id() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    let block = |id, text| json!({ "id": id, "type": "text", "content": { "text": text, "align": "left" } });
    let layout = json!([{ "id": "row", "columns": [{ "id": "left", "blocks": [block("a", "A"), block("b", "B")] }, { "id": "right", "blocks": [] }] }]);
    let rows = json!([{ "n": 0 }, { "n": 1 }, { "n": 2 }]);
    fixture
        .agent
        .publish(&fixture.agent.edit("/a", json!({ "set": { "layout": layout, "rows": rows } })).await)
        .await;

    let edits = json!([
        { "field": "layout", "action": "update", "id": "a", "value": { "content": { "text": "A2" } } },
        { "field": "layout", "action": "move", "id": "b", "into": "right" },
        { "field": "layout", "action": "insert", "before": "a", "value": block("c", "C") },
        { "field": "rows", "action": "move", "id": "0", "after": "2" },
        { "field": "rows", "action": "move", "id": "1", "before": "0" },
        { "field": "rows", "action": "remove", "id": "1" },
    ]);
    let staged = fixture.agent.edit("/a", json!({ "blocks": edits })).await;
    let fields = fixture.agent.get_page("/a").await["fields"].take();
    assert_eq!(fields["layout"][0]["columns"][0]["blocks"], json!([block("c", "C"), block("a", "A2")]));
    assert_eq!(fields["layout"][0]["columns"][1]["blocks"], json!([block("b", "B")]));
    assert_eq!(fields["rows"], json!([{ "n": 2 }, { "n": 0 }]));
    fixture.open_review(&staged).await.assert_contains("text block added").assert_contains("text block 4");

    let into_itself =
        json!({ "blocks": [{ "field": "layout", "action": "move", "id": "row", "into": "left" }] });
    assert_text_contains(
        fixture
            .agent
            .call_expecting_error("edit_page", fixture.agent.add_path_and_revision("/a", into_itself).await)
            .await,
        "no block or row",
    );
}

#[tokio::test]
async fn replace_text_does_a_site_wide_job_after_a_dry_run() {
    let fixture = ReviewFixture::with_pages(&[
        ("/a", "Hugo, Hugos and `Hugo`.\n\n```\nHugo\n```\n"),
        ("/a/b", "Say \"Hugo\"."),
        ("/a-z", "Hugo"),
    ])
    .await;
    let mut job = json!({ "find": "Hugo", "replace": "$1 Otto", "whole_word": true, "skip_code": true, "under": "/a", "dry_run": true });
    let counted = fixture.agent.call("replace_text", job.clone()).await;
    assert_eq!((&counted["pages"], &counted["matches"]), (&json!(2), &json!(2)));
    assert_eq!(counted["samples"][1]["after"], "Say \"$1 Otto\".");
    assert_eq!(fixture.agent.call("get_changes", json!({})).await["change_sets"], json!([]));

    job["dry_run"] = false.into();
    fixture.agent.publish(&fixture.agent.call("replace_text", job).await).await;
    assert_eq!(fixture.get_published_body("/a").await, "$1 Otto, Hugos and `Hugo`.\n\n```\nHugo\n```\n");
    assert_eq!(fixture.get_published_body("/a-z").await, "Hugo");
}

#[tokio::test]
async fn an_agent_cannot_add_script_and_what_is_there_survives() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Text.")]).await;
    let by_hand = "Text.\n\n<script>count(1)</script>\n\n<scrXpt>x()</scrXpt>";
    let editor = fixture.editor.get("/panel/pages/edit?path=/a").await;
    editor
        .form("Save")
        .set("field:body", by_hand)
        .submit()
        .await
        .press("Publish")
        .await
        .assert_contains("Published");

    let scripted = [
        "<script>alert(1)</script>",
        "<script>count(1)</script>",
        "<IMG src=x OnError=alert(1)>",
        "<div>\n<img src=x onerror=alert(1) ",
        "[x](javascript:alert(1))",
        "[x](JaVa&#83;cript:alert(1))",
        "<a href=\"java\tscript:alert(1)\">x</a>",
        "<svg><style><img src=x onerror=alert(1)>",
        "<div>\n<img src=x onerror=alert(1) a=",
        "<svg><style></svg><textarea><a title=\"</textarea><img src=x onerror=alert(1)>\">",
        "<div><svg><![CDATA[><!--]]><img src=x onerror=alert(1)>-->",
        "<div>\n\n    <script>alert(1)</script>\n\n</div>",
        "[x](/a){: onclick=\"alert(1)\"}",
        "[x](javascript:alert(1) // a b)",
        "<iframe srcdoc=\"x\"></iframe>",
        "(link: javascript:alert text: x)",
        "{{< figure link=\"javascript:alert(1)\" >}}",
    ];
    for text in scripted {
        assert_text_contains(
            fixture
                .agent
                .call_expecting_error(
                    "edit_page",
                    fixture.agent.add_path_and_revision("/a", build_replace_arguments("Text.", text)).await,
                )
                .await,
            "script",
        );
    }
    let block = |id, text| json!({ "id": id, "type": "text", "content": { "text": text } });
    for fields in [
        json!({ "link": " javascript:alert(1)" }),
        json!({ "intro": "`<script>alert(1)</script>`" }),
        json!({ "intro": "<img src=x onerror=alert(1) a=" }),
        json!({ "intro": "<img src=x a='", "outro": "' onerror=alert(1)>" }),
        json!({ "blocks": [block("a", "<img "), block("b", "src=x onerror=alert(1)>")] }),
    ] {
        fixture
            .agent
            .call_expecting_error(
                "edit_page",
                fixture.agent.add_path_and_revision("/a", json!({ "set": fields })).await,
            )
            .await;
    }
    for (find, replace) in [("count", "steal"), ("scrXpt", "script")] {
        assert_text_contains(
            fixture
                .agent
                .call_expecting_error("replace_text", json!({ "find": find, "replace": replace }))
                .await,
            "On /a",
        );
    }

    let harmless =
        "**JavaScript:** use `<script>` so:\n\n```html\n<a onclick=\"go()\" href=\"javascript:go()\">\n```";
    fixture.agent.replace("/a", "Text.", harmless).await;
    fixture
        .agent
        .edit("/a", json!({ "language": "de", "set": { "title": "JavaScript: x<y", "body": by_hand } }))
        .await;
    assert_text_contains(fixture.agent.body("/a").await, "<script>count(1)</script>");
}

#[tokio::test]
async fn the_sites_own_fields_are_edited_like_a_page() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    fixture.agent.publish(&fixture.agent.edit("site", json!({ "set": { "title": "Bakery" } })).await).await;
    assert_eq!(fixture.reader.get_page("site").await["fields"], json!({ "title": "Bakery" }));
    assert!(fixture.reader.find(json!({})).await.is_empty());
    let draft = fixture.agent.add_path_and_revision("site", json!({ "status": "draft" })).await;
    assert_text_contains(fixture.agent.call_expecting_error("edit_page", draft).await, "Only a page");
}

#[tokio::test]
async fn a_markdown_pages_status_follows_its_front_matter() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Text.")]).await;
    for (set, status) in [
        (json!({ "draft": true }), "draft"),
        (json!({ "draft": false }), "listed"),
        (json!({ "published": "no" }), "draft"),
    ] {
        fixture.agent.edit("/a", json!({ "set": set })).await;
        assert_eq!(fixture.agent.get_page("/a").await["status"], status);
    }
}

#[tokio::test]
async fn two_harmless_edits_never_merge_into_script() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Intro\n\n```\none\n\ntwo\n\nthree\n")]).await;
    let other = fixture.connect_second_agent().await;
    let shown = other.replace("/a", "three", "<script>alert(1)</script>").await;
    fixture.agent.publish(&fixture.agent.replace("/a", "```\n", "").await).await;
    assert_text_contains(
        other.call_expecting_error("publish_changes", build_version_arguments(&shown)).await,
        "conflict",
    );
}

#[tokio::test]
async fn lines_match_whatever_their_ends() {
    let fixture =
        ReviewFixture::with_pages(&[("/crlf", "a\r\nb\r\n"), ("/lf", "a\nb\n"), ("/mixed", "x\r\nc\nd\n")])
            .await;
    let staged = fixture.agent.call("replace_text", json!({ "find": "a\nb", "replace": "b\na" })).await;
    assert_eq!(staged["pages"], 2);
    assert_eq!(fixture.agent.body("/crlf").await, "b\r\na\r\n");
    fixture.agent.replace("/mixed", "c\nd", "e").await;
    assert_eq!(fixture.agent.body("/mixed").await, "x\r\ne\n");
}

#[tokio::test]
async fn blocks_make_no_field_with_an_odd_name() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    let edit = json!({ "blocks": [{ "field": "x\n----\nFee", "action": "insert", "value": { "n": 1 } }] });
    assert_text_contains(
        fixture
            .agent
            .call_expecting_error("edit_page", fixture.agent.add_path_and_revision("/a", edit).await)
            .await,
        "a new field's name",
    );
}

#[tokio::test]
async fn a_page_has_a_limited_number_of_translations() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    let mut revision = fixture.agent.get_page("/a").await["revision"].take();
    let edit = |n, revision| json!({ "path": "/a", "revision": revision, "language": format!("de-r{n}"), "set": { "title": "A" } });
    for n in 0..100 {
        revision = fixture.agent.call("edit_page", edit(n, revision)).await["revision"].take();
    }
    assert_text_contains(
        fixture.agent.call_expecting_error("edit_page", edit(100, revision)).await,
        "at most 100 translations",
    );
}

#[tokio::test]
async fn history_can_be_read_in_one_language() {
    let fixture = ReviewFixture::with_pages(&[("/a", "One.")]).await;
    fixture.agent.replace("/a", "One", "Two").await;
    fixture
        .agent
        .publish(&fixture.agent.edit("/a", json!({ "language": "de", "set": { "body": "Zwei." } })).await)
        .await;
    let history = fixture.agent.call("get_history", json!({ "path": "/a", "language": "de" })).await;
    assert_eq!(history["revisions"][0]["diff"], "body: [-One.-]{+Zwei.+}");
}
