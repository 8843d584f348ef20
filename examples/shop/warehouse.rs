//! The shop's own actor. Tools message it, and it tells Mandate when the stock changes.

use std::collections::BTreeMap;

use actix::prelude::*;
use mandate::{Error, Json, Mandate, Result, State, resource};

const STOCK_URI: &str = "shop://stock";

pub struct Warehouse {
    stock: BTreeMap<String, u32>,
    mandate: Option<Mandate>,
}

impl Default for Warehouse {
    fn default() -> Self {
        Self { stock: [("kettle".into(), 40), ("teapot".into(), 25)].into(), mandate: None }
    }
}

impl Actor for Warehouse {
    type Context = Context<Self>;
}

/// Announce changes through this server.
#[derive(Message)]
#[rtype("()")]
pub struct Announce(pub Mandate);

impl Handler<Announce> for Warehouse {
    type Result = ();

    fn handle(&mut self, Announce(mandate): Announce, _: &mut Context<Self>) {
        self.mandate = Some(mandate);
    }
}

/// Take so many of a product off the shelf.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct Take(pub String, pub u32);

impl Handler<Take> for Warehouse {
    type Result = Result<()>;

    fn handle(&mut self, Take(sku, quantity): Take, _: &mut Context<Self>) -> Result<()> {
        let left =
            self.stock.get_mut(&sku).ok_or_else(|| Error::field("sku", "is not a product of this shop"))?;
        *left = left
            .checked_sub(quantity)
            .ok_or_else(|| Error::field("quantity", format!("only {left} are in stock")))?;
        self.mandate.iter().for_each(|mandate| mandate.resource_updated(STOCK_URI));
        Ok(())
    }
}

#[derive(Message)]
#[rtype("BTreeMap<String, u32>")]
struct Count;

impl Handler<Count> for Warehouse {
    type Result = MessageResult<Count>;

    fn handle(&mut self, _: Count, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.stock.clone())
    }
}

/// How many of each product are in stock.
#[resource(uri = "shop://stock", permission = "orders:read")]
async fn stock(warehouse: State<Addr<Warehouse>>) -> Result<Json<BTreeMap<String, u32>>> {
    Ok(Json(warehouse.send(Count).await?))
}
