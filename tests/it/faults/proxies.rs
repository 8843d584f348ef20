//! TLS: by the server itself, and by nginx with the configuration that the manual gives.

use super::*;
use crate::support::{
    PASSWORD,
    agent::get_query_parameter,
    host::{EventReader, wait_until_some},
};

/// Makes `cert.pem` and `key.pem` for loopback, and a browser at `url` that trusts them.
fn create_certificate_and_browser(db: &TestDb, url: &str) -> Browser {
    let path = |name| db.dir().join(name).display().to_string();
    let names = "subjectAltName=DNS:localhost,IP:127.0.0.1";
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -addext basicConstraints=CA:FALSE";
    run_program(
        "openssl",
        &[
            new.split(' ').collect(),
            vec!["-addext", names, "-out", &path("cert.pem"), "-keyout", &path("key.pem")],
        ]
        .concat(),
    );
    let certificate = reqwest::Certificate::from_pem(&std::fs::read(path("cert.pem")).unwrap()).unwrap();
    Browser::with_client_options(url, |client| client.add_root_certificate(certificate))
}

async fn exercise_site(browser: &Browser) {
    let login =
        wait_until_some(async || browser.client.get(browser.url("/panel/login")).send().await.ok()).await;
    let header = |name| login.headers()[name].to_str().unwrap();
    assert!(header("set-cookie").starts_with("__Host-") && header("set-cookie").contains("; Secure"));
    assert!(
        header("strict-transport-security").starts_with("max-age=")
            && header("content-security-policy").starts_with("default-src 'none'")
    );

    browser.sign_in(EMAIL, PASSWORD).await;
    let agent = TestAgent { http: browser.client.clone(), ..TestAgent::with_client_id(&browser.base, "") }
        .register_client()
        .await;
    let long_state = "s".repeat(3600);
    let consent = browser.get(&agent.authorize_url(&[("state", &long_state)])).await;
    let redirect =
        consent.form("Connect").set_all("permission", &["content:prepare", "content:publish"]).submit().await;
    assert_eq!(get_query_parameter(&redirect.location(), "state"), long_state);
    let agent = agent.finish_authorization(&redirect).await;
    let mut events = EventReader::open(agent.build_request(
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": ["page:///news"] } }),
    ))
    .await;
    // A proxy that buffered would hold both of these back until the stream ends.
    assert_eq!(events.next_method().await, "notifications/subscriptions/acknowledged");
    agent
        .call(
            "publish_changes",
            build_version_arguments(
                &agent.call("create_page", build_page_arguments("/news", &"long ".repeat(300_000))).await,
            ),
        )
        .await;
    assert_eq!(events.next_method().await, "notifications/resources/updated");
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn the_server_terminates_tls_and_trusts_a_private_root_from_the_environment() {
    let db = TestDb::sqlite();
    let port = find_free_port();
    db.add_user(EMAIL, "admin");
    let browser = create_certificate_and_browser(&db, &format!("https://127.0.0.1:{port}"));
    let mut command = db.command();
    command.arg("serve").envs([("MANDATE_TLS_CERT", "cert.pem"), ("MANDATE_TLS_KEY", "key.pem")]);
    let _node = ServerProcess::start_at(([127, 0, 0, 1], port).into(), &mut command).await;
    exercise_site(&browser).await;

    // The check asks the site's own URL with the client that also serves single sign-on and webhooks.
    let is_reachable = |roots: &[(&str, &str)]| {
        let mut check = db.command();
        check.arg("check").env("MANDATE_URL", &browser.base).envs(roots.iter().copied());
        String::from_utf8(check.output().unwrap().stdout).unwrap().contains("ok     agents")
    };
    assert!(!is_reachable(&[]));
    assert!(is_reachable(&[("SSL_CERT_FILE", "cert.pem")]));
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn the_manuals_nginx_configuration_carries_sign_in_oauth_and_streams() {
    let db = TestDb::sqlite();
    let port = find_free_port();
    db.add_user(EMAIL, "admin");
    let browser = create_certificate_and_browser(&db, &format!("https://localhost:{port}"));
    let node = ServerProcess::start(
        build_serve_command(&db)
            .envs([("MANDATE_URL", &*browser.base), ("MANDATE_TRUSTED_PROXIES", "127.0.0.1")]),
    )
    .await;

    let manual = include_str!("../../../docs/deployment.md");
    let server = manual.split_once("```nginx\n").unwrap().1.split_once("```").unwrap().0;
    let server = server
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("/etc/ssl/example.com/", &format!("{}/", db.dir().display()))
        .replace("http://127.0.0.1:8080", &node.url);
    let configuration = format!(
        "daemon off; master_process off; pid pid; error_log stderr; events {{}} http {{ access_log off; {server} }}"
    );
    std::fs::write(db.dir().join("nginx.conf"), configuration).unwrap();
    let _nginx = ServerProcess::start_at(
        ([127, 0, 0, 1], port).into(),
        Command::new("nginx").arg("-p").arg(db.dir()).args(["-c", "nginx.conf"]),
    )
    .await;
    exercise_site(&browser).await;
}
