//! Questions to the client under 2026-07-28: rounds, and the state between them.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use actix_web::web::Data;
use mandate::{Client, Input, Result, State, tool};
use serde_json::{Value, json};

use crate::support::host::{create_module_builder, parse_caller};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Consent {
    agreed: bool,
}

/// Has the price agreed, and then the delivery.
#[tool]
async fn buy(item: String, count: Option<u32>, input: Input, price: State<AtomicU32>) -> Result<String> {
    let price = price.load(SeqCst) * count.unwrap_or(1);
    if !input.form("price", format!("Pay {price}?")).await?.is_some_and(|Consent { agreed }| agreed) {
        return Ok("Declined.".into());
    }
    let deliver = input.form("delivery", "Deliver it?").await?.is_some_and(|Consent { agreed }| agreed);
    Ok(format!("{item} for {price}, delivered: {deliver}"))
}

async fn call_with_responses(
    client: &Client,
    arguments: Value,
    state: &Value,
    responses: Value,
) -> Result<Value> {
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} } });
    let params = json!({ "name": "buy", "arguments": arguments, "requestState": state, "inputResponses": responses, "_meta": meta });
    client.request("tools/call", params).await
}

fn build_accept_response() -> Value {
    json!({ "action": "accept", "content": { "agreed": true } })
}

fn build_tea_arguments() -> Value {
    json!({ "item": "tea", "count": 2 })
}

#[tokio::test]
async fn answers_are_carried_from_round_to_round() {
    let client = create_module_builder(module_path!())
        .state(AtomicU32::new(5))
        .build()
        .unwrap()
        .client(parse_caller("ada"));
    let first = call_with_responses(&client, build_tea_arguments(), &Value::Null, Value::Null).await.unwrap();
    let schema = json!({ "type": "object", "properties": { "agreed": { "type": "boolean" } }, "required": ["agreed"] });
    let question = json!({ "method": "elicitation/create", "params": { "message": "Pay 10?", "requestedSchema": schema } });
    assert_eq!(
        (&first["resultType"], &first["inputRequests"]),
        (&json!("input_required"), &json!({ "price": question }))
    );

    let second = call_with_responses(
        &client,
        json!({ "count": 2, "item": "tea" }),
        &first["requestState"],
        json!({ "price": build_accept_response() }),
    )
    .await
    .unwrap();
    let last = call_with_responses(
        &client,
        build_tea_arguments(),
        &second["requestState"],
        json!({ "delivery": build_accept_response() }),
    )
    .await
    .unwrap();
    assert_eq!(last["content"][0]["text"], "tea for 10, delivered: true");

    let declined = call_with_responses(
        &client,
        build_tea_arguments(),
        &first["requestState"],
        json!({ "price": { "action": "decline" } }),
    )
    .await
    .unwrap();
    assert_eq!(declined["content"][0]["text"], "Declined.");
}

#[tokio::test]
async fn a_response_applies_only_to_its_own_input_request() {
    let price = Data::new(AtomicU32::new(5));
    let client = create_module_builder(module_path!())
        .data(price.clone())
        .build()
        .unwrap()
        .client(parse_caller("ada"));
    let first = call_with_responses(&client, build_tea_arguments(), &Value::Null, Value::Null).await.unwrap();
    price.store(50, SeqCst);
    let again = call_with_responses(
        &client,
        build_tea_arguments(),
        &first["requestState"],
        json!({ "price": build_accept_response() }),
    )
    .await
    .unwrap();
    assert_eq!(again["inputRequests"]["price"]["params"]["message"], "Pay 100?");
}

#[tokio::test]
async fn request_state_is_valid_only_unmodified_for_the_same_caller_and_call() {
    let mandate = create_module_builder(module_path!()).state(AtomicU32::new(5)).build().unwrap();
    let ada = mandate.client(parse_caller("ada"));
    let bo = mandate.client(parse_caller("bo"));
    let state = call_with_responses(&ada, build_tea_arguments(), &Value::Null, Value::Null).await.unwrap()["requestState"].take();
    let tampered = json!(state.as_str().unwrap().replacen('e', "f", 1));
    for (client, arguments, state) in [
        (&bo, build_tea_arguments(), &state),
        (&ada, json!({ "item": "gold" }), &state),
        (&ada, build_tea_arguments(), &tampered),
    ] {
        let error =
            call_with_responses(client, arguments, state, json!({ "price": build_accept_response() }))
                .await
                .unwrap_err();
        assert!(error.to_string().contains("The requestState is not from this call"), "{error}");
    }
    assert!(
        call_with_responses(&ada, build_tea_arguments(), &state, json!({ "price": build_accept_response() }))
            .await
            .is_ok()
    );

    let incapable = ada.call("buy", build_tea_arguments()).await.unwrap_err().to_string();
    assert!(
        incapable.contains("-32021") && incapable.contains(r#""requiredCapabilities":{"elicitation":{}}"#),
        "{incapable}"
    );
}
