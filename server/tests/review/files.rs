//! Uploads, pictures and the fields of files.

use std::{io::Cursor, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::multipart::{Form, Part};

use super::*;

fn encode_png() -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image::RgbImage::new(200, 100).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

pub(super) async fn upload_png(agent: &TestAgent, path: &str) -> Value {
    agent.call("upload_file", json!({ "path": path, "base64": STANDARD.encode(encode_png()) })).await
}

#[tokio::test]
async fn an_image_is_found_viewed_and_given_alt_text() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    fixture.agent.call("upload_file", json!({ "path": "/a/menu.pdf", "base64": "JVBERg==" })).await;
    fixture.agent.publish(&upload_png(&fixture.agent, "/a/cat.png").await).await;
    let missing_alt_query = json!({ "images_only": true, "empty_field": "alt" });
    let found = fixture.agent.call("find_files", missing_alt_query.clone()).await;
    assert_eq!(found["total"], 1);

    let viewed = fixture.agent.try_call("view_image", json!({ "path": "/a/cat.png", "size": 100 })).await;
    let picture = STANDARD.decode(viewed.body["result"]["content"][1]["data"].as_str().unwrap()).unwrap();
    assert_eq!(image::load_from_memory(&picture).unwrap().into_rgb8().dimensions(), (100, 50));
    assert_text_contains(
        fixture.agent.call_expecting_error("view_image", json!({ "path": "/a/menu.pdf" })).await,
        "not a picture",
    );

    let edit = json!({ "path": "/a/cat.png", "revision": found["files"][0]["revision"], "set": { "alt": "A black cat" } });
    let staged = fixture.agent.call("edit_file", edit).await;
    assert_eq!(fixture.agent.call("find_files", missing_alt_query).await["total"], 0);
    let thumbnail =
        fixture.open_review(&staged).await.assert_contains("A black cat").attribute("img.thumb", "src");
    assert_eq!(fixture.editor.get(&thumbnail).await.header("content-type"), "image/jpeg");

    fixture
        .agent
        .publish(
            &fixture
                .agent
                .call("delete_file", json!({ "path": "/a/cat.png", "revision": staged["revision"] }))
                .await,
        )
        .await;
    assert_eq!(fixture.reader.call("find_files", json!({})).await["total"], 1);
}

#[tokio::test]
async fn a_pending_file_is_private_and_cannot_run_script() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    let file = |path: &str, text: &str| json!({ "path": path, "base64": STANDARD.encode(text) });
    for (path, text) in [
        ("/a/x.html", "x"),
        ("/a/x.php", "x"),
        ("/a/_index.md", "x"),
        ("/nowhere/x.png", "x"),
        ("/a/x.svg", "<svg onload='x()'/>"),
        ("/a/x.svg", "<svg><_:script xmlns:_='http://www.w3.org/2000/svg'>x()</_:script></svg>"),
        ("/a/x.svg", "<!DOCTYPE svg SYSTEM '><!--'><svg onload='x()'/>"),
        ("/a/x.svg", "<!DOCTYPE svg [<!ATTLIST svg onload CDATA 'x()'>]><svg/>"),
    ] {
        fixture.agent.call_expecting_error("upload_file", file(path, text)).await;
    }
    let staged = fixture.agent.call("upload_file", file("/a/x.svg", "<svg/>")).await;
    let address = format!("/panel/files/{}", staged["revision"].as_str().unwrap());
    let served = fixture.editor.get(&address).await;
    assert_eq!((served.body.as_str(), served.header("x-content-type-options")), ("<svg/>", "nosniff"));
    assert_text_contains(served.header("content-security-policy"), "sandbox");
    fixture.site.create_user("author").await.get(&address).await.assert_status(404);
    assert_eq!(fixture.site.create_browser().get(&address).await.url.path(), "/panel/login");
    fixture.agent.call("discard_changes", json!({})).await;
    fixture.site.create_user("viewer").await.get(&address).await.assert_status(404);
}

#[tokio::test]
async fn an_upload_link_works_once_for_a_while_and_within_the_limit() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    let anonymous_browser = fixture.site.create_browser();
    let link = async |path: &str| {
        let upload_request =
            fixture.agent.call("upload_file", json!({ "path": path, "fields": { "alt": "Sent" } })).await;
        upload_request["upload_url"].as_str().unwrap().to_owned()
    };
    let put = async |url: &str, bytes: Vec<u8>| {
        anonymous_browser.send(anonymous_browser.client.put(url).body(bytes)).await.status
    };

    let revision_of = async |path: &str| {
        fixture.agent.call("find_files", json!({ "under": path })).await["files"][0]["revision"].take()
    };

    let url = link("/a/big.zip").await;
    let bytes = (0..700_000).map(|n| (n % 251) as u8).collect::<Vec<_>>();
    assert_eq!(put(&url, vec![0; (50 << 20) + 1]).await, 413);
    assert_eq!([put(&url, bytes.clone()).await, put(&url, encode_png()).await], [201, 409]);
    let file = fixture.agent.call("find_files", json!({})).await["files"][0].take();
    assert_eq!(file["fields"]["alt"], "Sent");
    let stored = fixture
        .editor
        .client
        .get(fixture.editor.url(&format!("/panel/files/{}", file["revision"].as_str().unwrap())));
    assert!(stored.send().await.unwrap().bytes().await.unwrap() == bytes);

    let url = link("/a/cat.png").await;
    anonymous_browser.get(&url).await.assert_contains("Upload cat.png");
    let form = Form::new().part("file", Part::bytes(encode_png()).file_name("IMG 1.png"));
    anonymous_browser
        .send(anonymous_browser.client.post(&url).multipart(form))
        .await
        .assert_contains("has arrived");

    fixture
        .agent
        .call("delete_file", json!({ "path": "/a/cat.png", "revision": revision_of("/a/cat.png").await }))
        .await;
    assert_eq!(put(&url, encode_png()).await, 409);

    let late = link("/a/late.png").await;
    fixture.site.advance_clock(Duration::from_mins(16));
    assert_eq!(put(&late, encode_png()).await, 404);
    let revoked = link("/a/revoked.png").await;
    fixture.agent.post("/oauth/revoke", &[("token", &fixture.agent.refresh_token)]).await;
    assert_eq!(put(&revoked, encode_png()).await, 403);
}

#[tokio::test]
async fn a_person_uploads_in_the_editor() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    let page = fixture.editor.get("/panel/pages/edit?path=/a").await;
    let send = async |csrf: String| {
        let form = Form::new()
            .text("csrf", csrf)
            .part("file", Part::bytes(encode_png()).file_name("My cat (2).png"));
        fixture.editor.send(fixture.editor.client.post(page.form("Upload").action).multipart(form)).await
    };
    send("forged".into()).await.assert_status(403);
    send(page.attribute("[name=csrf]", "value")).await.assert_contains("/a/My-cat-2.png");
}
