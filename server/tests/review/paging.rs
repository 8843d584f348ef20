//! Cursors skip and repeat nothing while rows change.

use super::*;

const PAGE_COUNT: usize = 130;

fn list_paths() -> Vec<String> {
    (0..PAGE_COUNT).map(|number| format!("/p{number:03}")).collect()
}

async fn start_with_many_pages() -> ReviewFixture {
    let paths = list_paths();
    ReviewFixture::with_pages(&Vec::from_iter(paths.iter().map(|path| (path.as_str(), "Some text.")))).await
}

/// Collects the paths in `list` from each page of `tool`, and calls `between_pages` with the last one read.
async fn collect_paths(
    agent: &TestAgent,
    (tool, list): (&str, &str),
    mut arguments: Value,
    between_pages: impl AsyncFn(&str),
) -> Vec<String> {
    let mut paths = Vec::new();
    loop {
        let mut page = agent.call(tool, arguments.clone()).await;
        paths.extend(
            page[list].as_array().unwrap().iter().map(|row| row["path"].as_str().unwrap().to_owned()),
        );
        arguments["cursor"] = page["cursor"].take();
        if arguments["cursor"].is_null() {
            return paths;
        }
        assert!(paths.len() < PAGE_COUNT);
        between_pages(paths.last().unwrap()).await;
    }
}

#[tokio::test]
async fn find_pages_skips_nothing_when_pages_that_were_read_are_deleted() {
    for arguments in [json!({}), json!({ "query": "text" })] {
        let fixture = start_with_many_pages().await;
        let delete_page = async |path: &str| {
            let arguments = fixture.agent.add_path_and_revision(path, json!({})).await;
            fixture.agent.publish(&fixture.agent.call("delete_page", arguments).await).await;
        };
        let mut paths = collect_paths(&fixture.reader, ("find_pages", "pages"), arguments, delete_page).await;
        paths.sort();
        assert_eq!(paths, list_paths());
    }
}

#[tokio::test]
async fn get_changes_skips_nothing_when_changes_that_were_read_leave_the_set() {
    let fixture = start_with_many_pages().await;
    let set = fixture.agent.call("replace_text", json!({ "find": "Some", "replace": "Other" })).await;
    let undo_change = async |path: &str| drop(fixture.agent.replace(path, "Other", "Some").await);
    let paths =
        collect_paths(&fixture.agent, ("get_changes", "changes"), build_set_arguments(&set), undo_change)
            .await;
    assert_eq!(paths, list_paths());
}
