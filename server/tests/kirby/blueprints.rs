//! Blueprints and roles bind agents as they bind Kirby's Panel.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;

const PRODUCT: &str = "site/blueprints/pages/product.yml";

#[tokio::test]
async fn an_unreadable_page_is_in_no_result() {
    let site = KirbySite::start(&[
        ("site/blueprints/pages/secret.yml", "options:\n  read:\n    *: false\n    admin: true"),
        ("content/1_tea/plans/secret.txt", "Title: Classified\n----\nText: Green (link: tea)"),
        ("content/1_tea/plans/classified.pdf", "%PDF"),
    ])
    .await;
    let calls = [
        ("get_site", json!({})),
        ("find_pages", json!({})),
        ("find_pages", json!({ "query": "green" })),
        ("find_pages", json!({ "links_to": "/tea" })),
        ("find_files", json!({})),
        ("get_page", json!({ "path": "/tea/plans" })),
        ("get_history", json!({ "path": "/tea/plans" })),
        ("get_history", json!({ "path": "/tea/plans/classified.pdf" })),
        ("replace_text", json!({ "find": "Green", "replace": "Black" })),
        ("get_changes", json!({})),
    ];
    for (tool, arguments) in calls {
        let reply = format!("{:?}", site.agent.try_call(tool, arguments).await);
        assert!(
            !reply.contains("Classified") && !reply.contains("secret") && !reply.contains("application/pdf"),
            "{tool}: {reply}"
        );
    }
    assert_eq!(site.agent.call("find_pages", json!({})).await["total"], 2);
    assert_eq!(site.agent.call("find_files", json!({})).await["total"], 0);
    assert_contains(
        &site.expect_refusal("move_page", "/tea", json!({ "to": "/coffee" })).await,
        "cannot access all",
    );
    let child = json!({ "path": "/tea/plans/a", "template": "default", "fields": { "title": "A" } });
    assert_contains(&site.agent.call_expecting_error("create_page", child).await, "There is no page");

    let admin_agent = TestAgent::connect(&sign_in(&site.site, "admin").await, ALL_PERMISSIONS).await;
    let staged = admin_agent.call("replace_text", json!({ "find": "Classified", "replace": "Open" })).await;
    site.editor
        .get(staged["review_url"].as_str().unwrap())
        .await
        .assert_status(403)
        .assert_not_contains("Classified");
    site.editor.get("/panel/changes").await.assert_not_contains("plans");
    site.editor.get("/panel/audit/export").await.assert_contains("editor@").assert_not_contains("admin@");

    std::fs::remove_dir_all(site.directory.join("content/1_tea/plans")).unwrap();
    wait_until("the deletion arrives", async || {
        admin_agent.call("find_files", json!({})).await["total"] == 0
    })
    .await;
    site.agent.call_expecting_error("get_history", json!({ "path": "/tea/plans/classified.pdf" })).await;
}

#[tokio::test]
async fn an_unreadable_blueprint_keeps_its_options_in_force() {
    let site = KirbySite::start(&[(PRODUCT, "options: {read: false}\nfields: [")]).await;
    site.agent.call_expecting_error("get_page", json!({ "path": "/tea" })).await;
}

#[tokio::test]
async fn a_quoted_wildcard_between_braces_allows_nothing() {
    let site = KirbySite::start(&[
        (PRODUCT, "options:\n  update: {'*': true}"),
        ("site/blueprints/users/editor.yml", "permissions: {pages: {update: false}}"),
    ])
    .await;
    assert_contains(
        &site.expect_refusal("edit_page", "/tea", json!({ "set": { "price": 11 } })).await,
        "`update`",
    );
}

#[tokio::test]
async fn a_disabled_field_binds_people_too() {
    let site = KirbySite::start(&[(PRODUCT, "fields: {text: {type: text, disabled: true}}")]).await;
    let page = site.editor.get("/panel/pages/edit?path=/tea").await;
    let name = page.attribute("input[value=Green]", "name");
    page.form("Save").set(&name, "Black").submit().await.assert_contains("is disabled");
}

#[tokio::test]
async fn each_denied_action_is_refused() {
    let options = "options: {delete: false, status: false, changeSlug: {editor: false}, move: false, changeTitle: false, sort: false}";
    let site = KirbySite::start(&[(PRODUCT, options)]).await;
    let cases = [
        ("delete_page", json!({}), "`delete`"),
        ("edit_page", json!({ "status": "draft" }), "`changeStatus`"),
        ("edit_page", json!({ "set": { "Title": "Other" } }), "`changeTitle`"),
        ("edit_page", json!({ "order": 7 }), "`sort`"),
        ("edit_page", json!({ "template": "default" }), "changeTemplate"),
        ("move_page", json!({ "to": "/coffee" }), "`changeSlug`"),
        ("move_page", json!({ "to": "/home/tea" }), "`move`"),
    ];
    for (tool, arguments, expected) in cases {
        assert_contains(&site.expect_refusal(tool, "/tea", arguments).await, expected);
    }
    assert_eq!(
        site.agent.call("replace_text", json!({ "find": "Tea", "replace": "Chai", "dry_run": true })).await["matches"],
        0
    );
    site.edit_and_publish("/tea", json!({ "set": { "price": 11 } })).await;
}

#[tokio::test]
async fn a_blueprint_grants_what_the_role_denies() {
    let site = KirbySite::start(&[
        (PRODUCT, "options: {update: {editor: true}}"),
        ("site/blueprints/users/editor.yml", "permissions: {pages: {update: false}}"),
    ])
    .await;
    site.stage_change("edit_page", "/tea", json!({ "set": { "price": 11 } })).await;
    assert_contains(
        &site.expect_refusal("edit_page", "/home", json!({ "set": { "text": "A" } })).await,
        "`update`",
    );
}

#[tokio::test]
async fn the_approver_needs_the_action_too() {
    let site = KirbySite::start(&[(PRODUCT, "options: {delete: {admin: false}}")]).await;
    let staged = site.stage_change("delete_page", "/tea", json!({})).await;
    let review = sign_in(&site.site, "admin").await.get(staged["review_url"].as_str().unwrap()).await;
    review.press("Publish").await.assert_contains("does not allow `delete`");
}

#[tokio::test]
async fn copilot_keys_and_plugin_types_protect_fields() {
    let fields = "
fields:
  price: {type: number, copilot: false}
  cost: {type: number, copilot: {agents: false}}
  text: {type: textarea, help: Short., copilot: {generate: false, instructions: No jokes.}}
  stars: {type: rating}
  map: {type: locator, agents: {readonly: false}}
  code: {type: text, pattern: '[A-Z]{3}'}
  since: {type: date, min: 2020-01-01}";
    let site = KirbySite::start(&[(PRODUCT, fields)]).await;
    assert_eq!(site.get_page_as_agent("/tea").await["fields"].get("price"), None);
    for set in [
        json!({ "price": 1 }),
        json!({ "cost": 1 }),
        json!({ "stars": 1 }),
        json!({ "code": "ABCD" }),
        json!({ "since": "2019-12-31" }),
    ] {
        site.expect_refusal("edit_page", "/tea", json!({ "set": set })).await;
    }
    site.stage_change("edit_page", "/tea", json!({ "set": { "map": "x", "text": "y", "code": "ABC" } }))
        .await;
    assert_contains(&site.agent.call("get_site", json!({})).await.to_string(), "Short. No jokes.");
}

#[tokio::test]
async fn blocks_follow_their_types() {
    let offer = "fields:\n  sku: {type: text, disabled: true}\n  size: {type: select, options: [s, m]}\n  more: {type: blocks, fieldsets: [text]}";
    let site = KirbySite::start(&[
        (PRODUCT, "fields: {text: {type: blocks, fieldsets: [heading, offer, timer]}, grid: {type: layout, layouts: ['1/2, 1/2']}}"),
        ("site/blueprints/blocks/offer.yml", offer),
        ("site/blueprints/blocks/timer.yml", "copilot: false"),
        ("content/1_tea/product.txt", r#"Text: [{"content":{"sku":"A1","size":"s"},"id":"o","isHidden":false,"type":"offer"}]"#),
    ])
    .await;
    let edit = |action: &str, value: Value| json!({ "blocks": [{ "field": "text", "action": action, "id": (action == "update").then_some("o"), "value": value }] });
    let nested = r#"[{"type":"heading","content":{}}]"#;
    let cases = [
        (edit("update", json!({ "content": { "sku": "B2" } })), "read-only"),
        (edit("update", json!({ "content": { "size": "xl" } })), "one of: s, m"),
        (edit("update", json!({ "content": { "more": nested } })), "one of: text"),
        (edit("insert", json!({ "type": "offer", "content": { "sku": "B2" } })), "read-only"),
        (edit("insert", json!({ "type": "heading", "content": { "level": "h9" } })), "h1, h2"),
        (edit("insert", json!({ "type": "banner", "content": {} })), "one of: heading, offer"),
        (edit("insert", json!({ "type": "timer", "content": {} })), "one of: heading, offer"),
        (json!({ "replace": [{ "field": "text", "old": "A1", "new": "B2" }] }), "read-only"),
        (json!({ "set": { "grid": [{ "columns": [{ "width": "1/1", "blocks": [] }] }] } }), "1/2, 1/2"),
    ];
    for (arguments, expected) in cases {
        assert_contains(&site.expect_refusal("edit_page", "/tea", arguments).await, expected);
    }
    site.stage_change("edit_page", "/tea", edit("update", json!({ "content": { "size": "m" } }))).await;
    let described = site.agent.call("get_site", json!({})).await;
    assert_eq!(
        described["block_types"]["offer"]["fields"][0],
        json!({ "name": "sku", "type": "text", "read_only": true, "disabled": true })
    );
}

#[tokio::test]
async fn fields_can_be_a_list_as_in_kirby_6() {
    let blueprint = "fields: {price: {type: number, copilot: false}}\ntabs: {main: {fields: [price, {name: text, type: number}]}}";
    let site = KirbySite::start(&[(PRODUCT, blueprint)]).await;
    assert_eq!(
        site.get_page_as_agent("/tea").await["fields"],
        json!({ "title": "Tea", "text": "Green", "uuid": "teauuid" })
    );
    assert_contains(
        &site.expect_refusal("edit_page", "/tea", json!({ "set": { "text": "x" } })).await,
        "a number",
    );
}

#[tokio::test]
async fn an_upload_gets_the_template_that_accepts_it() {
    let site = KirbySite::start(&[
        (PRODUCT, "sections: {a: {type: files, template: photo}, b: {type: files, template: sheet}}"),
        ("site/blueprints/files/photo.yml", "accept: {type: image, minwidth: 2}"),
        ("site/blueprints/files/sheet.yml", "accept: {mime: application/pdf, maxsize: 5}"),
    ])
    .await;
    let pixel = include_bytes!("../../../examples/conformance/pixel.png").as_slice();
    for (name, bytes, expected) in [
        ("a.zip", b"PK".as_slice(), "No file template"),
        ("a.pdf", b"%PDF-1.7", "at most 5 bytes"),
        ("a.png", pixel, "at least 2 pixels"),
    ] {
        let arguments = json!({ "path": format!("/tea/{name}"), "base64": STANDARD.encode(bytes) });
        assert_contains(&site.agent.call_expecting_error("upload_file", arguments).await, expected);
    }
    site.upload_and_publish("/tea/a.pdf", "%PDF").await;
    assert_contains(&site.wait_for_text("content/1_tea/a.pdf.txt", "Template: sheet").await, "Uuid: ");
}
