//! Resources, their URI templates, prompts and completion.

use mandate::{Call, Client, Json, Resource, prompt, resource};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::support::host::{create_module_builder, parse_caller};

/// A file at a revision.
#[resource(uri = "repo://{owner}/{+path}/at/{revision}.txt{?lines}", cache_seconds = 5)]
async fn repo_file(owner: String, path: String, revision: u32, lines: Option<bool>) -> Json<Value> {
    Json(json!([owner, path, revision, lines]))
}

/// Only for some.
#[resource(uri = "repo://secret", permission = "secrets", mime_type = "application/octet-stream")]
fn repo_secret() -> Vec<u8> {
    vec![0, 255]
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tone {
    Formal,
    Friendly,
    Terse,
}

/// Write a letter.
#[prompt]
fn letter(
    /// How it should sound.
    tone: Tone,
    words: Option<u32>,
) -> String {
    format!("{tone:?} {words:?}")
}

fn create_client(caller_spec: &str) -> Client {
    create_module_builder(module_path!()).build().unwrap().client(parse_caller(caller_spec))
}

async fn read_resource(client: &Client, uri: &str) -> Result<Value, String> {
    let read =
        client.request("resources/read", json!({ "uri": uri })).await.map_err(|error| error.to_string())?;
    Ok(serde_json::from_str(read["contents"][0]["text"].as_str().unwrap()).unwrap())
}

#[tokio::test]
async fn a_templates_variables_are_decoded_and_typed() {
    let client = create_client("ada");
    assert_eq!(
        read_resource(&client, "repo://a%20b/x/at/y/at/7.txt?lines=true&other=1").await,
        Ok(json!(["a b", "x/at/y", 7, true]))
    );
    assert!(
        read_resource(&client, "repo://a/x/at/seven.txt")
            .await
            .unwrap_err()
            .contains("revision: must be an integer")
    );
    let missing = r#"{"code":-32602,"message":"Resource not found","data":{"uri":"repo://a/x/at/7/8.txt"}}"#;
    assert_eq!(read_resource(&client, "repo://a/x/at/7/8.txt").await.unwrap_err(), missing);
    for climbing in ["repo://..%2Fetc/x/at/7.txt", "repo://%2Fetc/x/at/7.txt", "repo://a/x/../../y/at/7.txt"]
    {
        assert!(read_resource(&client, climbing).await.unwrap_err().contains("Resource not found"));
    }
    for (repeat_count, expected_error) in [(900, "not found"), (1000, "8192")] {
        let uri = format!("repo://a{}/.txt", "/at/1.txt".repeat(repeat_count));
        assert!(read_resource(&client, &uri).await.unwrap_err().contains(expected_error));
    }
}

#[test]
fn any_values_put_into_a_template_are_read_back() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = create_client("ada");
    let escape = |text: &str| {
        percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
    };
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(200)
    };
    proptest!(config, |(owner in "[^./\\\\][^.]{0,7}", path in "(at|/|\\.txt|7){0,8}", revision: u32, junk in "repo://[at/?%.x7{}]{0,16}")| {
        let uri = format!("repo://{}/{path}/at/{revision}.txt", escape(&owner));
        prop_assert_eq!(runtime.block_on(read_resource(&client, &uri)), Ok(json!([owner, path, revision, null])));
        prop_assert!(runtime.block_on(read_resource(&client, &junk)).err().is_none_or(|error| error.contains("-32602")));
    });
}

#[tokio::test]
async fn a_template_that_cannot_be_matched_is_refused_when_it_is_added() {
    #[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
    struct Nothing {}

    let mandate = create_module_builder("none").build().unwrap();
    for (uri, fault) in [
        ("a://{x}{y}", "text between"),
        ("a://{+x}/{+y}", "only one"),
        ("a://{x", "not closed"),
        ("a://{x*}", "is written"),
    ] {
        let error = mandate
            .add(Resource::new(uri, "bad", "Bad.", |_: Nothing, _: Call| async { "" }))
            .await
            .unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[tokio::test]
async fn a_resource_is_listed_and_read_only_with_its_permission() {
    let without = create_client("bo");
    let with = create_client("ada secrets");
    assert_eq!(without.request("resources/list", json!({})).await.unwrap()["resources"], json!([]));
    assert!(
        read_resource(&without, "repo://secret").await.unwrap_err().contains("needs the permission secrets")
    );
    let read = with.request("resources/read", json!({ "uri": "repo://secret" })).await.unwrap();
    assert_eq!(
        read["contents"],
        json!([{ "uri": "repo://secret", "mimeType": "application/octet-stream", "blob": "AP8=" }])
    );
    assert_eq!((&read["cacheScope"], &read["ttlMs"]), (&json!("private"), &json!(0)));
}

#[tokio::test]
async fn a_prompt_lists_converts_and_completes_its_arguments() {
    let client = create_client("ada");
    let arguments = json!([{ "name": "tone", "required": true, "description": "How it should sound." }, { "name": "words", "required": false }]);
    assert_eq!(
        client.request("prompts/list", json!({})).await.unwrap()["prompts"][0]["arguments"],
        arguments
    );
    let got = client
        .request("prompts/get", json!({ "name": "letter", "arguments": { "tone": "terse", "words": "50" } }))
        .await;
    assert_eq!(
        got.unwrap()["messages"],
        json!([{ "role": "user", "content": { "type": "text", "text": "Terse Some(50)" } }])
    );

    let typed = json!({ "ref": { "type": "ref/prompt", "name": "letter" }, "argument": { "name": "tone", "value": "f" } });
    assert_eq!(
        client.request("completion/complete", typed).await.unwrap()["completion"]["values"],
        json!(["formal", "friendly"])
    );
}
