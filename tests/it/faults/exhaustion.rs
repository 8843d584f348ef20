//! One user sends what costs the most, against a server that is limited to 2 GiB, on each database.

use futures_util::{StreamExt, future::join_all, stream};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::*;
use crate::support::{
    agent::JsonReply,
    costly::{build_costly_bodies, encode_blank_picture},
    host::{EventReader, build_rpc_request, run_with_timeout, wait_until_some},
    process::read_memory_megabytes,
};

const MAX_RESIDENT_MEGABYTES: f64 = 512.0;

/// A server with an admin, and an author whose requests are the costly ones.
struct Fixture {
    node: ServerProcess,
    admin_agent: TestAgent,
    author: Browser,
    agent: TestAgent,
}

/// Runs `scenario` on each database. Afterwards the admin is served, and the server has stayed small.
async fn run_on_each_database(scenario: impl AsyncFn(&Fixture)) {
    for db in [TestDb::sqlite(), create_postgres_database()] {
        db.add_user(EMAIL, "admin");
        db.add_user("author@example.com", "author");
        let mut command =
            limit_command_memory(build_serve_command(&db).env("MANDATE_USER_QUOTA_MIB", "128"), 2 << 30);
        let node = ServerProcess::start(&mut command).await;
        let (_, admin_agent) = TestAgent::sign_in_and_connect(&node.url, EMAIL).await;
        let (author, agent) = TestAgent::sign_in_and_connect(&node.url, "author@example.com").await;
        let fixture = Fixture { node, admin_agent, author, agent };
        scenario(&fixture).await;
        fixture.assert_admin_is_served().await;
        let peak = read_memory_megabytes(fixture.node.child.id(), "VmHWM");
        assert!(peak < MAX_RESIDENT_MEGABYTES, "{peak} MB on {}", db.url);
    }
}

impl Fixture {
    async fn publish_page(&self, path: &str, body: &str) {
        let set = self.admin_agent.call("create_page", build_page_arguments(path, body)).await;
        self.admin_agent.call("publish_changes", build_version_arguments(&set)).await;
    }

    /// A sign-in, a consent, a write and a revocation finish.
    async fn assert_admin_is_served(&self) {
        run_with_timeout(async {
            let (_, agent) = TestAgent::sign_in_and_connect(&self.node.url, EMAIL).await;
            agent.call("start_changes", json!({ "title": "Beside the load" })).await;
            assert_eq!(agent.post("/oauth/revoke", &[("token", &agent.refresh_token)]).await.status, 200);
            assert_eq!(agent.get_status().await, 401);
        })
        .await;
    }

    async fn connect_socket(&self) -> TcpStream {
        TcpStream::connect(self.node.url.trim_start_matches("http://")).await.unwrap()
    }

    async fn upload(&self, path: &str, bytes: Vec<u8>) -> (String, u16) {
        let link = self.agent.call("upload_file", json!({ "path": path })).await;
        let url = link["upload_url"].as_str().unwrap().replace(SITE, &self.node.url);
        let status = self
            .agent
            .http
            .put(&url)
            .body(bytes)
            .send()
            .await
            .map_or(429, |response| response.status().as_u16());
        (url, status)
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn costly_pages_are_refused_or_served_on_every_route() {
    run_on_each_database(async |fixture| {
        let Fixture { agent, author, .. } = fixture;
        // This build is not optimised. The benchmark `contention` sends the full sizes.
        for (name, body) in build_costly_bodies(10) {
            let path = format!("/{name}");
            let reply = agent.try_call("create_page", build_page_arguments(&path, &body)).await;
            let result = &reply.body["result"];
            assert!(result.is_object(), "{name}: {}", reply.body);
            if result["isError"] == true {
                let cause = result["content"][0]["text"].as_str().unwrap();
                assert!(!cause.contains("stopped"), "{name}: {cause}");
                continue;
            }
            assert!(!name.ends_with("past-limit"), "{name}");
            let review_url = result["structuredContent"]["review_url"].as_str().unwrap().replace(SITE, "");
            let review = author.get(&review_url).await;
            let preview_url = format!("{review_url}/items/{}", review.attribute("section.change", "id"));
            let previews = join_all((0..2).map(|_| author.get(&preview_url)));
            let (previews, ()) = tokio::join!(previews, fixture.assert_admin_is_served());
            assert!(previews.iter().any(|preview| preview.status == 200), "{name}");
            agent.call("get_page", json!({ "path": path })).await;
            agent.call("get_changes", json!({})).await;
            agent.call("move_page", json!({ "path": path, "to": format!("{path}-moved") })).await;
            agent.call("discard_changes", json!({})).await;
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn concurrent_views_of_large_pictures_are_served_or_refused() {
    run_on_each_database(async |fixture| {
        let mut padded_picture = encode_blank_picture(200, 200);
        padded_picture.resize(48 << 20, 0);
        assert_eq!(fixture.upload("/large.png", padded_picture).await.1, 201);
        let views = (0..60).map(|_| fixture.agent.try_call("view_image", json!({ "path": "/large.png" })));
        let (replies, ()) = tokio::join!(join_all(views), fixture.assert_admin_is_served());
        let is_served = |reply: &JsonReply| reply.body["result"]["content"][1]["type"] == "image";
        assert!(replies.iter().any(is_served));
        for refusal in replies.iter().filter(|reply| !is_served(reply)) {
            assert!(refusal.body.to_string().contains("memory limit"), "{refusal:?}");
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn uploads_end_at_the_quota_and_a_dead_link_is_refused_before_its_body() {
    run_on_each_database(async |fixture| {
        let mut uploads = Vec::new();
        for number in 0..4 {
            uploads.push(fixture.upload(&format!("/{number}.mp3"), vec![number; 45 << 20]).await);
        }
        assert_eq!(Vec::from_iter(uploads.iter().map(|(_, status)| *status)), [201, 201, 429, 429]);

        let unused_link = fixture.admin_agent.call("upload_file", json!({ "path": "/huge.mp3" })).await;
        for (url, length) in
            [(uploads[0].0.as_str(), 40 << 20), (unused_link["upload_url"].as_str().unwrap(), 51 << 20)]
        {
            let path = reqwest::Url::parse(url).unwrap().path().to_owned();
            let mut socket = fixture.connect_socket().await;
            let head = format!("PUT {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n");
            socket.write_all(head.as_bytes()).await.unwrap();
            let mut status_line = [0; 10];
            run_with_timeout(tokio::io::AsyncReadExt::read_exact(&mut socket, &mut status_line))
                .await
                .unwrap();
            assert_eq!(&status_line, b"HTTP/1.1 4");
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn batches_and_responses_that_are_never_read_stay_within_the_users_budget() {
    run_on_each_database(async |fixture| {
        fixture.publish_page("/large", &"word ".repeat(380_000)).await;
        let read = |id| build_rpc_request(id, "resources/read", json!({ "uri": "page:///large" }));
        let batch = Value::from_iter((0..64).map(read));
        let post_batch =
            fixture.agent.http.post(format!("{}/mcp", fixture.node.url)).bearer_auth(&fixture.agent.token);
        let replies = JsonReply::from_request(post_batch.json(&batch)).await.body;
        let refusals =
            replies.as_array().unwrap().iter().filter_map(|reply| reply["error"]["message"].as_str());
        assert!((1..64).contains(&refusals.filter(|message| message.contains("memory limit")).count()));

        let mut sockets = Vec::new();
        for (message, connection_count, pipelined_count) in [(batch, 4, 1), (read(0), 6, 64)] {
            let body = message.to_string();
            let requests = (build_request_head(&fixture.agent, body.len()) + &body).repeat(pipelined_count);
            for _ in 0..connection_count {
                let mut socket = fixture.connect_socket().await;
                socket.write_all(requests.as_bytes()).await.unwrap();
                sockets.push(socket);
            }
        }
        for socket in &sockets {
            socket.readable().await.unwrap();
        }
        fixture.assert_admin_is_served().await;
        drop(sockets);
        wait_until_some(async || (fixture.agent.get_status().await == 200).then_some(())).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_subscription_cannot_have_a_large_id_copied_into_its_notifications() {
    run_on_each_database(async |fixture| {
        let params = json!({ "notifications": { "resourceSubscriptions": ["page:///news"] } });
        let request = || fixture.agent.build_request("subscriptions/listen", params.clone());
        let mut message: Value =
            serde_json::from_slice(request().build().unwrap().body().unwrap().as_bytes().unwrap()).unwrap();
        message["id"] = "x".repeat(3 << 20).into();
        let refusal = JsonReply::from_request(request().body(message.to_string())).await;
        assert!(refusal.status == 400 && refusal.body.to_string().len() < 1000, "{}", refusal.status);

        let mut events = EventReader::open(request()).await;
        events.next().await;
        fixture.publish_page("/news", "Text.").await;
        assert_eq!(events.next_method().await, "notifications/resources/updated");
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn large_and_unfinished_forms_stay_within_the_users_budget() {
    run_on_each_database(async |fixture| {
        fixture.publish_page("/a", "Text.").await;
        let editor = fixture.author.get("/panel/pages/edit?path=/a").await;
        let keys = vec!["a"; 630_000];
        for _ in 0..8 {
            let refusal = editor.form("Save").set_all("key", &keys).submit().await;
            assert!(refusal.status == 413 && refusal.body.len() < 20_000, "{}", refusal.status);
        }

        let start = bytes::Bytes::from(vec![b'a'; 7 << 20]);
        let send_unfinished_form = |_| {
            let request = fixture.author.client.post(fixture.author.url("/panel/pages/edit?path=/a"));
            let request = request.header("content-type", "application/x-www-form-urlencoded");
            let chunks = stream::iter([Ok::<_, std::io::Error>(start.clone())]).chain(stream::pending());
            tokio::spawn(
                request.header("content-length", 8 << 20).body(reqwest::Body::wrap_stream(chunks)).send(),
            )
        };
        let requests: Vec<_> = (0..190).map(send_unfinished_form).collect();
        let count_refused = || requests.iter().filter(|request| request.is_finished()).count();
        wait_until_some(async || (count_refused() > 180).then_some(())).await;
        fixture.assert_admin_is_served().await;
        assert!(count_refused() < requests.len());
        requests.iter().for_each(tokio::task::JoinHandle::abort);
    })
    .await;
}
