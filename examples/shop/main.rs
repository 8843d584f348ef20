//! A shop with its own routes, sign-in, diesel pool and actor, that lets agents in through Mandate.
//!
//! It keeps `shop.db` and `mandate.db` in the current folder. At its first start it adds a clerk
//! and a manager, with the password in `SHOP_PASSWORD` or else a random one that it prints.

mod login;
mod orders;
mod store;
mod warehouse;

use actix::Actor;
use actix_web::{App, HttpServer, middleware::from_fn, web};
use mandate::{Db, Mandate, Result, Settings, Site};

#[actix_web::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let settings = Settings::from_env()?;
    let pool = store::open("shop.db")?;
    login::add_first_staff(&mut *pool.get()?)?;
    let db = Db::new(pool.clone())?;

    let site = Site::open("The shop", settings.clone(), login::Staff(pool.clone())).await?;
    let warehouse = warehouse::Warehouse::default().start();
    let mandate = Mandate::builder("shop", "1.0.0")
        .instructions("Look up and place orders. A refund waits for a manager.")
        .site(&site)
        .db(db.clone())
        .state(warehouse.clone())
        .build()?;
    warehouse.do_send(warehouse::Announce(mandate.clone()));

    if std::env::args().any(|argument| argument == "stdio") {
        let clerk = login::account(&mut *pool.get()?, login::CLERK)?
            .ok_or_else(|| mandate::Error::not_found("The clerk is gone."))?;
        return mandate.serve_stdio(clerk.caller()).await;
    }

    let handle = mandate.clone();
    let server = HttpServer::new(move || {
        App::new()
            .app_data(web::Data::new(db.clone()))
            .app_data(web::Data::new(warehouse.clone()))
            .wrap(from_fn(login::identify))
            .configure(login::routes)
            .route("/orders", web::post().to(orders::post))
            .configure(mandate.mount(login::ShopLogin))
    });
    let stop = async move {
        let _ = actix_web::rt::signal::ctrl_c().await;
        handle.shutdown().await;
    };
    Ok(server.h1_allow_half_closed(false).shutdown_signal(stop).bind(settings.listen)?.run().await?)
}
