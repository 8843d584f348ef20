//! Conflicts are derived from the texts, and resolved one overlap at a time.

use super::*;

/// Publishes `theirs` as the field of `/a` while `ours` is pending, and opens the pending change.
async fn open_conflict(field: &str, [base, ours, theirs]: [Value; 3]) -> (ReviewFixture, BrowserPage) {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    fixture.agent.publish(&fixture.agent.edit("/a", json!({ "set": { field: base } })).await).await;
    let mine = fixture.agent.edit("/a", json!({ "set": { field: ours } })).await;
    let other = fixture.connect_second_agent().await;
    other.publish(&other.edit("/a", json!({ "set": { field: theirs } })).await).await;
    let page = open_change(&fixture.open_review(&mine).await, 0).await;
    (fixture, page)
}

/// Makes one choice for each overlap, publishes, and returns the field.
async fn resolve_conflict(field: &str, values: [Value; 3], choices: &[&str]) -> Value {
    let (fixture, page) = open_conflict(field, values).await;
    let names = page.attributes("[type=radio][value=ours]", "name");
    assert_eq!(names.len(), choices.len(), "{page:?}");
    let form =
        names.iter().zip(choices).fold(page.form("Settle"), |form, (name, choice)| form.set(name, choice));
    form.submit().await.press("Publish").await.assert_contains("Published 1 change");
    fixture.reader.get_page("/a").await["fields"][field].take()
}

#[tokio::test]
async fn each_overlap_has_its_own_choice() {
    for end in ["\n", ""] {
        let texts = [("10", ""), ("20", "\n- tea"), ("30", "\n- coffee")];
        let values =
            texts.map(|(price, item)| json!(format!("It costs {price} euros.\n\n- water{item}{end}")));
        let expected = format!("It costs 20 euros.\n\n- water\n- coffee\n- tea{end}");
        assert_eq!(resolve_conflict("body", values, &["ours", "both"]).await, expected);
    }
}

#[tokio::test]
async fn keeping_both_separates_words() {
    let values = ["A red car.", "A blue car.", "A fast car."].map(Value::from);
    assert_eq!(resolve_conflict("body", values, &["both"]).await, "A fast blue car.");
}

#[tokio::test]
async fn keeping_both_lists_repeats_no_item() {
    let values = [json!(["a"]), json!(["a", "b", "c"]), json!(["a", "c", "d"])];
    assert_eq!(resolve_conflict("tags", values, &["both"]).await, json!(["a", "c", "d", "b"]));
}

#[tokio::test]
async fn blocks_that_both_sides_inserted_keep_their_position() {
    let block = |id: &str, text: &str| json!({ "id": id, "type": "text", "content": { "text": text } });
    let last = block("last", "End");
    let values = [
        json!([block("first", "One"), last]),
        json!([block("first", "Mine"), block("ours", "Ours"), last]),
        json!([block("first", "Other"), block("theirs", "Theirs"), last]),
    ];
    let expected = json!([block("first", "Mine"), block("theirs", "Theirs"), block("ours", "Ours"), last]);
    assert_eq!(resolve_conflict("blocks", values, &["ours"]).await, expected);
}

#[tokio::test]
async fn a_number_cannot_be_kept_from_both_sides() {
    let (_room, page) = open_conflict("price", [json!(1), json!(2), json!(3)]).await;
    page.assert_not_contains("Keep both")
        .form("Settle")
        .set("keep::price", "both")
        .submit()
        .await
        .assert_contains("Choose a side");
}

#[tokio::test]
async fn an_edit_that_agrees_with_the_site_ends_the_conflict() {
    let values = ["At nine.\n\nDogs.\n", "At eight.\n\nCats.\n", "At ten.\n\nDogs.\n"].map(Value::from);
    let (fixture, _) = open_conflict("body", values).await;
    let staged = fixture.agent.replace("/a", "eight", "ten").await;
    fixture.editor.get("/panel/changes").await.assert_not_contains("Conflict");
    assert_eq!(fixture.agent.get_page("/a").await["revision"], staged["revision"]);
    fixture.agent.publish(&staged).await;
    assert_eq!(fixture.get_published_body("/a").await, "At ten.\n\nCats.\n");
}
