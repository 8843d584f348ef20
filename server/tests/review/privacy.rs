//! Content visibility by caller.

use super::{files::upload_png, *};
use crate::tests::support::agent::JsonReply;

#[tokio::test]
async fn an_agent_never_reaches_another_users_change_set() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Public.")]).await;
    let (_, author) = fixture.site.create_user_with_agent("author").await;
    let secret = author.replace("/a", "Public", "Embargoed").await;
    let set = &secret["change_set"];
    let revision = &secret["revision"];
    let attempts = [
        ("get_changes", json!({ "change_set": set })),
        ("get_page", json!({ "path": "/a", "change_set": set })),
        ("get_page", json!({ "path": "/a", "revision": revision })),
        ("edit_page", json!({ "path": "/a", "revision": revision, "set": { "x": 1 } })),
        ("create_page", json!({ "path": "/b", "fields": {}, "change_set": set })),
        ("add_comment", json!({ "text": "Hi", "change_set": set })),
        ("discard_changes", json!({ "change_set": set })),
        ("publish_changes", build_version_arguments(&secret)),
    ];
    for (tool, arguments) in attempts {
        assert!(!fixture.agent.call_expecting_error(tool, arguments).await.contains("Embargoed"));
    }
    let viewer = fixture.site.create_user("viewer").await;
    viewer.get(secret["review_url"].as_str().unwrap()).await.assert_status(404);
    viewer.get("/panel/changes").await.assert_contains("Nothing is waiting");
    assert_eq!(author.body("/a").await, "Embargoed.");
}

#[tokio::test]
async fn anonymous_callers_see_only_the_current_text_of_what_is_no_draft() {
    let fixture =
        ReviewFixture::from_site(TestSite::with_config(|settings| settings.http_public = true).await).await;
    let first = fixture.agent.create("/open", "Retracted.").await;
    fixture
        .agent
        .edit("/open", json!({ "language": "de", "set": { "draft": true, "body": "Secret." } }))
        .await;
    let blocks = json!([{ "id": "a", "type": "text", "isHidden": true, "content": { "text": "Secret." } }]);
    fixture.agent.edit("/open", json!({ "set": { "blocks": blocks } })).await;
    fixture.agent.create("/draft/child", "Secret.").await;
    fixture.agent.create("/draft/child/a/b", "Secret.").await;
    fixture
        .agent
        .call("create_page", json!({ "path": "/draft", "status": "draft", "fields": { "body": "Secret." } }))
        .await;
    fixture.agent.publish(&upload_png(&fixture.agent, "/draft/secret.png").await).await;
    fixture.agent.publish(&fixture.agent.replace("/open", "Retracted", "Current").await).await;
    let pending = fixture.agent.replace("/open", "Current", "Secret").await;

    let anonymous = async |method: &str, params: Value| {
        let (client, request) = fixture.agent.build_request(method, params).build_split();
        let mut request = request.unwrap();
        request.headers_mut().remove("authorization");
        JsonReply::from_request(reqwest::RequestBuilder::from_parts(client, request)).await.body.to_string()
    };
    let call = async |tool: &str, arguments: Value| {
        anonymous("tools/call", json!({ "name": tool, "arguments": arguments })).await
    };
    assert_text_contains(call("get_page", json!({ "path": "/open" })).await, "Current.");
    assert_text_contains(call("find_pages", json!({})).await, "\"total\":1");
    assert_text_contains(call("find_files", json!({})).await, "\"total\":0");
    assert_text_contains(
        call("find_pages", json!({ "language": "de", "translation": "missing" })).await,
        "Sign in to filter",
    );
    assert_text_contains(call("find_pages", json!({ "query": "secret" })).await, "\"total\":0");
    assert_text_contains(call("find_pages", json!({ "query": "current" })).await, "\"total\":1");
    assert!(fixture.reader.find(json!({ "query": "secret" })).await.contains(&"/open".into()));
    let responses = [
        call("get_page", json!({ "path": "/open", "language": "de" })).await,
        call("get_site", json!({})).await,
        call("find_pages", json!({ "query": "secret", "status": "draft" })).await,
        call("get_page", json!({ "path": "/draft/child" })).await,
        call("get_page", json!({ "path": "/open", "revision": first["revision"] })).await,
        call("get_page", json!({ "path": "/open", "change_set": pending["change_set"] })).await,
        call("view_image", json!({ "path": "/draft/secret.png" })).await,
        call("get_history", json!({ "path": "/open" })).await,
        call("get_changes", json!({})).await,
        anonymous("resources/read", json!({ "uri": "page:///draft" })).await,
    ];
    for response in responses {
        assert!(
            !["Secret", "Retracted", "example.com", "image/"].iter().any(|leak| response.contains(leak)),
            "{response}"
        );
    }
}

#[tokio::test]
async fn request_permission_challenges_only_for_what_the_role_allows() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let publish = json!({ "permission": "content:publish" });
    assert_text_contains(
        fixture.reader.try_call("request_permission", publish.clone()).await.header("www-authenticate"),
        "insufficient_scope",
    );
    assert_eq!(fixture.agent.call("request_permission", publish.clone()).await["granted"], "content:publish");
    assert_text_contains(
        fixture
            .site
            .create_user_with_agent("author")
            .await
            .1
            .call_expecting_error("request_permission", publish)
            .await,
        "does not allow",
    );
    assert_text_contains(
        fixture.agent.call_expecting_error("request_permission", json!({ "permission": "root" })).await,
        "content:delete",
    );
}
