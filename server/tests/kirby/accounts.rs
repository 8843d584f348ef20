//! Kirby's accounts and roles.

use super::*;
use crate::tests::support::authenticator::Authenticator;

const TOTP_KEY: &str = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ";
const SECRETS: &str = "site/accounts/editor/.htpasswd";
const ROLE: &str = "site/blueprints/users/editor.yml";

async fn get_permissions(agent: &TestAgent) -> Value {
    agent.call("get_site", json!({})).await["permissions"].take()
}

async fn get_users_page(site: &KirbySite) -> String {
    sign_in(&site.site, "admin").await.get("/panel/users").await.text()
}

#[tokio::test]
async fn a_password_is_compared_as_kirby_hashed_it() {
    let site = KirbySite::start(&[]).await;
    site.directory.write(SECRETS, "$2y$10$NCY/Y6qf/FoCtoopqlYsFuwCofCn0hax4XpqPuQrjuLkQmHP.Il8.\r\n");
    let try_password =
        async |password| site.site.create_browser().sign_in("ED\u{49}TOR@example.com", password).await;
    try_password("correct horse \u{fb01} ü battery").await.assert_not_contains("is wrong");
    try_password("correct horse fi ü battery").await.assert_contains("is wrong");
    // It is that of the account whose hash is the decoy.
    site.site.create_browser().sign_in("nobody@example.com", PASSWORD).await.assert_contains("is wrong");
}

#[tokio::test]
async fn new_one_time_codes_end_connections_and_are_required() {
    let site = KirbySite::start(&[]).await;
    site.directory.write(SECRETS, format!("{PASSWORD_HASH}\n{{\"totp\":\"{TOTP_KEY}\"}}"));
    assert_eq!(site.agent.get_status().await, 401);

    let totp = crate::accounts::codes::parse_totp_key(TOTP_KEY).unwrap();
    let code = Authenticator { totp, recovery_codes: Vec::new() }.code(site.site.site.now());
    let form = site.site.create_browser().sign_in("editor@example.com", PASSWORD).await.form("Sign in");
    form.set("code", &code).submit().await.assert_contains("Sign out");
}

#[tokio::test]
async fn a_changed_password_ends_connections_and_sign_ins_for_good() {
    let site = KirbySite::start(&[]).await;
    site.directory.write(SECRETS, OTHER_PASSWORD_HASH);
    assert_eq!(site.agent.get_status().await, 401);
    site.directory.write(SECRETS, PASSWORD_HASH);
    assert_eq!(site.agent.get_status().await, 401);
    assert_eq!(site.editor.get("/panel/account").await.url.path(), "/panel/login");
}

#[tokio::test]
async fn an_account_that_was_deleted_while_mandate_was_down_is_gone_at_start() {
    let ImportedSite { directory, site, mut agent, .. } = KirbySite::start(&[]).await.0;
    let db = site.db.clone();
    let url = site.site.url().clone();
    site.stop().await;
    std::fs::remove_dir_all(directory.join("site/accounts/editor")).unwrap();
    let site = TestSite::start_on_database(db, Default::default(), |config| {
        config.url = Some(url);
        configure(&directory)(config);
    })
    .await;
    assert!(!site.run_ok(&["user", "list"], "").await.contains("editor@"));
    agent.base = site.url.clone();
    assert_eq!(agent.get_status().await, 401);
}

#[tokio::test]
async fn a_missing_directory_refuses_its_users_and_deletes_nothing() {
    let site = KirbySite::start(&[]).await;
    let local_admin = site.site.create_named_user("local", "admin").await;
    let [present, absent] = ["site/accounts", "site/elsewhere"].map(|name| site.directory.join(name));
    std::fs::rename(&present, &absent).unwrap();
    assert_ne!(site.agent.get_status().await, 200);
    assert_eq!(site.editor.get("/panel/pages").await.url.path(), "/panel/login");
    site.site
        .create_browser()
        .sign_in("admin@example.com", PASSWORD)
        .await
        .assert_contains("cannot be used here now");
    local_admin.get("/panel/users").await.assert_contains("MANDATE_KIRBY_ACCOUNTS_DIR");

    std::fs::rename(&absent, &present).unwrap();
    assert_eq!(site.agent.get_status().await, 200);
    assert_eq!(site.editor.get("/panel/pages").await.url.path(), "/panel/pages");
}

#[tokio::test]
async fn a_server_without_the_setting_refuses_the_copied_accounts() {
    let ImportedSite { site, .. } = KirbySite::start(&[]).await.0;
    let db = site.db.clone();
    site.stop().await;
    let site = TestSite::start_on_database(db, Default::default(), |_| ()).await;
    site.create_browser()
        .sign_in("editor@example.com", PASSWORD)
        .await
        .assert_contains("cannot be used here now");
}

#[tokio::test]
async fn the_admin_is_told_why_an_account_cannot_sign_in() {
    let site = KirbySite::start(&[]).await;
    site.site.create_named_user("twin", "viewer").await;
    for id in ["computed", "conditional", "nopassword", "twin"] {
        write_account(&site.directory, id, "editor");
    }
    write_account(&site.directory, "stranger", "plugin-role");
    site.directory.write(
        "site/accounts/computed/index.php",
        "<?php return ['email' => 'a@example.com', 'role' => 'ad' . 'min'];",
    );
    let conditional =
        "<?php if (true) { return []; } return ['email' => 'b@example.com', 'role' => 'admin'];";
    site.directory.write("site/accounts/conditional/index.php", conditional);
    site.directory.write("site/accounts/nopassword/.htpasswd", "");
    wait_until("the issues", async || get_users_page(&site).await.matches("cannot sign in").count() == 4)
        .await;
    let page = get_users_page(&site).await;
    assert_contains(&page, "computed cannot sign in: index.php has no literal `role`");
    assert_contains(&page, "conditional cannot sign in: index.php cannot be read");
    assert_contains(&page, "of nopassword@example.com does not start with a bcrypt hash");
    assert_contains(&page, "another account has its address, twin@example.com");
    assert_contains(
        &page,
        "plugin-role has no permissions here: there is no blueprint users/plugin-role.yml",
    );
}

#[tokio::test]
async fn a_second_factor_that_kirby_requires_is_not_skipped() {
    let site = KirbySite::start(&[]).await;
    let cases = [
        (
            "// A 'quote\nreturn array('hooks' => ['a' => function () { return [1, 2]; }], 'auth.methods' => ['password' => ['2fa' => true]]);",
            false,
        ),
        (
            "function f() { return 1; } if (f()) { f(); } return ['auth' => ['methods' => ['code', 'password']]];",
            true,
        ),
        ("return ['auth' => require 'auth.php'];", false),
        ("return ['debug' => getenv('DEBUG')];", true),
        ("$options = []; return $options;", false),
        ("return [];", true),
        ("return ['auth' => ['methods' => 'password-reset']];", false),
    ];
    for (code, takes_password) in cases {
        site.directory.write("site/config/config.example.com.php", format!("<?php\n{code}"));
        wait_until(code, async || (site.agent.get_status().await == 200) == takes_password).await;
    }
}

#[tokio::test]
async fn a_changed_role_applies_from_the_next_call() {
    let site = KirbySite::start(&[]).await;
    let cases = [
        (
            "permissions:\n  pages:\n    *: false\n    access: true\n    list: true\n    read: true\n  files: no\n  site: false",
            json!(["content:read"]),
        ),
        (
            "permissions: {pages: {delete: false}, files: {delete: false}}",
            json!(["content:prepare", "content:publish", "content:read"]),
        ),
        (
            "permissions:\n  johannschopplich.copilot: {agentsPublish: false, agentsDelete: false}",
            json!(["content:prepare", "content:read"]),
        ),
    ];
    for (role, expected) in cases {
        site.directory.write(ROLE, role);
        assert_eq!(get_permissions(&site.agent).await, expected, "{role}");
    }
    for role in [
        "permissions: {access: {panel: false}}",
        "permissions: {access: {copilot-agents: false}}",
        "permissions: false",
        "permissions: {pages: maybe}",
        "extends: users/missing",
        "a: [",
    ] {
        site.directory.write(ROLE, role);
        assert_ne!(site.agent.get_status().await, 200, "{role}");
    }
    write_account(&site.directory, "editor", "admin");
    wait_until("the agent works again", async || site.agent.get_status().await == 200).await;
}

#[tokio::test]
async fn a_kirby_account_is_edited_only_in_kirby() {
    let site = KirbySite::start(&[]).await;
    let commands: [&[&str]; 5] = [
        &["user", "role", "editor@example.com", "admin"],
        &["user", "password", "editor@example.com", "--password-stdin"],
        &["user", "reset-codes", "editor@example.com"],
        &["user", "delete", "editor@example.com"],
        &["user", "add", "new@example.com", "--role", "kirby:editor", "--password-stdin"],
    ];
    for command in commands {
        assert_contains(
            &String::from_utf8_lossy(&site.site.run(command, "long enough").await.stderr),
            "Kirby",
        );
    }
    assert_eq!(site.agent.get_status().await, 200);
    site.editor.get("/panel/account").await.assert_contains("in Kirby").assert_not_contains("New password");
}

#[tokio::test]
async fn role_set_takes_a_role_of_kirbys() {
    let site = TestSite::start().await;
    site.set_role(
        "client",
        "title: Client\npermissions:\n  access:\n    copilot-agents: false\n  pages:\n    changeSlug: false",
    )
    .await;
    let shown = site.run_ok(&["role", "show", "client"], "").await;
    assert_contains(&shown, "connect: false");
    assert_contains(&shown, "pages.changeSlug");
    site.set_role("copy", &shown).await;
    assert_eq!(site.run_ok(&["role", "show", "copy"], "").await, shown);
}
