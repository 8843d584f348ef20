//! The first admin, and managing users in the Panel and on the command line.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::tests::support::database::TestDb;

/// Starts `mandate serve` on a database with no users, and returns the process and its setup link.
async fn start_server_with_setup_link(db: &TestDb) -> (tokio::process::Child, String) {
    let mut command = tokio::process::Command::from(db.command());
    command.arg("serve").env("MANDATE_LISTEN", "127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
    loop {
        let line = lines.next_line().await.unwrap().expect("a link is printed");
        if line.contains("http://") {
            return (server, line.trim().to_owned());
        }
    }
}

#[tokio::test]
async fn the_printed_link_creates_one_admin_with_sample_pages() {
    let db = TestDb::new();
    let (_server, link) = start_server_with_setup_link(&db).await;
    let browser = Browser::new(link.split("/panel").next().unwrap());
    browser.get("/panel/login").await.assert_contains("no users yet");
    browser.get("/panel/setup?token=guess").await.assert_status(403);

    let form = browser.get(&link).await.form("Create admin").set("password", PASSWORD);
    let second_form = Browser::new(&link).get(&link).await.form("Create admin").set("password", PASSWORD);
    form.clone().set("email", "not an address").submit().await.assert_contains("is not an email address");
    form.set("email", "first@example.com").submit().await;
    second_form
        .set("email", "second@example.com")
        .submit()
        .await
        .assert_status(403)
        .assert_contains("no longer works");

    assert_eq!(browser.get("/panel/users").await.texts("tbody tr"), ["first@example.com admin Off"]);
    let pages = TestAgent::connect(&browser, &[]).await.call("find_pages", json!({})).await;
    assert!(pages["total"].as_u64() > Some(0), "{pages}");
}

#[tokio::test]
async fn the_setup_link_expires_after_an_hour_or_when_a_user_is_created() {
    let site = TestSite::start().await;
    let path = async || {
        format!("/panel{}", start_server_with_setup_link(&site.db).await.1.split_once("/panel").unwrap().1)
    };
    let link = path().await;
    site.create_browser().get(&link).await.assert_status(200);
    site.create_user("viewer").await;
    site.run_ok(&["user", "delete", "viewer@example.com"], "").await;
    site.create_browser().get(&link).await.assert_status(403);

    let link = path().await;
    site.advance_clock(MINUTE * 59);
    site.create_browser().get(&link).await.assert_status(200);
    site.advance_clock(MINUTE);
    site.create_browser().get(&link).await.assert_status(403);
}

#[tokio::test]
async fn an_admin_manages_users_in_the_panel() {
    let site = TestSite::start().await;
    let admin = site.create_user("admin").await;
    let add =
        admin.get("/panel/users").await.form("Add user").set("password", PASSWORD).set("role", "author");
    let list = add.clone().set("email", "New@example.com").submit().await;
    add.set("email", "new@EXAMPLE.com").submit().await.assert_status(409);
    let user = site.create_browser();
    user.sign_in("new@example.com", PASSWORD).await.assert_contains("Author");
    Authenticator::set_up(site.site.now(), &user).await;

    let page = list.follow("new@example.com").await;
    page.form("Change role")
        .set("role", "editor")
        .submit()
        .await
        .assert_contains("new@example.com editor On");
    page.press("Turn off codes").await.assert_contains("new@example.com editor Off");
    page.form("Set password").set("password", "another password").submit().await;
    user.sign_in("new@example.com", "another password").await.assert_contains("Editor");
    page.press("Delete user").await.assert_not_contains("new@example.com");
}

#[tokio::test]
async fn only_admins_manage_users_and_roles() {
    let site = TestSite::start().await;
    let admin = site.create_user("admin").await;
    let editor = site.create_user("editor").await;
    let user_path = admin.get("/panel/users").await.attribute("tbody a", "href");
    for path in ["/panel/users", &user_path, "/panel/roles", "/panel/roles/edit"] {
        editor.get(path).await.assert_status(403);
    }
    let fields = [
        ("email", "x@example.com"),
        ("password", PASSWORD),
        ("role", "admin"),
        ("name", "x"),
        ("title", "X"),
    ];
    let action_paths =
        ["role", "password", "reset-codes", "delete"].map(|action| format!("{user_path}/{action}"));
    for path in action_paths.iter().map(String::as_str).chain([
        "/panel/users",
        "/panel/roles",
        "/panel/roles/viewer/delete",
    ]) {
        editor.post(path, &fields).await.assert_status(403).assert_contains("Only admins");
    }
    admin.post(&action_paths[1], &fields).await.assert_status(403).assert_contains("Account page");
}

#[tokio::test]
async fn concurrent_removals_keep_the_last_admin() {
    let site = TestSite::start().await;
    let page = site.create_user("admin").await.get("/panel/users").await.follow("admin@example.com").await;
    page.press("Delete user").await.assert_status(409).assert_contains("the last admin");
    page.form("Change role").set("role", "viewer").submit().await.assert_status(409);

    site.create_named_user("second", "admin").await;
    let (deleted, demoted) = tokio::join!(
        site.run(&["user", "delete", "admin@example.com"], ""),
        site.run(&["user", "role", "second@example.com", "editor"], ""),
    );
    assert_ne!(deleted.status.success(), demoted.status.success());
    assert_eq!(site.run_ok(&["user", "list", "--json"], "").await.matches(r#""role": "admin""#).count(), 1);
}
