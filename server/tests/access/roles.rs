//! Role restrictions on agents.

use super::*;

const EDITOR: &str =
    "title: Editor\npermissions: [content:read, content:prepare, content:publish, content:delete]\n";

async fn can_publish(agent: &TestAgent) -> bool {
    agent.list_tools().await.iter().any(|tool| tool == "publish_changes")
}

#[tokio::test]
async fn a_role_suspends_and_restores_agent_access_with_the_same_tokens() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("editor").await;
    let admin = site.create_user("admin").await;
    let consent = user.get(&agent.authorize_url(&[])).await;
    assert_eq!(agent.get_status().await, 200);

    site.set_role("editor", &format!("{EDITOR}agents:\n  connect: false")).await;
    assert_eq!(
        (agent.get_status().await, agent.refresh().await.text("error").as_str()),
        (401, "access_denied")
    );
    assert!(
        !user.get("/panel/agents").await.assert_status(403).texts("nav a").contains(&"Agents".to_owned())
    );
    user.get(&agent.authorize_url(&[])).await.assert_status(403).assert_contains("cannot connect agents");
    consent.press("Connect").await.assert_status(403);
    admin.get("/panel/agents").await.assert_contains("Role has no access");

    site.advance_clock(MINUTE * 20);
    site.set_role("editor", EDITOR).await;
    assert_eq!((agent.get_status().await, agent.refresh().await.status), (200, 200));
    admin.get("/panel/agents").await.assert_not_contains("Role has no access");
}

#[tokio::test]
async fn a_withheld_permission_stays_with_the_connection() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("editor").await;
    let mut stream = open_notification_stream(&agent).await;
    assert!(can_publish(&agent).await);

    site.set_role("editor", &format!("{EDITOR}agents:\n  withhold: [content:publish]")).await;
    assert!(receives_text(&mut stream, "notifications/tools/list_changed").await);
    assert!(!can_publish(&agent).await);
    assert!(
        agent
            .call_expecting_error("request_permission", json!({ "permission": PUBLISH }))
            .await
            .contains("does not allow")
    );

    let staged = agent
        .call("create_page", json!({ "path": "/new", "status": "listed", "fields": { "title": "New" } }))
        .await;
    user.get(staged["review_url"].as_str().unwrap()).await.press("Publish").await.assert_status(200);
    user.get("/api/pages/new").await.assert_status(200);

    let page = user
        .get("/panel/agents")
        .await
        .assert_contains("Publish changes (withheld)")
        .follow("Change permissions")
        .await;
    page.assert_contains("withholds this").form("Save").set_all("permission", &[PREPARE]).submit().await;
    site.set_role("editor", EDITOR).await;
    assert!(can_publish(&agent).await);
    assert_eq!(list_connections(&site).await[0]["permissions"], json!([PREPARE, PUBLISH, READ]));
}

#[tokio::test]
async fn an_admin_manages_roles_in_the_panel() {
    let site = TestSite::start().await;
    let admin = site.create_user("admin").await;
    let new_role_form =
        admin.get("/panel/roles").await.follow("New role").await.form("Save").set("title", "Proofreader");
    new_role_form.clone().set("name", "Editor").submit().await.assert_status(409);
    new_role_form.clone().set("name", "proof reader").submit().await.assert_status(400);
    let list = new_role_form
        .set("name", "proof")
        .set_all("permission", &[READ, PUBLISH])
        .set("withhold", PUBLISH)
        .submit()
        .await;
    assert_eq!(site.create_user_with_agent("proof").await.1.scope, READ);

    let page = list.follow("Proofreader").await;
    page.press("Delete role").await.assert_contains("has users");
    site.run_ok(&["user", "role", "proof@example.com", "viewer"], "").await;
    page.press("Delete role").await.assert_not_contains("Proofreader");
    admin.post("/panel/roles/admin/delete", &[]).await.assert_status(409);
}

#[tokio::test]
async fn a_blueprint_reads_back_and_a_typo_in_it_is_refused() {
    let site = TestSite::start().await;
    let blueprint = site.run_ok(&["role", "show", "author"], "").await;
    site.set_role("copy", &format!("\u{feff}{}", blueprint.replace('\n', "\r\n"))).await;
    assert_eq!(site.run_ok(&["role", "show", "copy"], "").await, blueprint);

    let file = site.db.dir().join("typo.yml");
    for (typo, expected_text) in
        [("withhold: [content:pubish]", "content:pubish"), ("withold: [content:publish]", "withold")]
    {
        std::fs::write(&file, format!("{EDITOR}agents:\n  {typo}")).unwrap();
        let output = site.run(&["role", "set", "editor", file.to_str().unwrap()], "").await;
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(expected_text),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_publisher_reads_what_others_did_to_content_and_not_to_access() {
    let site = TestSite::start().await;
    for action in ["folder.settle", "client.add"] {
        let row = format!("'{action}', 0, 'other', 'other@example.com', NULL, '{action}', '', '{{}}', ''");
        execute_sql(&site.site, format!("INSERT INTO mandate_audit VALUES ({row})")).await;
    }
    let audit_log = site.create_user("editor").await.get("/panel/audit/export").await;
    audit_log.assert_contains("folder.settle").assert_not_contains("client.add");
}
