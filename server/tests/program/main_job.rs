//! From an empty folder to a published edit, with the real program and the official Rust client.

use rmcp::{
    ServiceExt,
    model::CallToolRequestParams,
    service::{RoleClient, RunningService},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        auth::{AuthorizationRequest, OAuthState},
        streamable_http_client::StreamableHttpClientTransportConfig as Config,
    },
};
use serde_json::{Value, json};

use crate::tests::support::{
    PASSWORD, agent::REDIRECT_URI, browser::Browser, database::TestDb, process::ServerProcess,
};

type RmcpClient = RunningService<RoleClient, ()>;

async fn call_tool(client: &RmcpClient, tool: &'static str, arguments: Value) -> Result<Value, String> {
    let call = CallToolRequestParams::new(tool).with_arguments(arguments.as_object().unwrap().clone());
    let result = client.call_tool(call).await.map_err(|error| format!("{error:?}"))?;
    result.structured_content.clone().ok_or_else(|| format!("{result:?}"))
}

/// Finds the page, reads it, and changes one word.
async fn replace_page_text(client: &RmcpClient, old: &str, new: &str) -> Value {
    let path =
        call_tool(client, "find_pages", json!({ "query": "lighthouse" })).await.unwrap()["pages"][0]["path"]
            .take();
    let revision = call_tool(client, "get_page", json!({ "path": path })).await.unwrap()["revision"].take();
    let replace = json!([{ "field": "body", "old": old, "new": new }]);
    call_tool(client, "edit_page", json!({ "path": path, "revision": revision, "replace": replace }))
        .await
        .unwrap()
}

#[tokio::test]
async fn an_agent_edits_as_its_user_and_an_editor_publishes() {
    let db = TestDb::new();
    let mut server = ServerProcess::start(db.command().arg("serve").env("RUST_LOG", "debug")).await;
    let link = server.wait_for_output_line("/panel/setup").trim().to_owned();
    let first = Browser::new(&server.url).get(&link).await.form("Create admin");
    first.set("email", "admin@example.com").set("password", PASSWORD).submit().await.assert_status(200);

    let content_directory = db.dir().join("content");
    std::fs::create_dir(&content_directory).unwrap();
    std::fs::write(
        content_directory.join("visit.md"),
        "---\ntitle: Visit\n---\nThe lighthouse opens at nine each day.\n",
    )
    .unwrap();
    assert!(db.command().arg("import").arg(content_directory).output().unwrap().status.success());

    let url = format!("{}/mcp", server.url);
    let refused = ().serve(StreamableHttpClientTransport::from_uri(url.as_str())).await.unwrap_err();
    assert!(format!("{refused:?}").contains("resource_metadata"), "{refused:?}");
    let mut oauth = OAuthState::new(url.as_str(), None).await.unwrap();
    oauth
        .start_authorization(AuthorizationRequest::new(REDIRECT_URI).with_client_name("Rust SDK"))
        .await
        .unwrap();
    let editor = Browser::new(&server.url);
    let login = editor.get(&oauth.get_authorization_url().await.unwrap()).await.form("Sign in");
    let back = login
        .set("email", "admin@example.com")
        .set("password", PASSWORD)
        .submit()
        .await
        .press("Connect")
        .await;
    oauth.handle_callback_url(back.location().as_str()).await.unwrap();
    let token = oauth.into_authorization_manager().unwrap().get_access_token().await.unwrap();
    let agent =
        ().serve(StreamableHttpClientTransport::from_config(Config::with_uri(url).auth_header(&token)))
            .await
            .unwrap();

    let staged = replace_page_text(&agent, "nine", "ten").await;
    let live = async || {
        serde_json::from_str::<Value>(&editor.get("/api/pages/visit").await.body).unwrap()["fields"]["body"]
            .take()
    };
    assert_eq!(live().await, "The lighthouse opens at nine each day.\n");
    let review = editor.get(staged["review_url"].as_str().unwrap()).await;
    review.assert_contains("Rust SDK").assert_contains("admin@example.com");
    assert_eq!((review.texts("del"), review.texts("ins")), (vec!["nine".to_owned()], vec!["ten".to_owned()]));
    review.press("Publish").await;
    assert_eq!(live().await, "The lighthouse opens at ten each day.\n");

    editor.get("/panel/agents").await.press("Revoke").await;
    assert!(call_tool(&agent, "get_site", json!({})).await.unwrap_err().contains("invalid_token"));

    let mut stdio = tokio::process::Command::from(db.command());
    stdio.args([
        "stdio",
        "--user",
        "Admin@Example.com",
        "--permission",
        "content:prepare",
        "--permission",
        "content:publish",
    ]);
    let local = ().serve(TokioChildProcess::new(stdio).unwrap()).await.unwrap();
    let staged = replace_page_text(&local, "each day", "on weekdays").await;
    call_tool(
        &local,
        "publish_changes",
        json!({ "change_set": staged["change_set"], "version": staged["version"] }),
    )
    .await
    .unwrap();
    assert_eq!(live().await, "The lighthouse opens at ten on weekdays.\n");
    editor.get("/panel/agents").await.press("Revoke").await;
    assert!(
        call_tool(&local, "get_site", json!({})).await.unwrap_err().contains("This connection has ended")
    );

    let log = server.stop();
    assert!(log.contains("answered"), "{log}");
    let code = crate::tests::support::agent::get_query_parameter(&back.location(), "code");
    for secret in [PASSWORD, &token, &code, link.rsplit('=').next().unwrap()] {
        assert!(!log.contains(secret), "{log}");
    }
}
