//! Signing in, connecting, and the commands that manage access.

use std::fs;

use serde_json::{Value, json};

use super::times::Timings;
use crate::{
    servers::USER,
    support::{PASSWORD, agent::TestAgent, browser::Browser, database::TestDb, process::ServerProcess},
};

pub async fn measure_oauth(server: &ServerProcess, times: &mut Timings) {
    let user = Browser::new(&server.url);
    times.measure("Sign-in", user.sign_in(USER, PASSWORD)).await;
    times
        .measure("OAuth discovery", user.get("/.well-known/oauth-authorization-server"))
        .await
        .assert_status(200);
    let client = times.measure("OAuth registration", TestAgent::register(&server.url)).await;
    let consent = times.measure("Consent view", user.get(&client.authorize_url(&[]))).await;
    let redirect = times.measure("Connect", consent.press("Connect")).await;
    let agent = times.measure("OAuth code grant", client.finish_authorization(&redirect)).await;
    let agent = agent.with_tokens(&times.measure("OAuth refresh", agent.refresh()).await);
    let token = [("token", agent.refresh_token.as_str())];
    assert_eq!(times.measure("OAuth revocation", agent.post("/oauth/revoke", &token)).await.status, 200);
}

pub async fn measure_commands(db: &TestDb, server: &ServerProcess, times: &mut Timings) {
    let program = || {
        let mut program = db.command();
        program.env("MANDATE_URL", &server.url);
        program
    };
    let email = "author@example.com";
    let client =
        json!({ "client_id": "desk", "client_name": "Desk", "redirect_uris": ["http://localhost/callback"] });
    fs::write(db.dir().join("role.yml"), "title: Reader\npermissions: [content:read]\n").unwrap();
    fs::write(db.dir().join("client.json"), client.to_string()).unwrap();
    let steps: [(&str, &[&str]); 13] = [
        ("check", &[]),
        ("role set", &["reader", "role.yml"]),
        ("role show", &["reader"]),
        ("role list", &[]),
        ("user add", &[email, "--role", "author", "--password-stdin"]),
        ("user password", &[email, "--password-stdin"]),
        ("user role", &[email, "reader"]),
        ("user reset-codes", &[email]),
        ("user list", &[]),
        ("client add", &["client.json"]),
        ("client list", &[]),
        ("client remove", &["desk"]),
        ("stdio", &["--user", email]),
    ];
    for (name, rest) in steps {
        times.measure_command(program(), name, rest).await;
    }
    let listed: Vec<Value> =
        serde_json::from_str(&times.measure_command(program(), "connection list", &["--json"]).await)
            .unwrap();
    let local = listed.iter().find(|connection| connection["user"] == email).unwrap();
    times.measure_command(program(), "connection revoke", &[local["id"].as_str().unwrap()]).await;
    times.measure_command(program(), "user delete", &[email]).await;
    times.measure_command(program(), "role delete", &["reader"]).await;
}
