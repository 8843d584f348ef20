//! Single sign-on against a mock that sends the claims which each provider documents.

use std::sync::Arc;

use axum::{Router, extract::Request};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;

use super::{mock::serve_router, *};
use crate::config::Oidc;

const CLIENT_ID: &str = "mandate";
const CLIENT_SECRET: &str = "a client secret, which also signs the ID token";
const EMAIL: &str = "new@example.com";

/// Signs in through a provider whose ID token has `claims`, and whose UserInfo has `user_info`.
/// Returns the text of the refusal unless the user is then signed in.
async fn sign_in_with_claims(
    mut claims: Value,
    mut user_info: Value,
    trusts_email: bool,
) -> Result<(), String> {
    let responses = Arc::new(Mutex::new(json!({})));
    let served = Arc::clone(&responses);
    let respond = move |request: Request| {
        std::future::ready((
            [("content-type", "application/json")],
            served.lock()[request.uri().path()].to_string(),
        ))
    };
    let issuer = serve_router(Router::new().fallback(respond)).await;
    user_info["sub"] = "subject".into();
    *responses.lock() = json!({
        "/.well-known/openid-configuration": {
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"),
            "userinfo_endpoint": format!("{issuer}/userinfo"),
            "jwks_uri": format!("{issuer}/keys"),
            "response_types_supported": ["code"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["HS256"],
        },
        "/keys": { "keys": [] },
        "/userinfo": user_info,
    });
    let oidc = Oidc {
        issuer: issuer.clone(),
        client_id: CLIENT_ID.into(),
        client_secret: Some(CLIENT_SECRET.into()),
        new_user_role: Some("author".into()),
        trusts_email,
    };
    let site = TestSite::with_config(|config| config.oidc = Some(oidc)).await;
    site.create_user("admin").await;
    let browser = site.create_browser();
    let authorization_url = browser.get("/panel/oidc").await.location();

    let now = site.site.now().millis() / 1000;
    let nonce = get_query_parameter(&authorization_url, "nonce");
    let defaults = json!({ "iss": issuer, "sub": "subject", "aud": CLIENT_ID, "iat": now, "exp": now + 60, "nonce": nonce });
    for (name, value) in defaults.as_object().unwrap() {
        claims.as_object_mut().unwrap().entry(name).or_insert(value.clone());
    }
    let key = EncodingKey::from_secret(CLIENT_SECRET.as_bytes()).unwrap();
    let id_token = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key).unwrap();
    responses.lock()["/token"] =
        json!({ "access_token": "token", "token_type": "Bearer", "id_token": id_token });
    let state = get_query_parameter(&authorization_url, "state");
    let response = browser.get(&format!("/panel/oidc/callback?code=code&state={state}")).await;
    let is_signed_in = browser.get("/panel/account").await.body.contains(EMAIL);
    is_signed_in.then_some(()).ok_or_else(|| response.text())
}

#[tokio::test]
async fn each_providers_claims_create_an_account() {
    let verified = json!({ "email": EMAIL, "email_verified": true });
    for (provider, claims, user_info) in [
        ("Google", json!({ "azp": CLIENT_ID, "email": EMAIL, "email_verified": true }), json!({})),
        ("Zitadel", json!({ "aud": ["project", CLIENT_ID], "azp": CLIENT_ID }), verified.clone()),
        ("Okta", json!({ "email": EMAIL }), verified),
        ("Cognito", json!({ "email": EMAIL, "email_verified": "true" }), json!({})),
        (
            "Auth0",
            json!({ "email": EMAIL, "email_verified": true, "updated_at": "2027-01-02T10:15:00.000Z" }),
            json!({}),
        ),
    ] {
        assert_eq!(sign_in_with_claims(claims, user_info, false).await, Ok(()), "{provider}");
    }
}

#[tokio::test]
async fn an_unverified_address_is_explained_and_can_be_trusted_by_a_setting() {
    for (provider, claims) in [
        ("Entra", json!({ "email": EMAIL })),
        ("authentik", json!({ "email": EMAIL, "email_verified": false })),
    ] {
        let refusal = sign_in_with_claims(claims.clone(), claims.clone(), false).await.unwrap_err();
        assert!(refusal.contains("MANDATE_OIDC_TRUST_EMAIL"), "{provider}: {refusal}");
        assert_eq!(sign_in_with_claims(claims.clone(), claims, true).await, Ok(()), "{provider}");
    }
    let refusal = sign_in_with_claims(json!({}), json!({}), true).await.unwrap_err();
    assert!(refusal.contains("no `email` claim"), "{refusal}");
}

#[tokio::test]
async fn a_token_that_was_issued_to_another_client_is_refused() {
    for mut claims in [
        json!({ "aud": "other" }),
        json!({ "aud": ["other", CLIENT_ID] }),
        json!({ "aud": ["other", CLIENT_ID], "azp": "other" }),
    ] {
        claims["email"] = EMAIL.into();
        let refusal = sign_in_with_claims(claims, json!({}), true).await.unwrap_err();
        assert!(refusal.contains("Single sign-on failed"), "{refusal}");
    }
}
