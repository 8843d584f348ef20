//! Progress, logs, mirrored headers, a hand-written schema, and lists that change.

use std::time::Duration;

use actix_web::rt::time::sleep;
use mandate::{Log, LogLevel, Mandate, Progress, Result, Valid, prompt, tool};
use serde_json::{Value, json};

const STEP: Duration = Duration::from_millis(50);

/// Reports its progress.
#[tool]
async fn test_tool_with_progress(progress: Progress) -> &'static str {
    for done in [0.0, 50.0, 100.0] {
        progress.report(done, Some(100.0), None);
        sleep(STEP).await;
    }
    "Finished."
}

/// Writes to the client's log.
#[tool]
async fn test_tool_with_logging(log: Log) -> &'static str {
    for message in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        log.send(LogLevel::Info, message);
        sleep(STEP).await;
    }
    "Finished."
}

/// Writes to the client's log, if the request asks for one.
#[tool]
async fn test_logging_tool(log: Log) -> &'static str {
    test_tool_with_logging(log).await
}

#[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
#[garde(allow_unvalidated)]
struct Regional {
    /// Where to run.
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: String,
}

/// Takes an argument that is repeated in a header.
#[tool]
async fn test_mirrored_argument(arguments: Valid<Regional>) -> String {
    format!("Region: {}", arguments.region)
}

fn contact_schema() -> Value {
    let text = json!({ "type": "string" });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": { "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } },
        },
        "properties": {
            "name": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": text,
            "email": text,
        },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false,
    })
}

#[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
struct Contact {
    #[serde(flatten)]
    #[garde(skip)]
    members: std::collections::BTreeMap<String, Value>,
}

/// Tool with JSON Schema 2020-12 features
#[tool(input_schema = contact_schema())]
async fn json_schema_2020_12_tool(contact: Valid<Contact>) -> String {
    json!(contact.members).to_string()
}

/// Comes and goes.
#[tool(manual)]
async fn passing() {}

/// Comes and goes.
#[prompt(manual, name = "passing")]
async fn passing_text() -> &'static str {
    "Here for now."
}

/// Changes the list of tools.
#[tool]
async fn test_trigger_tool_change(mandate: Mandate) -> Result<()> {
    if !mandate.remove_tool("passing").await? {
        mandate.add(passing_tool()).await?;
    }
    Ok(())
}

/// Changes the list of prompts.
#[tool]
async fn test_trigger_prompt_change(mandate: Mandate) -> Result<()> {
    if !mandate.remove_prompt("passing").await? {
        mandate.add(passing_text_prompt()).await?;
    }
    Ok(())
}

/// Prints to standard output, which over stdio is not the client's.
#[tool]
async fn print(text: String) {
    println!("{text}");
}
