//! Discovery, lists, and visibility by permission.

use mandate::{Call, Client, Mandate, Tool, tool};
use serde_json::{Value, json};

use crate::support::host::{build_test_settings, create_module_builder, parse_caller};

mod front {
    /// For everyone.
    #[mandate::tool]
    async fn open_door() {}

    /// For the staff.
    #[mandate::tool(permission = "till:open")]
    async fn open_till() {}
}

mod front_yard {
    /// Outside.
    #[mandate::tool(title = "Mow the lawn")]
    async fn mow() {}
}

/// The same name again.
#[tool(manual, name = "mow")]
async fn mow_again() {}

#[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
struct Nothing {}

fn build_tool(name: &str) -> Tool {
    Tool::new(name, "Made by hand.", |_: Nothing, call: Call| async move { call.caller().name().to_owned() })
}

async fn list_tool_names(client: &Client) -> Vec<Value> {
    let list = client.request("tools/list", json!({})).await.unwrap();
    list["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
}

#[tokio::test]
async fn declared_tools_are_found_in_order_and_shown_to_those_who_may_use_them() {
    let mandate = create_module_builder(module_path!()).build().unwrap();
    let visitor = mandate.client(parse_caller("bo"));
    let clerk = mandate.client(parse_caller("ada till:open"));
    assert_eq!(list_tool_names(&clerk).await, ["mow", "open_door", "open_till"]);
    assert_eq!(list_tool_names(&visitor).await, ["mow", "open_door"]);
    assert_eq!(clerk.request("tools/list", json!({})).await.unwrap()["cacheScope"], "private");

    assert!(!clerk.call("open_till", json!({})).await.unwrap().is_error());
    let refused = visitor.call("open_till", json!({})).await.unwrap();
    assert_eq!(
        (refused.is_error(), refused.text()),
        (true, "This needs the permission till:open, and bo does not have it.")
    );
}

#[tokio::test]
async fn discovery_paths_limit_what_is_found_by_whole_modules() {
    let limited =
        build_test_settings(|settings| settings.discovery_paths = vec![format!("{}::front", module_path!())]);
    let mandate = Mandate::builder("test", "1").settings(limited).build().unwrap();
    assert_eq!(
        list_tool_names(&mandate.client(parse_caller("ada till:open"))).await,
        ["open_door", "open_till"]
    );

    let cut_short =
        build_test_settings(|settings| settings.discovery_paths = vec![format!("{}::fro", module_path!())]);
    let error = Mandate::builder("test", "1").settings(cut_short).build().err().unwrap().to_string();
    assert!(error.contains("::fro`, which declares no tool"), "{error}");
}

#[tokio::test]
async fn a_duplicate_name_error_reports_both_locations() {
    let error =
        create_module_builder(module_path!()).with(mow_again_tool()).build().err().unwrap().to_string();
    assert!(
        error.starts_with("The tool `mow` is declared twice") && error.matches(file!()).count() == 2,
        "{error}"
    );

    let error = create_module_builder(module_path!())
        .build()
        .unwrap()
        .add(build_tool("mow"))
        .await
        .unwrap_err()
        .to_string();
    assert_eq!(error.matches(file!()).count(), 2, "{error}");
}

#[tokio::test]
async fn tools_are_added_and_removed_at_runtime_per_server() {
    let one = create_module_builder("none").build().unwrap();
    let other = create_module_builder("none").build().unwrap();
    let client = one.client(parse_caller("ada"));
    one.add(build_tool("who")).await.unwrap();
    assert_eq!(client.call("who", json!({})).await.unwrap().text(), "ada");
    assert_eq!(client.request("tools/list", json!({})).await.unwrap()["cacheScope"], "public");
    assert!(list_tool_names(&other.client(parse_caller("ada"))).await.is_empty());

    assert!(one.remove_tool("who").await.unwrap() && !one.remove_tool("who").await.unwrap());
    assert!(client.call("who", json!({})).await.unwrap_err().to_string().contains("Unknown tool: who"));
}

#[tokio::test]
async fn pagination_is_stable_while_the_list_changes() {
    let mandate = (0..450)
        .fold(create_module_builder("none"), |builder, number| {
            builder.with(build_tool(&format!("t{number:03}")))
        })
        .build()
        .unwrap();
    let client = mandate.client(parse_caller("ada"));
    let mut cursor = Value::Null;
    let mut seen = Vec::new();
    for _ in 0..3 {
        let page = client.request("tools/list", json!({ "cursor": cursor })).await.unwrap();
        seen.extend(
            page["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()),
        );
        mandate.remove_tool(seen.last().unwrap()).await.unwrap();
        cursor = page["nextCursor"].clone();
    }
    assert_eq!((seen, cursor), ((0..450).map(|number| format!("t{number:03}")).collect(), Value::Null));
    assert!(
        client
            .request("tools/list", json!({ "cursor": "nonsense" }))
            .await
            .unwrap_err()
            .to_string()
            .contains("-32602")
    );
}

#[tokio::test]
async fn the_manual_is_served_when_the_host_enables_it() {
    let client = create_module_builder("none").with_manual().build().unwrap().client(parse_caller("ada"));
    let listed = client.request("resources/list", json!({})).await.unwrap()["resources"].take();
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages: Vec<_> =
        pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect();
    assert_eq!(listed.as_array().unwrap().len(), pages.len());
    for page in pages {
        let uri = format!("mandate://docs/{}", page.file_stem().unwrap().display());
        let read = client.request("resources/read", json!({ "uri": uri })).await.unwrap();
        assert_eq!(read["contents"][0]["text"], std::fs::read_to_string(page).unwrap());
    }
}
