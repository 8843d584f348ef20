//! A server checks its items when it is built.

use std::sync::atomic::{AtomicUsize, Ordering};

use mandate::{Resource, Valid, tool};
use serde_json::json;

use crate::support::host::{create_module_builder, parse_caller};

static SCHEMAS: AtomicUsize = AtomicUsize::new(0);

#[derive(serde::Deserialize, garde::Validate)]
struct Counted {}

impl schemars::JsonSchema for Counted {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Counted".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        SCHEMAS.fetch_add(1, Ordering::SeqCst);
        schemars::json_schema!({ "type": "object" })
    }
}

/// Counts how often its schema is made.
#[tool]
async fn counted(_: Valid<Counted>) {}

#[tokio::test]
async fn the_catalog_is_built_once() {
    let client = create_module_builder(module_path!()).build().unwrap().client(parse_caller("ada"));
    for _ in 0..2 {
        assert!(!client.call("counted", json!({})).await.unwrap().is_error());
        assert_eq!(SCHEMAS.load(Ordering::SeqCst), 1);
    }
}

/// Refund an order.
#[tool(manual, permission = "orders:refund", review)]
async fn refund() {}

/// Has no schema of the type `object`.
#[tool(manual)]
async fn echo() {}

#[test]
fn a_bad_declaration_fails_the_build() {
    let build_error =
        |item: mandate::Item| create_module_builder("nowhere").with(item).build().err().unwrap().to_string();
    assert!(build_error(refund_tool().into()).contains("needs `Builder::site`"));
    assert!(
        build_error(echo_tool().input_schema(json!({ "type": "string" })).into()).contains("type `object`")
    );
    assert!(build_error(echo_tool().review(None).into()).contains("must name the permission"));
    assert!(
        build_error(Resource::text("notes://{open", "notes", "Notes.", "").into()).contains("in its URI")
    );
}
