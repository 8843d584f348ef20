//! Random saves, deletions, publishes and git commands. After each, sync must converge with no
//! word lost.
//!
//! People add words to the first half of a page, and Mandate to the second, so that only sync itself
//! could make them collide.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::support::{ImportedSite, wait_until};
use crate::tests::support::random::{Random, list_seeds};

const PAGE: &str = "Saved:\n\nThe middle stays.\n\nPublished:\n";
const STEP_COUNT: usize = 14;

#[derive(Clone, Copy, Debug)]
enum SyncStep {
    Save,
    Publish,
    SaveStaleBuffer,
    Delete,
    Checkout,
    StashAndPop,
    StashAndKeep,
}

struct SyncSimulation {
    site: ImportedSite,
    /// The words that each page must have.
    expected: BTreeMap<String, BTreeSet<String>>,
    /// Saved on disk since the last commit, so `git stash` includes them.
    uncommitted_words: Vec<String>,
}

impl SyncSimulation {
    async fn list_published(&self) -> BTreeMap<String, String> {
        let mut pages = BTreeMap::new();
        for child in self.site.get_public_page("").await["children"].as_array().unwrap() {
            let path = child["path"].as_str().unwrap();
            let body = self.site.get_public_page(path).await["fields"]["body"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            pages.insert(format!("{}.md", &path[1..]), body);
        }
        pages
    }

    /// Waits until the site equals the directory with no sync issues, resolving each with Mandate's version.
    async fn wait_until_converged(&self) {
        wait_until("sync has converged", async || {
            let holds = self.site.editor.get("/panel/folder").await;
            if let Some(button) =
                ["Keep Mandate's", "Write back"].into_iter().find(|button| holds.text().contains(button))
            {
                holds.press(button).await;
            }
            let mut on_disk = self.site.directory.read_all_files();
            on_disk.retain(|name, _| !name.starts_with('.'));
            holds.text().contains("Nothing is held") && self.list_published().await == on_disk
        })
        .await;
    }

    fn save_word(&mut self, name: &str, buffer: &str, word: String) {
        self.site.directory.write(&format!("{name}.md"), buffer.replace("Saved:", &format!("Saved: {word}")));
        self.expected.get_mut(name).unwrap().insert(word.clone());
        self.uncommitted_words.push(word);
    }

    async fn publish_word(&mut self, name: &str, word: String) {
        let replacement =
            json!({ "field": "body", "old": "Published:", "new": format!("Published: {word}") });
        self.site.edit_and_publish(&format!("/{name}"), json!({ "replace": [replacement] })).await;
        self.expected.get_mut(name).unwrap().insert(word);
        self.wait_until_converged().await;
    }

    fn commit_all(&mut self) {
        self.site.directory.commit_all();
        self.uncommitted_words.clear();
    }

    async fn take_step(&mut self, step: SyncStep, name: &str, number: usize) {
        let buffer = self.site.directory.read(&format!("{name}.md"));
        if !matches!(step, SyncStep::Save | SyncStep::Delete) {
            self.publish_word(name, format!("published{number}x")).await;
        }
        match step {
            SyncStep::Publish => {}
            SyncStep::Save | SyncStep::SaveStaleBuffer => {
                self.save_word(name, &buffer, format!("saved{number}x"))
            }
            SyncStep::Delete => {
                self.site.directory.remove(&format!("{name}.md"));
                self.expected.remove(name);
                self.commit_all();
            }
            SyncStep::Checkout => {
                self.commit_all();
                self.site.directory.run_git("checkout first");
                self.wait_until_converged().await;
                self.site.directory.run_git("checkout main");
            }
            SyncStep::StashAndPop => {
                self.site.directory.run_git("stash --include-untracked");
                self.site.wait_for_sync_issue("Undoes a publish").await;
                self.site.directory.run_git("stash pop");
                self.site.wait_for_sync_issue("Nothing is held").await;
            }
            SyncStep::StashAndKeep => {
                self.site.directory.run_git("stash --include-untracked");
                for word in self.uncommitted_words.drain(..) {
                    self.expected.values_mut().for_each(|words| words.retain(|other| *other != word));
                }
            }
        }
    }
}

#[tokio::test]
async fn sync_converges_with_nothing_lost() {
    use SyncStep::*;
    const STEPS: [SyncStep; 7] =
        [Save, Publish, SaveStaleBuffer, Delete, Checkout, StashAndPop, StashAndKeep];
    for seed in list_seeds(1) {
        let mut random = Random::new(seed);
        let names = ["a", "b", "c", "d", "e"];
        let files = names.map(|name| format!("{name}.md"));
        let site = ImportedSite::start_with_sync(&files.each_ref().map(|file| (file.as_str(), PAGE))).await;
        site.directory.commit_all();
        site.directory.run_git("branch first");
        let expected = names.map(|name| (name.to_owned(), BTreeSet::new())).into();
        let mut simulation = SyncSimulation { site, expected, uncommitted_words: Vec::new() };

        // Each kind of step is taken twice, in a random order.
        let mut steps: Vec<_> = STEPS.into_iter().cycle().take(STEP_COUNT).collect();
        for number in 0..STEP_COUNT {
            let step = steps.swap_remove(random.below(steps.len()));
            let name = random.choose(&Vec::from_iter(simulation.expected.keys().cloned())).unwrap().clone();
            println!("seed {seed}, step {number}: {step:?} on {name}");
            simulation.take_step(step, &name, number).await;
            simulation.wait_until_converged().await;
            let published = simulation.list_published().await;
            assert_eq!(published.len(), simulation.expected.len());
            for (name, words) in &simulation.expected {
                let body = &published[&format!("{name}.md")];
                assert!(words.iter().all(|word| body.matches(word).count() == 1), "{words:?} in {body:?}");
            }
        }
    }
}
