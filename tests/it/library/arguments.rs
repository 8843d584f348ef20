//! Schemas that real clients accept, and arguments as they really send them.

use std::collections::BTreeMap;

use actix_web::web;
use garde::Validate;
use mandate::{Caller, Client, Json, Valid, tool};
use proptest::{prelude::*, test_runner::RngSeed};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{
    agent::JsonReply,
    host::{Host, create_module_builder, parse_caller},
};

#[derive(Serialize, Deserialize, JsonSchema, Validate)]
struct Booking {
    /// Who it is for.
    #[garde(length(min = 2))]
    name: String,
    #[garde(range(min = 1, max = 9))]
    seats: u8,
    #[garde(email)]
    email: Option<String>,
    #[serde(default)]
    #[garde(skip)]
    dry_run: bool,
    #[serde(default)]
    #[garde(dive)]
    guests: Vec<Guest>,
}

#[derive(Serialize, Deserialize, JsonSchema, Validate)]
struct Guest {
    #[garde(range(max = 120))]
    age: u32,
    #[garde(skip)]
    meal: Option<Meal>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Meal {
    /// No meat.
    Vegetarian,
    Any,
}

/// Book a table.
#[tool(idempotent)]
async fn book(Valid(booking): Valid<Booking>) -> Json<Booking> {
    Json(booking)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tree {
    children: Option<Vec<Tree>>,
    notes: BTreeMap<String, Value>,
    shape: Shape,
}

#[derive(Serialize, Deserialize, JsonSchema, Validate)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[garde(allow_unvalidated)]
enum Shape {
    Circle { radius: f32 },
    Square { side: Option<u64> },
}

type Found = (u64, String, Option<String>, Option<BTreeMap<String, i32>>, Option<Tree>);

/// Plain parameters.
#[tool]
fn look_up(
    /// The number.
    id: u64,
    caller: Caller,
    label: Option<String>,
    filter: Option<BTreeMap<String, i32>>,
    tree: Option<Tree>,
) -> Json<Found> {
    Json((id, caller.name().to_owned(), label, filter, tree))
}

/// A choice at the root.
#[tool]
async fn draw(Valid(shape): Valid<Shape>) -> Json<Shape> {
    Json(shape)
}

fn create_client() -> Client {
    create_module_builder(module_path!()).build().unwrap().client(parse_caller("ada"))
}

async fn get_validation_errors(tool: &str, arguments: Value) -> Value {
    let answer = create_client().call(tool, arguments).await.unwrap();
    assert!(answer.is_error(), "{answer:?}");
    serde_json::from_str::<Value>(answer.text()).unwrap()["errors"].take()
}

#[tokio::test]
async fn the_schema_comes_from_the_types_and_their_constraints() {
    let tools = create_client().request("tools/list", json!({})).await.unwrap()["tools"].take();
    let meal =
        json!({ "type": "string", "enum": ["any", "vegetarian"], "description": "`vegetarian`: No meat." });
    let guest = json!({ "age": { "type": "integer", "minimum": 0, "maximum": 120 }, "meal": meal });
    let expected = json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "minLength": 2, "description": "Who it is for." },
            "seats": { "type": "integer", "minimum": 1, "maximum": 9 },
            "email": { "type": "string", "format": "email" },
            "dry_run": { "type": "boolean", "default": false },
            "guests": { "type": "array", "default": [], "items": { "type": "object", "properties": guest, "required": ["age"] } },
        },
        "required": ["name", "seats"],
    });
    assert_eq!((&tools[0]["description"], &tools[0]["inputSchema"]), (&json!("Book a table."), &expected));
    assert_eq!(
        tools[0]["annotations"],
        json!({ "readOnlyHint": false, "destructiveHint": false, "idempotentHint": true })
    );

    let plain = &tools[2]["inputSchema"];
    assert_eq!(
        plain["properties"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["id", "label", "filter", "tree"]
    );
    assert_eq!(
        (&plain["required"], &plain["properties"]["id"]["description"]),
        (&json!(["id"]), &json!("The number."))
    );
}

#[tokio::test]
async fn schemas_omit_constructs_that_clients_reject() {
    fn check(schema: &Value) {
        let keywords = schema.as_object().unwrap_or_else(|| panic!("{schema} is no object"));
        assert!(
            keywords.get("type").is_some_and(Value::is_string)
                || schema["anyOf"].is_array()
                || schema["oneOf"].is_array(),
            "{schema}"
        );
        assert!(keywords.get("$ref").is_none() && keywords.get("default") != Some(&Value::Null), "{schema}");
        assert!(keywords.get("format").is_none_or(|format| format == "email"), "{schema}");
        let lists = ["anyOf", "oneOf", "prefixItems"]
            .into_iter()
            .filter_map(|keyword| schema[keyword].as_array())
            .flatten();
        let properties =
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
        lists
            .chain(properties)
            .chain(keywords.get("items"))
            .chain(keywords.get("additionalProperties"))
            .for_each(check);
    }
    let tools = create_client().request("tools/list", json!({})).await.unwrap()["tools"].take();
    for schema in
        tools.as_array().unwrap().iter().flat_map(|tool| [&tool["inputSchema"], &tool["outputSchema"]])
    {
        assert!(
            schema["type"] == "object" && schema["properties"].is_object() && schema["oneOf"].is_null(),
            "{schema}"
        );
        check(schema);
    }
    assert_eq!(tools[1]["inputSchema"]["properties"]["kind"]["enum"], json!(["circle", "square"]));
}

#[tokio::test]
async fn stringified_arguments_are_converted_once_and_null_is_absent() {
    let sent = json!({ "id": "890", "label": "12", "filter": "{\"a\":1}", "tree": null });
    let answer = create_client().call("look_up", sent).await.unwrap();
    assert_eq!(answer.structured(), &json!({ "result": [890, "ada", "12", { "a": 1 }, null] }));

    let sent = json!({ "name": "Bo", "seats": 2.0, "dry_run": null, "guests": "[{\"age\":\"30\"}]" });
    let booking = create_client().call("book", sent).await.unwrap();
    assert_eq!(
        (&booking.structured()["seats"], &booking.structured()["guests"][0]["age"]),
        (&json!(2), &json!(30))
    );
    assert_eq!(&serde_json::from_str::<Value>(booking.text()).unwrap(), booking.structured());

    assert_eq!(
        get_validation_errors("look_up", json!({ "id": "\"890\"" })).await,
        json!({ "id": ["must be an integer"] })
    );
    let square = create_client().call("draw", json!({ "kind": "square", "side": "4" })).await.unwrap();
    assert_eq!(square.structured(), &json!({ "kind": "square", "side": 4 }));
}

#[tokio::test]
async fn a_name_that_is_not_an_argument_is_refused_at_any_depth() {
    let misspelt = get_validation_errors(
        "book",
        json!({ "name": "Bo", "seats": 1, "dryrun": true, "guests": [{ "age": 1, "meel": "any" }] }),
    )
    .await;
    assert_eq!(
        misspelt["dryrun"],
        json!(["is not known; the fields are: name, seats, email, dry_run, guests"])
    );
    assert_eq!(misspelt["guests[0].meel"], json!(["is not known; the fields are: age, meal"]));
    // The caller comes from the call, whatever the arguments say.
    assert!(
        get_validation_errors("look_up", json!({ "id": 1, "caller": "root" })).await["caller"].is_array()
    );
}

#[tokio::test]
async fn a_route_and_a_tool_list_every_failing_field_in_the_same_words() {
    let host = Host::with_routes(create_module_builder(module_path!()).build().unwrap(), |_, config| {
        config.route("/book", web::to(book));
    });
    let http = host.agent("").http;
    let url = format!("{}/book", host.url);
    let bad = json!({ "seats": 300, "email": "nobody", "dry_run": "perhaps", "guests": [{ "age": 130 }, { "age": 3, "meal": "fish" }] });

    let from_tool = get_validation_errors("book", bad.clone()).await;
    let from_route = JsonReply::from_request(http.post(&url).json(&bad)).await;
    assert_eq!((from_route.status, &from_route.body["errors"]), (422, &from_tool));
    let failing: Vec<_> = from_tool.as_object().unwrap().keys().collect();
    assert_eq!(failing, ["dry_run", "email", "guests[0].age", "guests[1].meal", "name", "seats"]);
    assert_eq!(from_tool["name"], json!(["is required"]));
    assert_eq!(from_tool["guests[1].meal"], json!([r#"must be one of "any", "vegetarian""#]));

    assert_eq!(JsonReply::from_request(http.get(format!("{url}?name=12&seats=3"))).await.body["name"], "12");
    assert_eq!(
        JsonReply::from_request(http.post(&url).header("content-type", "application/json").body("{"))
            .await
            .status,
        400
    );
    assert_eq!(JsonReply::from_request(http.post(&url).body("{}")).await.status, 415);
}

fn any_json() -> impl Strategy<Value = Value> {
    let name = prop::sample::select(
        &["name", "seats", "email", "guests", "age", "meal", "id", "tree", "shape", "kind", "notes", ""][..],
    );
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-5..400).prop_map(Value::from),
        "[0-9a-z\\[\\]{}\"]{0,4}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 5, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((name.clone(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

#[test]
fn arbitrary_arguments_are_accepted_or_get_a_validation_error() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = create_client();
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(300)
    };
    proptest!(config, |(arguments in any_json())| for tool in ["book", "look_up", "draw"] {
        let answer = runtime.block_on(client.call(tool, arguments.clone())).unwrap();
        prop_assert!(!answer.is_error() || answer.text().starts_with(r#"{"errors":{""#), "{:?}", answer);
    });
}

#[tokio::test]
async fn large_arguments_are_read_repaired_and_refused_as_small_ones_are() {
    let long = "a \"quoted\" line\n".repeat(1000);
    for id in [json!(7), json!("7")] {
        let answer = create_client().call("look_up", json!({ "id": id, "label": long })).await.unwrap();
        assert_eq!(answer.structured()["result"], json!([7, "ada", long, null, null]));
    }
    let refused = get_validation_errors(
        "book",
        json!({ "name": long, "seats": 10, "guests": [{ "age": 1, "meel": "any" }] }),
    )
    .await;
    assert_eq!(refused.as_object().unwrap().keys().collect::<Vec<_>>(), ["guests[0].meel", "seats"]);
    assert!(
        get_validation_errors("book", json!({ "name": long, "seats": 1, "dryrun": true })).await["dryrun"]
            .is_array()
    );
}
