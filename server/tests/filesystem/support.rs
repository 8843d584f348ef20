//! Fixtures: a temporary content directory, and a site with an editor and a connected agent.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tests::{
    site::TestSite,
    support::{agent::TestAgent, browser::Browser, database::TestDb},
};

pub type FileFixtures<'a> = &'a [(&'a str, &'a str)];

pub struct TestDirectory(TempDir);

impl TestDirectory {
    /// Creates a temporary directory with `files`. A name that ends with `/` creates an empty directory.
    pub fn with_files(files: FileFixtures) -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| directory.write(name, text));
        directory
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.join(name);
        if name.ends_with('/') {
            return fs::create_dir_all(path).unwrap();
        }
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.join(name)).unwrap();
    }

    /// Returns the text of the file `name`, or an empty string if it is unreadable.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.join(name)).unwrap_or_default()
    }

    /// Maps each file's relative path to its text, and each empty directory to an empty string.
    pub fn read_all_files(&self) -> BTreeMap<String, String> {
        fn collect_files(path: &Path, name: String, files: &mut BTreeMap<String, String>) {
            let Ok(entries) = fs::read_dir(path) else {
                return drop(
                    files.insert(name, String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()),
                );
            };
            let directory = if name.is_empty() { name } else { name + "/" };
            let previous_count = files.len();
            for entry in entries.flatten() {
                collect_files(&entry.path(), format!("{directory}{}", entry.file_name().display()), files);
            }
            if files.len() == previous_count && !directory.is_empty() {
                files.insert(directory, String::new());
            }
        }
        let mut files = BTreeMap::new();
        collect_files(self.0.path(), String::new(), &mut files);
        files
    }

    /// Runs `git` with `arguments` in this directory, and returns its stdout.
    pub fn run_git(&self, arguments: &str) -> String {
        let identity =
            ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
        let output = std::process::Command::new("git")
            .args(identity)
            .args(arguments.split(' '))
            .current_dir(self.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "git {arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Commits everything, in a new repository on the branch `main` if there is none.
    pub fn commit_all(&self) {
        if !self.join(".git").exists() {
            self.run_git("init --initial-branch main");
        }
        self.run_git("add --all");
        self.run_git("commit --allow-empty --message Work");
    }

    pub fn list_names(&self) -> Vec<String> {
        self.read_all_files().into_keys().collect()
    }
}

/// Runs `mandate` with no server. Returns its stdout on success, or its stderr on failure.
pub fn run_mandate(db: &TestDb, arguments: &[&str]) -> Result<String, String> {
    let output = db.command().args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub fn export_site(db: &TestDb) -> TestDirectory {
    let output_directory = TestDirectory::with_files(&[]);
    run_mandate(db, &["export", output_directory.path()]).unwrap();
    output_directory
}

/// Polls `condition` until it is true. Panics with `description` after 30 seconds.
pub async fn wait_until(description: &str, condition: impl AsyncFn() -> bool) {
    wait_for_value(description, condition, |is_done| *is_done).await;
}

/// Polls `read` until `is_expected` accepts its value. Panics with the last value after 30 seconds.
async fn wait_for_value<T: std::fmt::Debug>(
    description: &str,
    read: impl AsyncFn() -> T,
    is_expected: impl Fn(&T) -> bool,
) {
    let deadline = std::time::Instant::now() + Duration::from_secs(30);
    loop {
        let value = read().await;
        if is_expected(&value) {
            return;
        }
        assert!(std::time::Instant::now() < deadline, "timed out waiting for {description}, at {value:?}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// A public site imported from a directory.
pub struct ImportedSite {
    pub directory: TestDirectory,
    pub site: TestSite,
    pub editor: Browser,
    pub agent: TestAgent,
}

impl ImportedSite {
    pub async fn from_files(files: FileFixtures<'_>) -> Self {
        let directory = TestDirectory::with_files(files);
        let site = TestSite::with_config(|settings| settings.site_public = true).await;
        site.run_ok(&["import", directory.path()], "").await;
        Self::from_parts(directory, site).await
    }

    pub async fn start_with_sync(files: FileFixtures<'_>) -> Self {
        let directory = TestDirectory::with_files(files);
        let site = TestSite::with_config(|settings| {
            settings.site_public = true;
            settings.sync_dir = Some(directory.join(""));
        })
        .await;
        Self::from_parts(directory, site).await
    }

    pub async fn from_parts(directory: TestDirectory, site: TestSite) -> Self {
        let (editor, agent) = site.create_user_with_agent("editor").await;
        Self { directory, site, editor, agent }
    }

    /// Starts another node, and returns after its first sync of `directory`.
    pub async fn start_sync_node(&self, directory: &TestDirectory) -> TestSite {
        self.site.start_node(|settings| settings.sync_dir = Some(directory.join(""))).await
    }

    pub fn import(&self, options: &[&str]) -> Result<String, String> {
        run_mandate(&self.site.db, &[&["import", self.directory.path()], options].concat())
    }

    pub fn export(&self) -> TestDirectory {
        export_site(&self.site.db)
    }

    /// Returns the `/api/pages` response for `path`, or null on 404.
    pub async fn get_public_page(&self, path: &str) -> Value {
        let response = self.editor.get(&format!("/api/pages{path}")).await;
        if response.status == 404 {
            Value::Null
        } else {
            serde_json::from_str(&response.assert_status(200).body).unwrap()
        }
    }

    /// Returns the `get_page` result for `path`, including drafts.
    pub async fn get_page_as_agent(&self, path: &str) -> Value {
        self.agent.call("get_page", json!({ "path": path })).await
    }

    /// Calls `tool` with `arguments`, plus `path` and the page's current revision.
    pub async fn stage_change(&self, tool: &str, path: &str, mut arguments: Value) -> Value {
        arguments["path"] = json!(path);
        arguments["revision"] = self.get_page_as_agent(path).await["revision"].take();
        self.agent.call(tool, arguments).await
    }

    pub async fn publish(&self, staged: Value) {
        self.agent
            .call(
                "publish_changes",
                json!({ "change_set": staged["change_set"], "version": staged["version"] }),
            )
            .await;
    }

    pub async fn edit_and_publish(&self, path: &str, arguments: Value) {
        self.publish(self.stage_change("edit_page", path, arguments).await).await;
    }

    pub async fn call_and_publish(&self, tool: &str, arguments: Value) {
        self.publish(self.agent.call(tool, arguments).await).await;
    }

    pub async fn upload_and_publish(&self, path: &str, bytes: &str) {
        self.call_and_publish("upload_file", json!({ "path": path, "base64": STANDARD.encode(bytes) })).await;
    }

    pub async fn wait_for_file(&self, name: &str, text: &str) {
        wait_for_value(
            &format!("{text:?} in {name}"),
            async || self.directory.read(name),
            |actual| actual == text,
        )
        .await;
    }

    pub async fn wait_for_body(&self, path: &str, body: &str) {
        wait_for_value(
            &format!("{body:?} in {path}"),
            async || self.get_public_page(path).await,
            |page| page["fields"]["body"] == body,
        )
        .await;
    }

    /// Waits for a sync issue that offers `button`, and presses it on the first one.
    pub async fn resolve_sync_issue(&self, button: &str) {
        self.wait_for_sync_issue(button).await;
        self.editor.get("/panel/folder").await.press(button).await.assert_contains("Settled");
    }

    pub async fn wait_until_deleted(&self, path: &str) {
        wait_until(&format!("{path} is deleted"), async || self.get_public_page(path).await.is_null()).await;
    }

    pub async fn wait_for_sync_issue(&self, expected_text: &str) {
        wait_for_value(
            expected_text,
            async || self.editor.get("/panel/folder").await.text(),
            |text| text.contains(expected_text),
        )
        .await;
    }
}
