//! The examples `hello` and `conformance`, with the official Rust client on both transports.

use rmcp::{
    ServiceExt,
    model::CallToolRequestParams,
    service::{RoleClient, RunningService},
    transport::{StreamableHttpClientTransport, TokioChildProcess},
};
use serde_json::json;

use crate::support::{
    agent::TestAgent,
    process::{ServerProcess, build_example_command},
};

async fn call_for_text(client: RunningService<RoleClient, ()>, tool: &'static str, argument: &str) -> String {
    assert!(client.list_all_tools().await.unwrap().iter().any(|listed| listed.name == tool));
    let arguments = json!({ argument: "Ada" }).as_object().unwrap().clone();
    let result = client.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)).await.unwrap();
    client.cancel().await.unwrap();
    result.content[0].as_text().unwrap().text.clone()
}

#[tokio::test]
async fn rmcp_calls_them_over_http_and_stdio() {
    for (name, tool, argument, expected) in
        [("hello", "echo", "text", "Ada"), ("conformance", "greet", "name", "Hello, Ada!")]
    {
        let server = ServerProcess::start(build_example_command(name).env("MCP_HTTP_PUBLIC", "true")).await;
        let client =
            ().serve(StreamableHttpClientTransport::from_uri(format!("{}/mcp", server.url))).await.unwrap();
        assert_eq!(call_for_text(client, tool, argument).await, expected);

        let mut command = tokio::process::Command::from(build_example_command(name));
        command.arg("stdio");
        assert_eq!(
            call_for_text(().serve(TokioChildProcess::new(command).unwrap()).await.unwrap(), tool, argument)
                .await,
            expected
        );
    }
}

#[tokio::test]
async fn hello_is_closed_by_default() {
    let server = ServerProcess::start(&mut build_example_command("hello")).await;
    assert_eq!(TestAgent::with_client_id(&server.url, "").get_status().await, 401);
}
