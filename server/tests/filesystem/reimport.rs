//! A second import applies only the changes, and preserves edits from both sides.

use serde_json::json;

use super::support::{FileFixtures, ImportedSite};

const SITE: FileFixtures =
    &[("a.md", "One\n\nTwo\n\nThree\n"), ("b.md", "B"), ("c.md", "C"), ("d.md", "D"), ("p.png", "1")];

#[tokio::test]
async fn only_what_changed_gets_a_revision() {
    let site = ImportedSite::from_files(SITE).await;
    let before = site.get_public_page("/a").await;
    site.directory.write("b.md", "Bee");
    site.directory.write("e.md", "E");
    site.directory.write("p.png", "2");
    site.directory.remove("c.md");
    std::fs::rename(site.directory.join("d.md"), site.directory.join("moved.md")).unwrap();
    assert!(site.import(&[]).unwrap().contains("1 new, 3 changed, 1 removed"));
    assert_eq!(site.get_public_page("/a").await, before);
    assert_eq!(site.get_public_page("/d").await["path"], "/moved");
    assert_eq!(site.export().read_all_files(), site.directory.read_all_files());
}

#[tokio::test]
async fn edits_on_both_sides_are_merged() {
    let site = ImportedSite::from_files(SITE).await;
    site.edit_and_publish("/a", json!({ "replace": [{ "field": "body", "old": "One", "new": "1" }] })).await;
    site.edit_and_publish("/b", json!({ "set": { "body": "Ours" } })).await;
    site.directory.write("a.md", "One\n\nTwo\n\n3\n");
    site.import(&[]).unwrap();
    assert_eq!(
        (site.export().read("a.md"), site.export().read("b.md")),
        ("1\n\nTwo\n\n3\n".into(), "Ours".into())
    );
}

#[tokio::test]
async fn a_conflict_stops_the_import_until_a_side_is_chosen() {
    for (side, expected) in [("mandate", ["Ours", "Ours", ""]), ("folder", ["Theirs", "", "Theirs"])] {
        let site = ImportedSite::from_files(SITE).await;
        site.edit_and_publish("/b", json!({ "set": { "body": "Ours" } })).await;
        site.edit_and_publish("/c", json!({ "set": { "body": "Ours" } })).await;
        site.publish(site.stage_change("delete_page", "/d", json!({})).await).await;
        site.directory.write("b.md", "Theirs");
        site.directory.remove("c.md");
        site.directory.write("d.md", "Theirs");
        let error = site.import(&[]).unwrap_err();
        for words in [
            "b.md: both the folder and Mandate changed body",
            "c.md: it is not in",
            "d.md: it changed",
            "--prefer",
        ] {
            assert!(error.contains(words), "{words} in {error}");
        }
        site.import(&["--prefer", side]).unwrap();
        site.import(&[]).unwrap();
        let out = site.export();
        assert_eq!(["b.md", "c.md", "d.md"].map(|name| out.read(name)), expected);
    }
}

#[tokio::test]
async fn an_export_can_be_imported_again() {
    let site = ImportedSite::from_files(SITE).await;
    site.edit_and_publish("/a", json!({ "set": { "title": "A" } })).await;
    site.publish(site.stage_change("move_page", "/b", json!({ "to": "/moved" })).await).await;
    site.call_and_publish(
        "create_page",
        json!({ "path": "/new", "fields": { "body": "New" }, "status": "listed" }),
    )
    .await;
    let out = site.export();
    assert!(site.site.run_ok(&["import", out.path()], "").await.contains("0 new, 0 changed, 0 removed"));
    assert_eq!(site.export().read_all_files(), out.read_all_files());
}

#[tokio::test]
async fn a_mass_deletion_needs_a_flag() {
    let site = ImportedSite::from_files(SITE).await;
    ["a.md", "b.md", "c.md"].into_iter().for_each(|name| site.directory.remove(name));
    assert!(site.import(&[]).unwrap_err().contains("3 of 5 pages and files are no longer in the folder"));
    assert!(site.import(&["--delete"]).unwrap().contains("3 removed"));
}

#[tokio::test]
async fn a_language_detected_later_renames_no_file() {
    let site =
        ImportedSite::from_files(&[("a.md", "A"), ("b.de.md", "Be"), ("c.en.md", "C"), ("d.fr.md", "Dé")])
            .await;
    site.edit_and_publish("/a", json!({ "language": "de", "set": { "title": "Ah" } })).await;
    assert_eq!(site.export().list_names(), ["a.de.md", "a.md", "b.de.md", "c.en.md", "d.fr.md"]);

    site.directory.write("d.en.md", "D");
    site.import(&[]).unwrap();
    assert_eq!(site.get_public_page("/c").await["fields"]["body"], "C");
    assert_eq!(site.get_public_page("/d?language=fr").await["fields"]["body"], "Dé");
    assert_eq!(site.export().list_names(), ["a.de.md", "a.md", "b.de.md", "c.en.md", "d.en.md", "d.fr.md"]);
}

#[tokio::test]
async fn a_page_that_mandate_moved_is_not_deleted_unasked() {
    let site = ImportedSite::from_files(SITE).await;
    site.publish(site.stage_change("move_page", "/b", json!({ "to": "/moved" })).await).await;
    site.directory.remove("b.md");
    assert!(site.import(&[]).unwrap_err().contains("b.md: it is not in the folder, and was edited"));
}
