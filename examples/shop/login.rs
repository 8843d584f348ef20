//! The shop's own staff and sign-in, and the two traits that show them to Mandate.

use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    body::MessageBody,
    dev::{ServiceRequest, ServiceResponse},
    http::header,
    middleware::Next,
    web::{self, Data, Form, Html, Query, ReqData},
};
use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use diesel::prelude::*;
use mandate::{
    Account, Caller, Conn, Consent, Directory, Error, PermissionInfo, Result, Role, Secret, Site, UserId,
    panel::{Login, SignedIn},
};
use serde::Deserialize;

use crate::store::{Pool, ShopDb, sessions, staff};

pub const CLERK: &str = "clerk@shop.example";
const MANAGER: &str = "manager@shop.example";

fn hash(password: &Secret) -> Result<String> {
    Ok(Argon2::default().hash_password(password.expose().as_bytes())?.to_string())
}

pub fn add_first_staff(conn: &mut SqliteConnection) -> Result<()> {
    if staff::table.count().get_result::<i64>(conn)? > 0 {
        return Ok(());
    }
    let password = std::env::var("SHOP_PASSWORD").map(Secret::from).unwrap_or_else(|_| {
        let password = Secret::generate();
        eprintln!("Sign in as {CLERK} or {MANAGER} with the password {}", password.expose());
        password
    });
    for (email, role) in [(CLERK, "clerk"), (MANAGER, "manager")] {
        let row = (staff::email.eq(email), staff::role.eq(role), staff::password_hash.eq(hash(&password)?));
        diesel::insert_into(staff::table).values(row).execute(conn)?;
    }
    Ok(())
}

pub fn account(conn: &mut SqliteConnection, email: &str) -> Result<Option<Account>> {
    let Some(role) = staff::table.find(email).select(staff::role).first::<String>(conn).optional()? else {
        return Ok(None);
    };
    let admin = role == "manager";
    let role = match role.as_str() {
        "manager" => Role::new("Manager", ["orders:read", "orders:place", "orders:refund", "orders:approve"]),
        "clerk" => Role::new("Clerk", ["orders:read", "orders:place", "orders:refund"]),
        _ => Role::new("Trainee", ["orders:read"]),
    };
    Ok(Some(Account { id: email.into(), name: email.to_owned(), role, admin }))
}

/// Who the shop's users are.
pub struct Staff(pub Pool);

impl Directory for Staff {
    /// `orders:approve` is not among them, so no agent can have it.
    fn permissions(&self) -> Vec<PermissionInfo> {
        vec![
            PermissionInfo::new("orders:read", "Read orders", Consent::Always),
            PermissionInfo::new("orders:place", "Place orders", Consent::Ticked),
            PermissionInfo::new("orders:refund", "Ask for refunds", Consent::Unticked),
        ]
    }

    fn account(&self, _: &mut Conn, id: &UserId) -> Result<Option<Account>> {
        account(&mut *self.0.get()?, id.as_str())
    }
}

/// How they sign in.
pub struct ShopLogin;

impl Login for ShopLogin {
    async fn signed_in(&self, request: &HttpRequest) -> Result<Option<SignedIn>> {
        Ok(request.extensions().get::<SignedIn>().cloned())
    }

    fn login_url(&self, return_to: &str) -> String {
        format!(
            "/login?next={}",
            url::form_urlencoded::byte_serialize(return_to.as_bytes()).collect::<String>()
        )
    }
}

/// Resolves the session cookie, for every route. On `/mcp` too, the `Caller` that it leaves is who calls.
pub async fn identify(
    db: Data<ShopDb>,
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    if let Some(id) = request.request().cookie_0_18("shop").map(|cookie| cookie.value().to_owned()) {
        let session = id.clone();
        let found = db.read(move |conn| {
            let email: Option<String> =
                sessions::table.find(id).select(sessions::email).first(conn).optional()?;
            email.map_or(Ok(None), |email| account(conn, &email))
        });
        if let Some(account) = found.await? {
            request.extensions_mut().insert(account.caller());
            request.extensions_mut().insert(SignedIn::new(account.id, session));
        }
    }
    next.call(request).await
}

pub fn routes(config: &mut web::ServiceConfig) {
    const FORM: &str = r#"<!doctype html><html lang="en"><title>The shop</title><form method="post">
        <label>Email <input name="email"></label> <label>Password <input name="password" type="password"></label>
        <button>Sign in</button></form>"#;
    config.service(web::resource("/login").get(|| async { Html::new(FORM) }).post(sign_in));
    config.route("/password", web::post().to(change_password));
}

#[derive(Deserialize)]
struct Credentials {
    email: String,
    password: Secret,
}

#[derive(Deserialize)]
struct Destination {
    next: Option<String>,
}

async fn sign_in(
    db: Data<ShopDb>,
    Query(to): Query<Destination>,
    Form(typed): Form<Credentials>,
) -> Result<HttpResponse> {
    let Credentials { email, password } = typed;
    let stored = staff::table.find(email.clone()).select(staff::password_hash);
    let stored: String = db.read(move |conn| Ok(stored.first(conn).optional()?)).await?.unwrap_or_default();
    let verified =
        web::block(move || Argon2::default().verify_password(password.expose().as_bytes(), stored.as_str()));
    verified.await?.map_err(|_| Error::forbidden("The email address or the password is wrong."))?;

    let session = Secret::generate();
    let row = (sessions::id.eq(session.expose().to_owned()), sessions::email.eq(email));
    db.write(|conn| Ok(diesel::insert_into(sessions::table).values(row).execute(conn)?)).await?;
    // Only Mandate's own pages send people here, and no other place is followed.
    let next = to.next.filter(|next| next.starts_with("/panel/") || next.starts_with("/oauth/"));
    Ok(HttpResponse::SeeOther()
        .insert_header((
            header::SET_COOKIE,
            format!("shop={}; HttpOnly; SameSite=Lax; Path=/", session.expose()),
        ))
        .insert_header((header::LOCATION, next.as_deref().unwrap_or("/panel/agents")))
        .finish())
}

async fn change_password(
    db: Data<ShopDb>,
    site: Data<Site>,
    caller: Option<ReqData<Caller>>,
    password: web::Json<Secret>,
) -> Result<&'static str> {
    let id = caller.ok_or_else(|| Error::forbidden("Sign in first."))?.id().clone();
    let (email, hash) = (id.to_string(), web::block(move || hash(&password)).await??);
    db.write(move |conn| {
        diesel::delete(sessions::table.filter(sessions::email.eq(&email))).execute(conn)?;
        Ok(diesel::update(staff::table.find(email)).set(staff::password_hash.eq(hash)).execute(conn)?)
    })
    .await?;
    site.credentials_changed(id).await?;
    Ok("Changed. Sign in and connect your agents again.")
}
