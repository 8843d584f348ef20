//! Authorization codes, access tokens and refresh tokens.

use futures_util::future::join_all;

use super::*;
use crate::tests::support::agent::{CHALLENGE, VERIFIER};

fn get_status_and_error(reply: JsonReply) -> (u16, String) {
    (reply.status, reply.text("error"))
}

fn build_invalid_grant_error() -> (u16, String) {
    (400, "invalid_grant".into())
}

/// Returns `clone_count` clones of `agent` whose base URLs alternate between `nodes`.
fn distribute_across_nodes(agent: &TestAgent, nodes: [&TestSite; 2], clone_count: usize) -> Vec<TestAgent> {
    nodes
        .iter()
        .cycle()
        .take(clone_count)
        .map(|node| TestAgent { base: node.url.clone(), ..agent.clone() })
        .collect()
}

#[tokio::test]
async fn a_code_needs_its_client_verifier_redirect_and_resource_in_time() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    let expiring_code = obtain_authorization_code(&user, &agent).await;
    let code = obtain_authorization_code(&user, &agent).await;
    let other = TestAgent::register(&site.url).await;
    for (change, status, expected) in [
        (("code_verifier", ""), 400, "invalid_request"),
        (("code_verifier", CHALLENGE), 400, "invalid_grant"),
        (("client_id", &other.client_id), 400, "invalid_grant"),
        (("client_id", "unknown"), 401, "invalid_client"),
        (("redirect_uri", "http://localhost/other"), 400, "invalid_grant"),
        (("resource", "https://other.example/mcp"), 400, "invalid_target"),
        (("grant_type", "password"), 400, "unsupported_grant_type"),
    ] {
        assert_eq!(
            get_status_and_error(agent.redeem(&code, &[change]).await),
            (status, expected.into()),
            "{change:?}"
        );
    }
    let reply =
        agent.redeem(&code, &[("redirect_uri", REDIRECT_URI), ("resource", &site.site.url().mcp())]).await;
    assert_eq!((reply.text("token_type").as_str(), reply.header("cache-control")), ("Bearer", "no-store"));

    site.advance_clock(MINUTE * 5);
    assert_eq!(get_status_and_error(agent.redeem(&expiring_code, &[]).await), build_invalid_grant_error());
}

#[tokio::test]
async fn an_empty_parameter_is_treated_as_omitted() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    let url = agent.authorize_url(&[("redirect_uri", ""), ("state", "")]) + "&redirect_uri=&state=&resource=";
    let redirect = user.get(&url).await.press("Connect").await.location();
    assert!(redirect.query_pairs().all(|(name, _)| name != "state"), "{redirect}");

    let id = &agent.client_id;
    let code = get_query_parameter(&redirect, "code");
    let form = format!(
        "grant_type=authorization_code&client_id={id}&code={code}&code_verifier={VERIFIER}\
         &redirect_uri=&client_secret=&client_assertion=&resource="
    );
    let reply = JsonReply::from_request(agent.http.post(user.url("/oauth/token")).body(form)).await;
    assert_eq!(agent.with_tokens(&reply).get_status().await, 200);
}

#[tokio::test]
async fn a_code_works_once_among_two_nodes_and_its_replay_ends_the_connection() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    let other = site.start_node(|_| ()).await;
    let code = obtain_authorization_code(&user, &agent).await;
    let concurrent_agents = distribute_across_nodes(&agent, [&site, &other], 6);
    let replies = join_all(concurrent_agents.iter().map(|agent| agent.redeem(&code, &[]))).await;
    let (succeeded, failed): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(
        failed.into_iter().map(get_status_and_error).collect::<Vec<_>>(),
        vec![build_invalid_grant_error(); 5]
    );
    assert_eq!(agent.with_tokens(&succeeded[0]).get_status().await, 401);
}

#[tokio::test]
async fn an_access_token_expires_after_an_hour_and_token_types_are_not_interchangeable() {
    let site = TestSite::start().await;
    let (_, agent) = site.create_user_with_agent("editor").await;
    assert_eq!(agent.get_status().await, 200);
    site.advance_clock(MINUTE * 60);
    assert_eq!(agent.get_status().await, 401);

    let renewed = agent.with_tokens(&agent.refresh().await);
    assert_eq!(renewed.get_status().await, 200);
    for token in [&agent.refresh_token, &renewed.refresh_token] {
        assert_eq!(TestAgent { token: token.clone(), ..agent.clone() }.get_status().await, 401);
    }
    assert_eq!(
        get_status_and_error(TestAgent { refresh_token: renewed.token.clone(), ..agent }.refresh().await),
        build_invalid_grant_error()
    );
}

#[tokio::test]
async fn one_refresh_token_from_many_processes_never_forks_the_chain() {
    let site = TestSite::start().await;
    let (_, agent) = site.create_user_with_agent("editor").await;
    let other = site.start_node(|_| ()).await;
    let replies =
        join_all(distribute_across_nodes(&agent, [&site, &other], 5).iter().map(TestAgent::refresh)).await;
    let second = agent.with_tokens(&replies[0]);
    assert_ne!(second.refresh_token, agent.refresh_token);
    for process in replies.iter().map(|reply| agent.with_tokens(reply)) {
        assert_eq!((process.get_status().await, &process.refresh_token), (200, &second.refresh_token));
    }

    site.advance_clock(MINUTE * 8);
    let third = agent.with_tokens(&second.refresh().await);
    assert_eq!(agent.refresh().await.text("refresh_token"), third.refresh_token);

    // That replay did not extend the first token's 15 minutes.
    site.advance_clock(MINUTE * 8);
    assert_eq!(second.refresh().await.text("refresh_token"), third.refresh_token);
    assert_eq!(get_status_and_error(agent.refresh().await), build_invalid_grant_error());
    assert_eq!(
        (third.get_status().await, get_status_and_error(third.refresh().await)),
        (401, build_invalid_grant_error())
    );
}

#[tokio::test]
async fn an_unknown_or_wrong_client_token_does_not_affect_the_connection() {
    let site = TestSite::start().await;
    let (_, agent) = site.create_user_with_agent("editor").await;
    let other = TestAgent::register(&site.url).await;
    let unknown_token_agent =
        TestAgent { refresh_token: format!("{}x", agent.refresh_token), ..agent.clone() };
    let wrong_client_agent = TestAgent { client_id: other.client_id, ..agent.clone() };
    for invalid_agent in [unknown_token_agent, wrong_client_agent] {
        assert_eq!(get_status_and_error(invalid_agent.refresh().await), build_invalid_grant_error());
        assert_eq!(
            invalid_agent.post("/oauth/revoke", &[("token", &invalid_agent.refresh_token)]).await.status,
            200
        );
    }
    assert_eq!((agent.get_status().await, agent.refresh().await.status), (200, 200));
}

#[tokio::test]
async fn an_agent_revokes_an_access_token_or_its_whole_connection() {
    let site = TestSite::start().await;
    let (_, agent) = site.create_user_with_agent("editor").await;
    assert_eq!(agent.get_status().await, 200);
    agent.post("/oauth/revoke", &[("token", &agent.token)]).await;
    assert_eq!(agent.get_status().await, 401);

    let agent = agent.with_tokens(&agent.refresh().await);
    agent
        .post("/oauth/revoke", &[("token", &agent.refresh_token), ("token_type_hint", "access_token")])
        .await;
    assert_eq!((agent.get_status().await, list_connections(&site).await.len()), (401, 0));
}

#[tokio::test]
async fn the_database_holds_no_token_or_password() {
    let site = TestSite::start_on_database(
        crate::tests::support::database::TestDb::sqlite().into(),
        Default::default(),
        |_| (),
    )
    .await;
    let (_, agent) = site.create_user_with_agent("editor").await;
    let files =
        std::fs::read_dir(site.db.dir()).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    assert!(stored.contains("$argon2id$") && stored.contains(&agent.client_id));
    assert!(![&agent.token, &agent.refresh_token, PASSWORD].iter().any(|secret| stored.contains(secret)));
}
