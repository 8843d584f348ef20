//! A form rendered from stale state is rejected, and its input is preserved.

use super::*;

#[tokio::test]
async fn a_stale_role_form_does_not_undo_a_limit() {
    let site = TestSite::start().await;
    let editor = site.create_user("admin").await.get("/panel/roles/edit?name=editor").await;
    editor.form("Save").set("withhold", PUBLISH).submit().await.assert_contains("Saved");
    let refused = editor.form("Save").set("title", "Chief").submit().await;
    refused.assert_status(409).assert_contains("withholds content:publish");
    assert_eq!(refused.attribute("[name=title]", "value"), "Chief");
    assert!(!site.run_ok(&["role", "show", "editor"], "").await.contains("Chief"));
    refused.press("Save").await.assert_contains("Saved");
}

#[tokio::test]
async fn a_stale_role_form_does_not_bring_a_deleted_role_back() {
    let site = TestSite::start().await;
    let editor = site.create_user("admin").await.get("/panel/roles/edit?name=author").await;
    editor.press("Delete role").await;
    editor.press("Save").await.assert_status(409).assert_contains("was deleted");
    assert!(!site.run(&["role", "show", "author"], "").await.status.success());
}

#[tokio::test]
async fn a_stale_permissions_form_does_not_give_a_permission_back() {
    let site = TestSite::start().await;
    let (user, _) = site.create_user_with_agent("editor").await;
    let page = user.get("/panel/agents").await.follow("Change permissions").await;
    page.form("Save").set_all("permission", &[PREPARE]).submit().await;
    let refused = page.form("Save").set_all("permission", &[PREPARE, PUBLISH]).submit().await;
    assert_eq!(get_checked_permissions(refused.assert_status(409)), [READ, PREPARE, PUBLISH]);
    assert_eq!(list_connections(&site).await[0]["permissions"], json!([PREPARE, READ]));
}

#[tokio::test]
async fn a_stale_user_form_does_not_undo_a_change_of_role() {
    let site = TestSite::start().await;
    site.create_user("editor").await;
    let page = site.create_user("admin").await.get("/panel/users").await.follow("editor@example.com").await;
    page.form("Change role").set("role", "viewer").submit().await;
    let refused = page.form("Change role").set("role", "author").submit().await;
    assert_eq!(refused.assert_status(409).attribute("option[selected]", "value"), "author");
}

#[tokio::test]
async fn without_the_viewer_role_a_new_user_needs_a_chosen_one() {
    let site = TestSite::start().await;
    let admin = site.create_user("admin").await;
    site.run_ok(&["role", "delete", "viewer"], "").await;
    let form = admin.get("/panel/users").await.form("Add user");
    form.set("email", "new@example.com")
        .set("password", "a long new password")
        .submit()
        .await
        .assert_contains("Choose a role.");
    assert!(!site.run_ok(&["user", "list"], "").await.contains("new@example.com"));
}
