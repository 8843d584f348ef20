//! A database and a temporary directory for one test.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use mandate::Settings;
use tempfile::TempDir;

use super::PASSWORD;

/// An empty database, removed when dropped.
pub struct TestDb {
    pub url: String,
    dir: TempDir,
    #[cfg(feature = "postgres")]
    schema: Option<postgres::Schema>,
}

impl TestDb {
    pub fn new() -> Self {
        #[cfg_attr(not(feature = "postgres"), allow(unused_mut))]
        let mut db = Self::sqlite();
        if let Ok(server) = std::env::var("MANDATE_TEST_POSTGRES") {
            #[cfg(not(feature = "postgres"))]
            panic!("MANDATE_TEST_POSTGRES is {server}, which needs --features postgres");
            #[cfg(feature = "postgres")]
            {
                db.url = db.schema.insert(postgres::Schema::create(server)).url();
            }
        }
        db
    }

    /// A SQLite file, whichever database the run is for.
    pub fn sqlite() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self {
            url: dir.path().join("mandate.db").display().to_string(),
            dir,
            #[cfg(feature = "postgres")]
            schema: None,
        }
    }

    /// The test's temporary directory.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.database_url = self.url.as_str().into();
        settings
    }

    /// Adds a user whose password is [`PASSWORD`].
    pub fn add_user(&self, email: &str, role: &str) {
        let mut add = self.command();
        add.args(["user", "add", email, "--role", role, "--password-stdin"]);
        let mut child = add.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(PASSWORD.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success());
    }

    /// The `mandate` program, on this database.
    pub fn command(&self) -> Command {
        let mut command = super::process::build_program_command();
        command.current_dir(self.dir()).env("DATABASE_URL", &self.url);
        command
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use diesel::{Connection, PgConnection, connection::SimpleConnection};

    pub struct Schema {
        server: String,
        name: String,
    }

    impl Schema {
        pub fn create(server: String) -> Self {
            let schema = Self { server, name: format!("test_{}", mandate::UserId::generate()) };
            schema.execute(&format!("CREATE SCHEMA {}", schema.name));
            schema
        }

        pub fn url(&self) -> String {
            format!("{}?options=-csearch_path%3D{}", self.server, self.name)
        }

        fn execute(&self, sql: &str) {
            PgConnection::establish(&self.server).unwrap().batch_execute(sql).unwrap();
        }
    }

    impl Drop for Schema {
        fn drop(&mut self) {
            // A server that is still shutting down may deadlock with this; the run's cluster is
            // thrown away anyway.
            if let Ok(mut conn) = PgConnection::establish(&self.server) {
                let _ = conn.batch_execute(&format!(
                    "SET client_min_messages = error; DROP SCHEMA {} CASCADE",
                    self.name
                ));
            }
        }
    }
}
