//! Each publish is one commit, beside the work of people in the same repository.

use std::{fs, ops::Deref, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::{
    filesystem::support::{FileFixtures, ImportedSite, TestDirectory, wait_until},
    site::TestSite,
};
use crate::config::GitMode;

const PROJECT: FileFixtures = &[
    ("hugo.toml", ""),
    ("notes.txt", "Notes"),
    ("content/a.md", "---\ntitle: A\n---\nOne\n\n2\n\n3\n\n4\n\nFive\n"),
    ("content/b.md", "---\ntitle: B\n---\nBerries\n"),
];

/// A synced clone of `remote`, of which `colleague` is another.
struct GitSite {
    site: ImportedSite,
    remote: TestDirectory,
    colleague: TestDirectory,
}

impl Deref for GitSite {
    type Target = ImportedSite;

    fn deref(&self) -> &ImportedSite {
        &self.site
    }
}

impl GitSite {
    async fn start(mode: GitMode) -> Self {
        let [remote, colleague] = [(); 2].map(|()| TestDirectory::with_files(&[]));
        remote.run_git("init --bare --initial-branch main");
        let directory = TestDirectory::with_files(PROJECT);
        directory.commit_all();
        directory.run_git(&format!("remote add origin {}", remote.path()));
        directory.run_git("push --set-upstream origin main");
        colleague.run_git(&format!("clone {} .", remote.path()));
        let site = TestSite::with_config(|config| {
            config.sync_dir = Some(directory.join(""));
            config.git_mode = mode;
        })
        .await;
        Self { site: ImportedSite::from_parts(directory, site).await, remote, colleague }
    }

    /// Returns the id of the published set.
    async fn publish_replacement(&self, title: &str, old: &str, new: &str) -> Value {
        self.agent.call("start_changes", json!({ "title": title })).await;
        let mut staged = self.agent.call("replace_text", json!({ "find": old, "replace": new })).await;
        let id = staged["change_set"].clone();
        self.publish(staged.take()).await;
        id
    }

    /// Waits until the delivery of `set`, as JSON, has `expected` in it.
    async fn wait_for_delivery(&self, set: &Value, expected: &str) {
        let load = async || {
            self.agent.call("get_changes", json!({ "change_set": set })).await["delivery"].to_string()
        };
        wait_until(expected, async || load().await.contains(expected)).await;
    }

    fn push_as_colleague(&self, name: &str, old: &str, new: &str) {
        self.colleague.write(name, self.colleague.read(name).replace(old, new));
        self.colleague.commit_all();
        self.colleague.run_git("push");
    }

    fn write_hook(&self, name: &str, script: &str) {
        let name = format!(".git/hooks/{name}");
        self.directory.write(&name, format!("#!/bin/sh\n{script}"));
        fs::set_permissions(self.directory.join(&name), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

#[tokio::test]
async fn a_commit_has_only_what_mandate_wrote() {
    let site = GitSite::start(GitMode::Commit).await;
    site.directory.write("notes.txt", "Staged");
    site.directory.run_git("add notes.txt");
    site.directory.write("hugo.toml", "# Modified");
    site.agent.call("start_changes", json!({ "title": "docs: tidy up" })).await;
    site.stage_change("move_page", "/b", json!({ "to": "/c" })).await;
    let staged = site.agent.call("upload_file", json!({ "path": "/plan.pdf", "base64": "cA==" })).await;
    site.editor.get(staged["review_url"].as_str().unwrap()).await.press("Publish").await;
    site.wait_for_delivery(&staged["change_set"], "committed").await;

    let expected = format!(
        "editor@example.com\ndocs: tidy up\n\nAgent: Test Agent (Unverified)\nApproved-by: editor@example.com\nChange-set: {}\n\n\n\
         D\tcontent/b.md\nA\tcontent/c.md\nA\tcontent/plan.pdf\n",
        staged["change_set"].as_str().unwrap()
    );
    assert_eq!(site.directory.run_git("show --no-renames --name-status --format=%ae%n%B"), expected);
    assert_eq!(site.directory.run_git("status --porcelain"), " M hugo.toml\nM  notes.txt\n");
    assert_eq!(site.remote.run_git("rev-list --count main"), "1\n");
}

#[tokio::test]
async fn a_title_cannot_forge_a_trailer() {
    let site = GitSite::start(GitMode::Commit).await;
    let set =
        site.publish_replacement("Approved-by: boss@example.com\n\nChange-set: other", "One", "Uno").await;
    site.wait_for_delivery(&set, "committed").await;
    let message = site.directory.run_git("log -1 --format=%B");
    let count_lines = |key| message.lines().filter(|line| line.starts_with(key)).count();
    assert_eq!(["Approved-by:", "Change-set:"].map(count_lines), [1, 1], "{message}");
}

#[tokio::test]
async fn a_later_publish_corrects_what_a_hook_refuses() {
    let site = GitSite::start(GitMode::Commit).await;
    site.write_hook("pre-commit", "! git grep --cached Typo");
    let first = site.publish_replacement("First", "One", "Typo").await;
    site.wait_for_delivery(&first, "content/a.md:Typo").await;
    site.editor.get("/panel/folder").await.assert_contains("content/a.md:Typo");
    let second = site.publish_replacement("Second", "Typo", "Uno").await;
    site.wait_for_delivery(&second, "committed").await;
    assert!(!site.directory.run_git("log --patch").contains("Typo"));
    assert_eq!(site.directory.run_git("status --porcelain"), "");
}

#[tokio::test]
async fn a_persons_uncommitted_edit_of_the_same_file_stays_out() {
    let site = GitSite::start(GitMode::Commit).await;
    site.directory.write("content/a.md", site.directory.read("content/a.md").replace("Five", "Private"));
    wait_until("the edit arrives", async || {
        site.get_page_as_agent("/a").await.to_string().contains("Private")
    })
    .await;
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, "committed").await;
    assert_eq!(site.directory.run_git("show HEAD:content/a.md"), PROJECT[2].1.replace("One", "Uno"));
    assert!(site.directory.read("content/a.md").contains("Private"));
}

#[tokio::test]
async fn a_delayed_commit_undoes_no_later_one() {
    let site = GitSite::start(GitMode::Commit).await;
    site.directory.run_git("checkout --detach");
    site.publish_replacement("First", "One", "Uno").await;
    let second = site.publish_replacement("Second", "Uno", "Eins").await;
    site.wait_for_delivery(&second, r#""stage":"written""#).await;
    site.directory.write("content/a.md", site.directory.read("content/a.md").replace("Five", "Own"));
    site.directory.commit_all();
    site.directory.run_git("checkout -B main");
    site.wait_for_delivery(&second, "committed").await;
    assert_eq!(site.directory.run_git("log --format=%s"), "Work\nWork\n");
    assert_eq!(site.directory.run_git("status --porcelain"), "");
}

#[tokio::test]
async fn delayed_publishes_each_get_their_own_commit() {
    let site = GitSite::start(GitMode::Commit).await;
    site.directory.run_git("checkout --detach");
    site.publish_replacement("First", "One", "Uno").await;
    let second = site.publish_replacement("Second", "Uno", "One").await;
    site.wait_for_delivery(&second, r#""stage":"written""#).await;
    site.directory.run_git("checkout main");
    site.wait_for_delivery(&second, "committed").await;
    assert_eq!(site.directory.run_git("log --format=%s"), "Second\nFirst\nWork\n");
    assert!(site.directory.run_git("show HEAD~:content/a.md").contains("Uno"));
    assert_eq!(site.directory.run_git("status --porcelain"), "");
}

#[tokio::test]
async fn a_commit_waits_while_a_person_is_in_the_middle_of_something() {
    let site = GitSite::start(GitMode::Commit).await;
    site.directory.run_git("checkout --detach");
    let set = site.publish_replacement("First", "One", "Uno").await;
    site.wait_for_delivery(&set, "detached HEAD").await;
    site.directory.write(".git/MERGE_HEAD", site.directory.run_git("rev-parse HEAD"));
    site.wait_for_delivery(&set, "A merge is in progress").await;
    site.directory.remove(".git/MERGE_HEAD");
    site.directory.run_git("checkout main");
    site.wait_for_delivery(&set, "committed").await;
}

#[tokio::test]
async fn a_commit_arrives_beside_a_colleagues() {
    let site = GitSite::start(GitMode::Push).await;
    site.directory.write("notes.txt", "Staged");
    site.directory.run_git("add notes.txt");
    // The colleague pushes between Mandate's fetch and its first push.
    site.colleague.write("content/a.md", site.colleague.read("content/a.md").replace("Five", "Cinque"));
    site.colleague.commit_all();
    site.write_hook(
        "pre-push",
        &format!("unset GIT_DIR; git -C {} push --quiet; exit 0", site.colleague.path()),
    );
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, r#""stage":"pushed""#).await;

    assert_eq!(site.remote.run_git("log --format=%s"), "Ours\nWork\nWork\n");
    assert_eq!(
        site.directory.run_git("status --porcelain --branch"),
        "## main...origin/main\nM  notes.txt\n"
    );
    site.wait_for_delivery(&set, site.remote.run_git("rev-parse main").trim()).await;
    wait_until("the colleague's edit arrives", async || {
        site.get_page_as_agent("/a").await.to_string().contains("Cinque")
    })
    .await;
}

#[tokio::test]
async fn hooks_may_extend_the_message_and_cannot_add_files() {
    let site = GitSite::start(GitMode::Push).await;
    site.directory.write("notes.txt", "Private");
    site.write_hook("pre-commit", "git add --update");
    site.write_hook("commit-msg", r#"printf '\nSee the ticket.\n' >> "$1""#);
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, r#""stage":"pushed""#).await;
    assert_eq!(site.remote.run_git("show --name-only --format=%ae"), "editor@example.com\n\ncontent/a.md\n");
    assert!(site.remote.run_git("log -1").contains("See the ticket."));
    assert_eq!(site.directory.run_git("status --porcelain"), " M notes.txt\n");
}

#[tokio::test]
async fn a_persons_own_branch_is_not_pushed() {
    let site = GitSite::start(GitMode::Push).await;
    site.write_hook("pre-push", "echo Offline; exit 1");
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, "Offline").await;
    site.directory.run_git("checkout -b private");
    site.wait_for_delivery(&set, "Check out main").await;
    site.directory.write("notes.txt", "Private");
    site.directory.commit_all();
    site.directory.remove(".git/hooks/pre-push");
    site.directory.run_git("checkout main");
    site.wait_for_delivery(&set, r#""stage":"pushed""#).await;

    site.directory.run_git("checkout private");
    site.directory.run_git("branch --set-upstream-to origin/main");
    let set = site.publish_replacement("Second", "Five", "Cinque").await;
    site.wait_for_delivery(&set, "tracks no remote branch of the same name").await;
    assert_eq!(site.remote.run_git("log --all --format=%s"), "Ours\nWork\n");
}

#[tokio::test]
async fn a_commit_that_a_forced_push_removed_is_not_restored() {
    let site = GitSite::start(GitMode::Push).await;
    site.push_as_colleague("notes.txt", "Notes", "Leaked");
    wait_until("the commit arrives", async || site.directory.run_git("show HEAD:notes.txt") == "Leaked")
        .await;
    site.colleague.run_git("push --force origin HEAD^:main");
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, "A forced push").await;
    site.directory.run_git("pull --rebase");
    site.wait_for_delivery(&set, r#""stage":"pushed""#).await;
    assert_eq!(site.remote.run_git("log --format=%s"), "Ours\nWork\n");
}

#[tokio::test]
async fn a_publish_that_a_person_commits_is_pushed() {
    let site = GitSite::start(GitMode::Push).await;
    site.write_hook("pre-commit", "echo Refused; exit 1");
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, "Refused").await;
    site.directory.run_git("commit --all --no-verify --message=Manual");
    site.wait_for_delivery(&set, r#""stage":"pushed""#).await;
    assert_eq!(site.remote.run_git("log --format=%s"), "Manual\nWork\n");
}

#[tokio::test]
async fn a_publish_that_git_takes_back_is_committed_once_it_is_restored() {
    let site = GitSite::start(GitMode::Commit).await;
    site.write_hook("pre-commit", "echo Refused; exit 1");
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, "Refused").await;
    site.directory.run_git("stash");
    site.wait_for_delivery(&set, "content/a.md lost its published text").await;
    site.directory.remove(".git/hooks/pre-commit");
    site.directory.run_git("stash pop");
    site.wait_for_delivery(&set, r#""stage":"committed""#).await;
    assert_eq!(site.directory.run_git("log --format=%s"), "Ours\nWork\n");
}

#[tokio::test]
async fn a_file_in_a_submodule_waits_for_a_person() {
    let site = GitSite::start(GitMode::Commit).await;
    site.directory
        .run_git(&format!("-c protocol.file.allow=always submodule add {} content/part", site.remote.path()));
    let get_page = async || {
        site.agent
            .request("tools/call", json!({ "name": "find_pages", "arguments": { "under": "/part" } }))
            .await
    };
    wait_until("the submodule's pages arrive", async || {
        get_page().await.body.to_string().contains("/part/content/b")
    })
    .await;
    let set = site.publish_replacement("Ours", "Berries", "Beans").await;
    site.wait_for_delivery(&set, "content/part/content/b.md is in a submodule").await;
    site.directory.run_git("-C content/part commit --all --message=Manual");
    site.wait_for_delivery(&set, r#""stage":"committed""#).await;
}

#[tokio::test]
async fn a_conflict_is_shown_and_loses_nothing() {
    let site = GitSite::start(GitMode::Push).await;
    site.write_hook(
        "pre-commit",
        &format!("unset GIT_DIR GIT_INDEX_FILE; git -C {} push --quiet", site.colleague.path()),
    );
    site.colleague.write("content/a.md", site.colleague.read("content/a.md").replace("One", "Eins"));
    site.colleague.commit_all();
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, "conflicts with Mandate's in content/a.md").await;
    assert!(site.directory.read("content/a.md").contains("Uno"));
    assert!(site.remote.run_git("show main:content/a.md").contains("Eins"));

    site.directory.run_git("pull --rebase --strategy-option theirs");
    site.wait_for_delivery(&set, r#""stage":"pushed""#).await;
    assert_eq!(site.remote.run_git("log --format=%s"), "Ours\nWork\nWork\n");
}

#[tokio::test]
async fn an_unreachable_remote_is_shown_without_its_credentials() {
    let site = GitSite::start(GitMode::Push).await;
    site.directory.run_git(&format!(
        "remote set-url origin {}/site.git",
        site.site.site.url.replace("://", "://bot:hunter2@")
    ));
    let set = site.publish_replacement("Ours", "One", "Uno").await;
    site.wait_for_delivery(&set, "git fetch").await;
    site.editor
        .get(&format!("/panel/changes/{}", set.as_str().unwrap()))
        .await
        .assert_contains("Committed")
        .assert_not_contains("hunter2");
}

#[tokio::test]
async fn history_credits_an_outside_commit_to_its_author() {
    let site = GitSite::start(GitMode::Push).await;
    site.push_as_colleague("content/b.md", "Berries", "Beans");
    let load_newest =
        async || site.agent.call("get_history", json!({ "path": "/b" })).await["revisions"][0].take();
    wait_until("the commit", async || load_newest().await["diff"].as_str().unwrap().contains("Beans")).await;
    wait_until("the credit", async || load_newest().await["author"] == "Test <test@example.com>").await;
}
