//! The pages where a person approves or rejects a held call.

use actix_web::{
    HttpResponse,
    web::{self, Data, Path},
};
use askama::Template;
use serde_json::Value;

use super::{Form, NoFields, PageContext, RouteTable, UserContext};
use crate::{
    actors::site::run_approved,
    approvals::{self, HeldCall},
    error::Result,
    server::Mandate,
};

pub(crate) fn list_routes() -> RouteTable {
    vec![
        ("/panel/changes/held/{id}", web::get().to(show_held_call)),
        ("/panel/changes/held/{id}/approve", web::post().to(approve_held_call)),
        ("/panel/changes/held/{id}/discard", web::post().to(discard_held_call)),
    ]
}

#[derive(Template)]
#[template(path = "held/call.html")]
struct HeldCallPage<'a> {
    view: &'a PageContext,
    call: &'a HeldCall,
    can_decide: bool,
    arguments: Vec<(String, String)>,
    /// The text of the result, and whether it is an error.
    result: Option<(String, bool)>,
}

async fn show_held_call(user: UserContext, id: Path<String>) -> Result<HttpResponse> {
    let call = user
        .read(move |conn, site, account| approvals::find_held_call(conn, site, &account.caller(), &id))
        .await?;
    let arguments = match serde_json::from_str(&call.arguments)? {
        Value::Object(arguments) => {
            arguments.into_iter().map(|(name, value)| (name, format!("{value:#}"))).collect()
        }
        other => vec![("arguments".to_owned(), other.to_string())],
    };
    let result = call.result().map(|result| {
        let blocks = result.get("content").and_then(Value::as_array).into_iter().flatten();
        let texts: Vec<_> = blocks.filter_map(|block| block.get("text")?.as_str()).collect();
        (texts.join("\n"), result.contains_key("isError"))
    });
    user.render(&HeldCallPage {
        view: &user,
        can_decide: call.can_be_decided_by(&user.caller()),
        call: &call,
        arguments,
        result,
    })
}

async fn approve_held_call(
    user: UserContext,
    mandate: Data<Mandate>,
    id: Path<String>,
    _: Form<NoFields>,
) -> Result<HttpResponse> {
    let call = user
        .read(move |conn, site, account| approvals::find_held_call(conn, site, &account.caller(), &id))
        .await?;
    run_approved(mandate.server_state(), user.caller(), call.id.clone()).await?;
    user.redirect(&call.path())
}

async fn discard_held_call(user: UserContext, id: Path<String>, _: Form<NoFields>) -> Result<HttpResponse> {
    user.write(move |conn, site, account| {
        let caller = account.caller();
        approvals::find_held_call(conn, site, &caller, &id)?.discard(conn, site, &caller)
    })
    .await?;
    user.redirect_with_notice("/panel/changes", "The call was discarded. It did not run.")
}
