//! Every kind of content, from tools, resources and prompts.

use mandate::{
    Call, Completion, Content, Error, Json, PromptMessage, ResourceContents, Result, prompt, resource, tool,
};
use serde_json::{Value, json};

const PIXEL: &[u8] = include_bytes!("pixel.png");

fn text_resource(uri: &str, text: &str) -> Content {
    Content::resource(uri, ResourceContents::text(text).mime_type("text/plain"))
}

/// Returns text.
#[tool]
fn test_simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Returns an image.
#[tool]
fn test_image_content() -> Content {
    Content::image(PIXEL, "image/png")
}

/// Returns sound.
#[tool]
fn test_audio_content() -> Content {
    Content::audio(include_bytes!("silence.wav"), "audio/wav")
}

/// Returns a resource.
#[tool]
fn test_embedded_resource() -> Content {
    text_resource("test://embedded-resource", "This is an embedded resource content.")
}

/// Returns text, an image and a resource.
#[tool]
fn test_multiple_content_types() -> Vec<Content> {
    let data = ResourceContents::text(r#"{"test":"data","value":123}"#).mime_type("application/json");
    vec![
        "Multiple content types test:".into(),
        test_image_content(),
        Content::resource("test://mixed-content-resource", data),
    ]
}

/// Always fails.
#[tool]
fn test_error_handling() -> Result<()> {
    Err(Error::invalid("This tool intentionally returns an error for testing"))
}

/// Fixed text.
#[resource(uri = "test://static-text", mime_type = "text/plain")]
fn static_text() -> &'static str {
    "This is the content of the static text resource."
}

/// Fixed bytes.
#[resource(uri = "test://static-binary", mime_type = "image/png")]
fn static_binary() -> Vec<u8> {
    PIXEL.to_vec()
}

/// A resource to subscribe to.
#[resource(uri = "test://watched-resource", mime_type = "text/plain")]
fn watched() -> &'static str {
    "Watched."
}

/// The data with an id.
#[resource(uri = "test://template/{id}/data", mime_type = "application/json")]
fn template(id: String) -> Json<Value> {
    Json(json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") }))
}

/// A prompt with no arguments.
#[prompt]
fn test_simple_prompt() -> &'static str {
    "This is a simple prompt for testing."
}

/// A prompt with two arguments.
#[prompt(complete = suggest)]
fn test_prompt_with_arguments(
    /// The first.
    arg1: String,
    /// The second.
    arg2: String,
) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

async fn suggest(typed: Completion, _: Call) -> Result<Vec<String>> {
    Ok(["paris", "park", "party", "test"]
        .into_iter()
        .filter(|word| word.starts_with(&typed.value))
        .map(Into::into)
        .collect())
}

#[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
#[serde(rename_all = "camelCase")]
struct Embedding {
    /// The resource to embed.
    #[garde(length(min = 1))]
    resource_uri: String,
}

/// A prompt with a resource in it.
#[prompt]
fn test_prompt_with_embedded_resource(arguments: mandate::Valid<Embedding>) -> Vec<PromptMessage> {
    let resource = text_resource(&arguments.resource_uri, "Embedded resource content for testing.");
    vec![PromptMessage::user(resource), PromptMessage::user("Please process the embedded resource above.")]
}

/// A prompt with an image in it.
#[prompt]
fn test_prompt_with_image() -> Vec<PromptMessage> {
    vec![PromptMessage::user(test_image_content()), PromptMessage::user("Please analyze the image above.")]
}
