//! Each write is validated against the blueprint, and its hidden fields stay hidden.

use super::*;

const BLUEPRINT: &str = "
fields:
  title: { type: text, required: true, maxlength: 20 }
  rating: { type: number, min: 1, max: 5 }
  day: { type: date }
  genre: { type: select, options: [news, essay] }
  sku: { type: text, disabled: true }
  fee: { type: text, hidden: true }
  guests:
    type: structure
    fields:
      name: { type: text, required: true }
      phone: { type: text, hidden: true }
";

const PAGE: &str = "Title: Talk\n\n----\n\nRating: 9\n\n----\n\nSku: A1\n\n----\n\nFee: zanzibar\n\n----\n\nGuests:\n\n- name: Ada\n  phone: zanzibar\n";

async fn import_kirby_site() -> ReviewFixture {
    let fixture = ReviewFixture::with_pages(&[]).await;
    for (name, text) in [
        ("content/site.txt", "Title: Site"),
        ("content/1_talk/event.txt", PAGE),
        ("blueprints/pages/event.yml", BLUEPRINT),
    ] {
        let file = fixture.site.db.dir().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    fixture.site.run_ok(&["import", "content", "--blueprints", "blueprints"], "").await;
    fixture
}

#[tokio::test]
async fn each_write_is_checked_with_errors_by_field() {
    let fixture = import_kirby_site().await;
    let bad = json!({ "title": null, "rating": 7, "day": "soon", "genre": "poem", "SKU": "B2" });
    let error_message = fixture
        .agent
        .call_expecting_error(
            "edit_page",
            fixture.agent.add_path_and_revision("/talk", json!({ "set": bad })).await,
        )
        .await;
    for problem in ["is required", "at most 5", "must be a date", "news, essay", "read-only"] {
        assert_text_contains(&error_message, problem);
    }
    let new = |template| json!({ "path": "/new", "template": template, "fields": { "title": "x".repeat(21), "guests": [{}] } });
    let error_message = fixture.agent.call_expecting_error("create_page", new("event")).await;
    assert_text_contains(&error_message, "at most 20 characters");
    assert_text_contains(&error_message, "guests[0].name");
    assert_text_contains(fixture.agent.call_expecting_error("create_page", new("../evil")).await, "template");
    fixture
        .agent
        .call("create_page", json!({ "path": "/own", "fields": { "title": "Own", "sku": "B2" } }))
        .await;
    let adopt = fixture.agent.add_path_and_revision("/own", json!({ "template": "event" })).await;
    assert_text_contains(fixture.agent.call_expecting_error("edit_page", adopt).await, "only a person");
    // The rating of 9 that was imported blocks no other edit.
    fixture.agent.edit("/talk", json!({ "set": { "genre": "news", "day": "2030-01-31" } })).await;
}

#[tokio::test]
async fn a_hidden_field_is_in_nothing_that_an_agent_gets() {
    let fixture = import_kirby_site().await;
    let agent = &fixture.agent;
    let stale = fixture.agent.add_path_and_revision("/talk", json!({ "set": { "title": "Late" } })).await;
    let editor = fixture.editor.get("/panel/pages/edit?path=/talk").await;
    let review = editor.form("Save").set("field:fee", "zanzibar twice").set("field:sku", "A2").submit().await;
    let set = review.assert_contains("twice").url.path().rsplit('/').next().unwrap().to_owned();
    let mut responses = vec![agent.call("get_changes", json!({ "change_set": set })).await.to_string()];
    review.press("Publish").await;

    responses.push(agent.call_expecting_error("edit_page", stale).await);
    for edit in [
        json!({ "template": "default" }),
        json!({ "set": { "guests": [] } }),
        json!({ "replace": [{ "field": "guests", "old": "zanzi", "new": "x" }] }),
        json!({ "blocks": [{ "field": "guests", "action": "update", "id": "0", "value": { "phone": "x" } }] }),
        json!({ "blocks": [{ "field": "guests", "action": "remove", "id": "0" }] }),
    ] {
        responses.push(
            agent.call_expecting_error("edit_page", agent.add_path_and_revision("/talk", edit).await).await,
        );
    }
    for tool in ["get_site", "find_pages", "get_page", "get_history"] {
        let arguments = if tool.ends_with("site") || tool.ends_with("pages") {
            json!({})
        } else {
            json!({ "path": "/talk" })
        };
        responses.push(agent.call(tool, arguments).await.to_string());
    }
    responses.push(agent.request("resources/read", json!({ "uri": "page:///talk" })).await.body.to_string());
    assert!(
        responses.iter().all(|response| !response.contains("zanzibar") && !response.contains("\"fee\"")),
        "{responses:#?}"
    );
    assert!(agent.find(json!({ "query": "zanzibar" })).await.is_empty());
    assert_eq!(agent.call("replace_text", json!({ "find": "zanzibar", "replace": "x" })).await["matches"], 0);

    let added = json!({ "field": "guests", "action": "insert", "value": { "name": "Alan" } });
    agent
        .edit("/talk", json!({ "blocks": [added, { "field": "guests", "action": "remove", "id": "1" }] }))
        .await;
    let rename = json!({ "blocks": [{ "field": "guests", "action": "update", "id": "0", "value": { "name": "Grace" } }] });
    agent.publish(&agent.edit("/talk", rename).await).await;
    let guests =
        fixture.editor.get("/panel/pages/edit?path=/talk").await.attribute("[name='field:guests']", "value");
    assert_eq!(guests, r#"[{"name":"Grace","phone":"zanzibar"}]"#);
}
