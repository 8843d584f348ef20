//! Handlers that ask the client for something. Each is written once, for every revision.

use futures_util::future::try_join3;
use mandate::{Input, Question, Result, prompt, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

pub async fn ask_name(input: &Input, key: &str, message: &str) -> Result<String> {
    Ok(input.form(key, message).await?.map_or_else(|| "stranger".to_owned(), |Name { name }| name))
}

/// A form with one required field.
pub fn form(message: &str, field: &str, kind: &str) -> Question {
    Question::Form(
        message.into(),
        json!({ "type": "object", "properties": { field: { "type": kind } }, "required": [field] }),
    )
}

async fn report(input: &Input, message: &str, properties: Value) -> Result<String> {
    let question = Question::Form(message.into(), json!({ "type": "object", "properties": properties }));
    Ok(format!("Elicitation completed: {}", input.ask("form", question).await?))
}

/// Asks the client's model.
#[tool]
async fn test_sampling(prompt: String, input: Input) -> Result<String> {
    Ok(format!("LLM response: {}", input.sample("answer", prompt, 100).await?))
}

/// Needs a client that has a model.
#[tool]
async fn test_missing_capability(input: Input) -> Result<String> {
    input.sample("answer", "Say hello.", 10).await
}

/// Asks the user who they are.
#[tool]
async fn test_elicitation(message: String, input: Input) -> Result<String> {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct User {
        /// User's response
        username: String,
        /// User's email address
        email: String,
    }
    Ok(match input.form("user", message).await? {
        Some(User { username, email }) => format!("User response: {username}, {email}"),
        None => "User response: declined".to_owned(),
    })
}

/// Asks with a default for each type.
#[tool]
async fn test_elicitation_sep1034_defaults(input: Input) -> Result<String> {
    let fields = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    });
    report(&input, "Check these.", fields).await
}

/// Asks with each kind of choice.
#[tool]
async fn test_elicitation_sep1330_enums(input: Input) -> Result<String> {
    let plain = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled = [1, 2, 3]
        .map(|number| json!({ "const": format!("value{number}"), "title": format!("Option {number}") }));
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": { "type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"] },
        "untitledMulti": { "type": "array", "items": plain },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    });
    report(&input, "Choose.", fields).await
}

/// Asks for a name.
#[tool]
async fn test_input_required_result_elicitation(input: Input) -> Result<String> {
    Ok(format!("Hello, {}!", ask_name(&input, "user_name", "What is your name?").await?))
}

/// Asks for a name.
#[tool]
async fn test_streaming_elicitation(input: Input) -> Result<String> {
    test_input_required_result_elicitation(input).await
}

/// Asks the client's model.
#[tool]
async fn test_input_required_result_sampling(input: Input) -> Result<String> {
    input.sample("capital_question", "What is the capital of France?", 100).await
}

/// Asks for the client's roots.
#[tool]
async fn test_input_required_result_list_roots(input: Input) -> Result<String> {
    Ok(format!("Roots: {}", input.ask("client_roots", Question::Roots).await?))
}

/// Asks for a confirmation. A call whose state was not valid never gets here.
#[tool]
async fn test_input_required_result_request_state(input: Input) -> Result<String> {
    Ok(format!("state-ok: {}", input.ask("confirm", form("Please confirm", "ok", "boolean")).await?))
}

/// Asks for a confirmation.
#[tool]
async fn test_input_required_result_tampered_state(input: Input) -> Result<String> {
    test_input_required_result_request_state(input).await
}

/// Asks three things in one round.
#[tool]
async fn test_input_required_result_multiple_inputs(input: Input) -> Result<String> {
    let (name, greeting, roots) = try_join3(
        ask_name(&input, "user_name", "What is your name?"),
        input.sample("greeting", "Generate a greeting", 50),
        input.ask("client_roots", Question::Roots),
    )
    .await?;
    Ok(format!("{greeting} {name}, in {roots}"))
}

/// Asks two things in two rounds.
#[tool]
async fn test_input_required_result_multi_round(input: Input) -> Result<String> {
    let name = ask_name(&input, "step1", "Step 1: What is your name?").await?;
    let colour = input.ask("step2", form("Step 2: What is your favorite color?", "color", "string")).await?;
    Ok(format!("{name} answered {colour}"))
}

/// Asks the user if the client can, and else its model.
#[tool]
async fn test_input_required_result_capabilities(input: Input) -> Result<String> {
    let question = form("What is your name?", "name", "string");
    if input.can_ask(&question) {
        return Ok(input.ask("user_name", question).await?.to_string());
    }
    input.sample("guess", "Make up a name.", 10).await
}

/// A prompt that asks what it is about.
#[prompt]
async fn test_input_required_result_prompt(input: Input) -> Result<String> {
    let context =
        input.ask("user_context", form("What context should the prompt use?", "context", "string")).await?;
    Ok(format!("Use this context: {context}"))
}
