//! Orders, for agents and for the shop's own route.

use actix::Addr;
use actix_web::web::{Data, ReqData};
use diesel::prelude::*;
use mandate::{Caller, Error, Json, Result, Valid, prompt, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    store::{ShopDb, orders},
    warehouse::{Take, Warehouse},
};

#[derive(Serialize, JsonSchema, Queryable)]
pub struct Order {
    id: i64,
    sku: String,
    quantity: i64,
    placed_by: String,
    /// How often it has been refunded.
    refunds: i64,
}

#[derive(Deserialize, JsonSchema, garde::Validate)]
pub struct NewOrder {
    /// The product, as `shop://stock` names it.
    #[garde(length(min = 1, max = 32))]
    sku: String,
    #[garde(range(min = 1, max = 99))]
    quantity: u32,
}

fn find(conn: &mut SqliteConnection, id: i64) -> Result<Order> {
    orders::table
        .find(id)
        .first(conn)
        .optional()?
        .ok_or_else(|| Error::not_found(format!("There is no order {id}.")))
}

/// Get an order by its number.
#[tool(permission = "orders:read", read_only)]
async fn get_order(id: i64, db: ShopDb) -> Result<Json<Order>> {
    db.read(move |conn| find(conn, id)).await.map(Json)
}

/// Place an order.
#[tool(permission = "orders:place")]
async fn place_order(
    Valid(NewOrder { sku, quantity }): Valid<NewOrder>,
    caller: Caller,
    db: ShopDb,
    warehouse: Data<Addr<Warehouse>>,
) -> Result<Json<Order>> {
    let row = (
        orders::sku.eq(sku.clone()),
        orders::quantity.eq(i64::from(quantity)),
        orders::placed_by.eq(caller.name().to_owned()),
    );
    let tx = db.begin().await?;
    let order = tx.run(|conn| Ok(diesel::insert_into(orders::table).values(row).get_result(conn)?)).await?;
    // If the warehouse refuses, the order is rolled back.
    warehouse.send(Take(sku, quantity)).await??;
    tx.commit().await?;
    Ok(Json(order))
}

/// `POST /orders`, which takes the same type and refuses bad input in the same words.
pub async fn post(
    caller: Option<ReqData<Caller>>,
    order: Valid<NewOrder>,
    db: Data<ShopDb>,
    warehouse: Data<Addr<Warehouse>>,
) -> Result<Json<Order>> {
    let caller = caller.ok_or_else(|| Error::forbidden("Sign in first."))?.into_inner();
    caller.require("orders:place")?;
    place_order(order, caller, ShopDb::clone(&db), warehouse).await
}

/// Refund an order. A manager has to approve it.
#[tool(permission = "orders:refund", review = "orders:approve", summary = describe_refund(&db, id).await?)]
async fn refund_order(id: i64, reason: String, db: ShopDb) -> Result<String> {
    db.write(move |conn| {
        diesel::update(orders::table.find(find(conn, id)?.id))
            .set(orders::refunds.eq(orders::refunds + 1))
            .execute(conn)?;
        Ok(format!("Order {id} is refunded: {reason}"))
    })
    .await
}

async fn describe_refund(db: &ShopDb, id: i64) -> Result<String> {
    let Order { quantity, sku, .. } = db.read(move |conn| find(conn, id)).await?;
    Ok(format!("Refund order {id}: {quantity} × {sku}"))
}

/// Draft a reply to a customer's complaint.
#[prompt(permission = "orders:read")]
fn answer_complaint(order: i64, complaint: String) -> String {
    format!("Look up order {order}, and draft a short, kind reply to this complaint: {complaint}")
}
