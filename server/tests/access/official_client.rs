//! The official Rust client, given only the MCP URL.

use rmcp::{
    ServiceExt,
    model::CallToolRequestParams,
    transport::{
        StreamableHttpClientTransport,
        auth::{AuthorizationRequest, OAuthState},
        streamable_http_client::StreamableHttpClientTransportConfig as Config,
    },
};

use super::*;

#[tokio::test]
async fn rmcp_refreshes_its_token_until_it_is_revoked() {
    let site = TestSite::start().await;
    site.create_user("editor").await;
    let url = site.site.url().mcp();
    let mut oauth = OAuthState::new(url.as_str(), None).await.unwrap();
    oauth
        .start_authorization(AuthorizationRequest::new(REDIRECT_URI).with_client_name("Rust SDK"))
        .await
        .unwrap();
    let user = site.create_browser();
    let login = user.get(&oauth.get_authorization_url().await.unwrap()).await.form("Sign in");
    let consent = login.set("email", "editor@example.com").set("password", PASSWORD).submit().await;
    let redirect = consent.assert_contains("Rust SDK Unverified").press("Connect").await;
    oauth.handle_callback_url(redirect.location().as_str()).await.unwrap();

    let manager = oauth.into_authorization_manager().unwrap();
    site.advance_clock(MINUTE * 61);
    manager.refresh_token().await.unwrap();
    let config = Config::with_uri(url).auth_header(manager.get_access_token().await.unwrap());
    let client = ().serve(StreamableHttpClientTransport::from_config(config)).await.unwrap();
    let get_site = || client.call_tool(CallToolRequestParams::new("get_site"));
    assert!(get_site().await.unwrap().structured_content.unwrap().to_string().contains("editor@example.com"));

    user.get("/panel/agents").await.press("Revoke").await;
    let revoked = get_site().await.unwrap_err();
    assert!(format!("{revoked:?}").contains("invalid_token"), "{revoked:?}");
    assert!(manager.refresh_token().await.is_err());
}
