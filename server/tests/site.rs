//! A running server.

use std::{
    io::Write,
    net::TcpListener,
    process::{Output, Stdio},
    sync::Arc,
    thread::JoinHandle,
    time::Duration,
};

use mandate::{Clock, IfMissing, Site};
use tokio::sync::oneshot;

use super::support::{
    PASSWORD,
    agent::{ALL_PERMISSIONS, TestAgent},
    browser::Browser,
    database::TestDb,
};
use crate::{app, config::Config};

/// An in-process server with its own thread, port and database.
pub struct TestSite {
    pub site: Site,
    /// The listening URL, such as `http://127.0.0.1:4711`.
    pub url: String,
    stop: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    pub db: Arc<TestDb>,
}

impl TestSite {
    pub async fn start() -> Self {
        Self::with_config(|_| ()).await
    }

    /// Starts a site after applying `configure` to the default configuration.
    pub async fn with_config(configure: impl FnOnce(&mut Config)) -> Self {
        Self::start_on_database(Arc::new(TestDb::new()), Clock::default(), configure).await
    }

    /// Starts a second server with the same database, clock and public URL. `configure` can override settings.
    pub async fn start_node(&self, configure: impl FnOnce(&mut Config)) -> Self {
        Self::start_on_database(Arc::clone(&self.db), self.site.clock().clone(), |settings| {
            settings.url = Some(self.site.url().clone());
            configure(settings);
        })
        .await
    }

    pub async fn start_on_database(
        db: Arc<TestDb>,
        clock: Clock,
        configure: impl FnOnce(&mut Config),
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut settings = Config { library: db.settings(), ..Config::default() };
        settings.listen = listener.local_addr().unwrap();
        let url = format!("http://{}", settings.listen);
        configure(&mut settings);

        let (started, ready) = oneshot::channel();
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            actix_web::rt::System::new().block_on(async move {
                let site = app::open_site(settings, clock, IfMissing::Create).await.unwrap();
                let running = app::start_server(site.clone(), listener, 1).await.unwrap();
                let _ = started.send(site);
                let _ = stopped.await;
                running.stop().await;
            });
        });
        Self { site: ready.await.expect("the server starts"), url, stop: Some((stop, thread)), db }
    }

    /// Stops the server and joins its thread.
    pub async fn stop(mut self) {
        let (stop, thread) = self.stop.take().unwrap();
        drop(stop);
        tokio::task::spawn_blocking(|| thread.join().unwrap()).await.unwrap();
    }

    pub fn advance_clock(&self, duration: Duration) {
        self.site.clock().advance(duration);
    }

    /// Creates a browser with no session.
    pub fn create_browser(&self) -> Browser {
        Browser::new(&self.url)
    }

    /// Adds `ROLE@example.com`, and returns a browser signed in as that user.
    pub async fn create_user(&self, role: &str) -> Browser {
        self.create_named_user(role, role).await
    }

    /// Adds `NAME@example.com`, and returns a browser signed in as that user.
    pub async fn create_named_user(&self, name: &str, role: &str) -> Browser {
        let email = format!("{name}@example.com");
        self.run_ok(&["user", "add", &email, "--role", role, "--password-stdin"], PASSWORD).await;
        let browser = self.create_browser();
        let page = browser.sign_in(&email, PASSWORD).await;
        assert!(!page.url.path().contains("login"), "{page:?}");
        browser
    }

    /// Adds a user with `role`, and connects an agent with every permission that the role allows.
    pub async fn create_user_with_agent(&self, role: &str) -> (Browser, TestAgent) {
        let user = self.create_user(role).await;
        let agent = TestAgent::connect(&user, ALL_PERMISSIONS).await;
        (user, agent)
    }

    /// Runs the `mandate` program on this site's database.
    pub async fn run(&self, arguments: &[&str], stdin: &str) -> Output {
        let mut command = self.db.command();
        command.args(arguments).env("MANDATE_URL", self.site.url().as_str());
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // Ignores write errors: a command that fails early has closed its stdin.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
        tokio::task::spawn_blocking(|| child.wait_with_output().unwrap()).await.unwrap()
    }

    /// Like [`Self::run`], for a command that must succeed. Returns its stdout.
    pub async fn run_ok(&self, arguments: &[&str], stdin: &str) -> String {
        let output = self.run(arguments, stdin).await;
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Creates or replaces a role from its YAML blueprint.
    pub async fn set_role(&self, name: &str, blueprint: &str) {
        let file = self.db.dir().join("role.yml");
        std::fs::write(&file, blueprint).unwrap();
        self.run_ok(&["role", "set", name, file.to_str().unwrap()], "").await;
    }
}

/// Creates and migrates `db`, without starting a server.
pub async fn create_database(db: &TestDb) -> Site {
    let config = Config { library: db.settings(), ..Config::default() };
    app::open_site(config, Clock::default(), IfMissing::Create).await.unwrap()
}
