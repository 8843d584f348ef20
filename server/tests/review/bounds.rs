//! Input that would cause too much work is refused, or shown in a cheaper way.

use super::*;

#[tokio::test]
async fn a_page_past_a_limit_on_work_is_refused_with_its_cause() {
    let fixture = ReviewFixture::with_pages(&[]).await;
    let table = format!("{}|\n{}|\n{}\n", "|a".repeat(512), "|-".repeat(512), "a\n".repeat(512));
    let links: String = (0..10_001).map(|number| format!("[a](/p{number}) ")).collect();
    let complex_bodies = [
        table.repeat(2),
        "[".repeat(400_001),
        ">".repeat(1000) + &"a\n".repeat(50_000),
        "[^a\\]:]: ".to_owned() + &"- ".repeat(10_000),
        "123456789. ".repeat(1000) + &"- ".repeat(10_000) + "a",
    ];
    for (body, expected_cause) in
        complex_bodies.map(|body| (body, "400000")).into_iter().chain([(links, "10000")])
    {
        let arguments = json!({ "path": "/a", "fields": { "title": "A", "body": body } });
        assert_text_contains(
            fixture.agent.call_expecting_error("create_page", arguments).await,
            expected_cause,
        );
    }
}

#[tokio::test]
async fn links_are_found_where_the_markdown_parser_finds_them() {
    let body = "> [a](\n> /b)\n\n[a\\]: b]: /b\n\n[![c](/c.png) [d]](</b> \"/b\") `[e](/b)`\n\n<p><a href=/b>/b</a></p>\n";
    let fixture = ReviewFixture::with_pages(&[("/a", body), ("/b", "")]).await;
    fixture.agent.call("move_page", json!({ "path": "/b", "to": "/z" })).await;
    assert_eq!(
        fixture.agent.body("/a").await,
        "> [a](\n> /z)\n\n[a\\]: b]: /z\n\n[![c](/c.png) [d]](</z> \"/b\") `[e](/b)`\n\n<p><a href=/z>/b</a></p>\n"
    );
}

#[tokio::test]
async fn html_that_is_nested_too_deeply_is_shown_as_its_source() {
    let deep_html = "<div>".repeat(300) + "Innermost.";
    let shallow_html = "<div>".repeat(50) + "<b>Bold.";
    let fixture = ReviewFixture::with_pages(&[("/deep", &deep_html), ("/shallow", &shallow_html)]).await;
    fixture.editor.get("/deep").await.assert_contains("<div><div>Innermost.");
    assert_eq!(fixture.editor.get("/shallow").await.texts("div b"), ["Bold."]);
}

#[tokio::test]
async fn a_form_with_too_many_fields_gets_a_short_refusal() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Text.")]).await;
    let form = fixture.editor.get("/panel/pages/edit?path=/a").await.form("Save");
    let refusal = form.set_all("key", &vec!["a"; 30_000]).submit().await;
    refusal.assert_contains("fields");
    assert!(
        refusal.status >= 400 && refusal.body.len() < 20_000,
        "{} {}",
        refusal.status,
        refusal.body.len()
    );
}

#[tokio::test]
async fn a_publish_leaves_other_open_sets_to_be_merged_when_they_are_read() {
    let fixture = ReviewFixture::with_pages(&[("/a", "One two three.")]).await;
    let second_agent = fixture.connect_second_agent().await;
    let waiting = second_agent.replace("/a", "One", "First").await;
    for (old, new) in [("three", "third"), ("third", "last")] {
        fixture.agent.publish(&fixture.agent.replace("/a", old, new).await).await;
    }
    assert_eq!(second_agent.body("/a").await, "First two last.");
    assert_eq!(second_agent.find(json!({ "query": "first last" })).await, ["/a"]);
    fixture.open_review(&waiting).await.press("Publish").await;
    assert_eq!(fixture.get_published_body("/a").await, "First two last.");
}
