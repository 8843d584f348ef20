//! Error messages of the CLI commands.

use std::process::Command;

use diesel::{Connection, SqliteConnection, connection::SimpleConnection};
use mandate::Db;

use crate::tests::{
    site::TestSite,
    support::{PASSWORD, database::TestDb},
};

/// Runs `command`, asserts that it fails, and returns its error output.
fn run_expecting_failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{command:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_bad_setting_is_named_and_creates_nothing() {
    let db = TestDb::sqlite();
    for (key, value, advice) in [
        ("MANDATE_LISTEN", "eighty", "an address and port"),
        ("MANDATE_LISTEN", "0.0.0.0:0", "set MANDATE_URL"),
        ("MANDATE_URL", "example.com", "a URL such as"),
        ("MANDATE_URL", "https://example.com//cms", "single slashes"),
        ("MANDATE_URL", "https://example.com/my site", "a path of letters"),
        ("MANDATE_REDIRECT_SCHEMES", "cursor vscode", "the names of schemes"),
        ("MANDATE_SECRET", "changeme", "at least 32"),
        ("RUST_LOG", "mandate=loud", "levels such as"),
        ("MANDATE_AGENTS", "maybe", "true or false"),
        ("MANDATE_CALLS_PER_MINUTE", "-1", "a whole number"),
        ("MCP_ALLOWED_ORIGINS", "*", "exact origins"),
        ("MANDATE_TRUSTED_PROXIES", "nginx", "addresses or ranges"),
        ("MANDATE_TLS_CERT", "cert.pem", "MANDATE_TLS_KEY"),
        ("DATABASE_URL", "mysql://localhost/site", "a postgres:// URL"),
        ("DATABASE_URL", "host=localhost password=secret", "a postgres:// URL"),
    ] {
        let error_output = run_expecting_failure(
            db.command().arg("serve").env("MANDATE_LISTEN", "127.0.0.1:0").env(key, value),
        );
        assert!(error_output.contains(key) && error_output.contains(advice), "{error_output}");
    }
    for issuer in ["login.example", "http://login.example"] {
        let oidc = [("MANDATE_OIDC_ISSUER", issuer), ("MANDATE_OIDC_CLIENT_ID", "mandate")];
        assert!(
            run_expecting_failure(db.command().args(["user", "list"]).envs(oidc))
                .contains("expected an https URL")
        );
    }
    assert_eq!(db.dir().read_dir().unwrap().count(), 0);
}

#[test]
fn a_command_that_only_reads_names_the_database_that_it_did_not_find() {
    let db = TestDb::sqlite();
    for command in
        ["check", "backup b.db", "export out", "user list", "connection list", "stdio --user a@example.com"]
    {
        let error_output = run_expecting_failure(db.command().args(command.split(' ')));
        assert!(error_output.contains(&format!("There is no database at {}", db.url)), "{error_output}");
    }
    assert_eq!(db.dir().read_dir().unwrap().count(), 0);
}

#[test]
fn a_command_that_only_reads_leaves_another_programs_file_as_it_is() {
    let db = TestDb::sqlite();
    let mut theirs = SqliteConnection::establish(&db.url).unwrap();
    theirs.batch_execute("CREATE TABLE orders (id INTEGER)").unwrap();
    for bytes in [std::fs::read(&db.url).unwrap(), Vec::new(), b"Some text, and no database.".to_vec()] {
        std::fs::write(&db.url, &bytes).unwrap();
        let error_output = run_expecting_failure(
            db.command().env("DATABASE_URL", format!("sqlite:{}", db.url)).args(["user", "list"]),
        );
        assert!(
            error_output.contains(&format!("{} could not be opened", db.url))
                && error_output.contains("DATABASE_URL"),
            "{error_output}"
        );
        assert_eq!(std::fs::read(&db.url).unwrap(), bytes);
    }
}

#[cfg(feature = "postgres")]
#[test]
fn a_password_that_breaks_the_url_is_not_shown() {
    let db = TestDb::sqlite();
    // None of these gets as far as a connection.
    for login in ["mandate:hun%ter2", "mandate:hun/ter2", "mandate:hun?ter2", "mandate:hun@[ter2"] {
        let url = format!("postgres://{login}@127.0.0.1:0/site");
        let error_output =
            run_expecting_failure(db.command().env("DATABASE_URL", url).args(["user", "list"]));
        assert!(
            error_output.contains("write % as %25")
                && !error_output.contains("hun")
                && !error_output.contains("ter2"),
            "{error_output}"
        );
    }
}

#[test]
fn an_env_file_is_read_as_people_save_it_and_the_environment_wins() {
    let db = TestDb::sqlite();
    let lines = ["\u{feff}# A note", "", "DATABASE_URL=\"from file.db\"", "MANDATE_AGENTS = False "];
    for line_end in ["\n", "\r\n", "\r"] {
        std::fs::write(db.dir().join(".env"), lines.join(line_end)).unwrap();
        assert!(
            run_expecting_failure(db.command().env_remove("DATABASE_URL").arg("check"))
                .contains("from file.db.")
        );
    }
    assert!(run_expecting_failure(db.command().arg("check")).contains(&db.url));

    for (value, meant) in [("'a$b.db'", "a$b.db."), (r"a\$b.db", "a$b.db."), ("${STEM}.db", "site.db.")] {
        std::fs::write(db.dir().join(".env"), format!("STEM=site\nOTHER=$STEM\nDATABASE_URL={value}"))
            .unwrap();
        assert!(
            run_expecting_failure(db.command().env_remove("DATABASE_URL").arg("check")).contains(meant),
            "{value}"
        );
    }
}

#[test]
fn a_bad_env_file_is_explained_without_its_values() {
    let db = TestDb::sqlite();
    for (text, cause) in [
        (&b"# KEY=top secret\r\n\r\nMANDATE_SECRET=top secret\r\n"[..], "Line 3 of .env"),
        (b"A=1\nMANDATE_SECRET='secret\nB=2\n", "Line 2 of .env"),
        (b"MCP_HTTP_PUBLIC=true\nMCP_HTTP_PUBLIC=false\n", "gives MCP_HTTP_PUBLIC two values"),
        (b"MANDATE_METRICS_TOKEN=a$secret\n", "MANDATE_METRICS_TOKEN in .env has a $"),
        (b"KEY=secret\0\n", "not UTF-8 text"),
        (b"KEY=secret\xe9\n", "not UTF-8 text"),
    ] {
        std::fs::write(db.dir().join(".env"), text).unwrap();
        let error_output = run_expecting_failure(db.command().arg("check"));
        assert!(error_output.contains(cause) && !error_output.contains("secret"), "{error_output}");
    }
}

#[tokio::test]
async fn a_command_names_what_is_wrong_with_its_input() {
    let site = TestSite::start().await;
    let client = r#"{"client_id": "a", "client_secret": "", "redirect_uris": ["http://localhost/"]}"#;
    for (name, text) in [("keys", "TOKEN=hunter2\n"), ("client.json", client)] {
        std::fs::write(site.db.dir().join(name), text).unwrap();
    }
    let add = "user add a@example.com --role Admin --password-stdin";
    for (command, stdin, cause) in [
        ("user add a@example.com --role boss", "", "admin, author, editor, viewer"),
        ("user add a.example.com --role admin", "", "not an email address"),
        ("user add a@example.com --role admin", "", "--password-stdin"),
        (add, "", "stdin is empty"),
        (add, "short", "8 to 1024 characters"),
        (add, "long enough \n", "ends with a space"),
        (add, "U\0T\0F\0-\x001\x006\0", "control character"),
        ("user password a@example.com", "", "no user a@example.com"),
        ("role set x missing.yml", "", "Cannot read missing.yml"),
        ("role set x keys", "", "keys is not a role's blueprint"),
        ("client add keys", "", "keys was not added. The metadata is not a JSON object"),
        ("client add client.json", "", "client_secret is empty"),
        ("client remove gone", "", "no client gone"),
        ("connection revoke gone", "", "no connection gone"),
    ] {
        let output = site.run(&command.split(' ').collect::<Vec<_>>(), stdin).await;
        let error_output = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error_output.contains(cause) && !error_output.contains("hunter2"),
            "{error_output}"
        );
    }

    for line_end in ["\r\n", "\r"] {
        let email = format!("{}@example.com", line_end.len());
        let add = ["user", "add", &email, "--role", "Admin", "--password-stdin"];
        site.run_ok(&add, &format!("\u{feff}{PASSWORD}{line_end}")).await;
        site.create_browser().sign_in(&email, PASSWORD).await.assert_contains("Sign out");
    }
}

#[test]
fn a_command_fails_if_stdout_is_closed() {
    let db = TestDb::sqlite();
    for command in ["serve", "role list", "check", "completions bash"] {
        let (_, closed) = std::io::pipe().unwrap();
        let error_output = run_expecting_failure(
            db.command().args(command.split(' ')).env("MANDATE_LISTEN", "127.0.0.1:0").stdout(closed),
        );
        assert!(error_output.contains("standard output did not take its answer"), "{error_output}");
    }
}

#[tokio::test]
async fn a_database_from_a_newer_version_is_refused_untouched() {
    use diesel::connection::SimpleConnection;

    let test = TestDb::new();
    crate::tests::site::create_database(&test).await;
    let db = Db::open(&test.url).unwrap();
    // An earlier part is behind, and must not be migrated before the newer one is noticed.
    let future = "UPDATE mandate_schema SET version = 99 WHERE part = 'content'; \
                  DELETE FROM mandate_schema WHERE part = 'audit'; DROP TABLE mandate_audit";
    db.write(|conn| Ok(conn.batch_execute(future)?)).await.unwrap();

    assert!(
        run_expecting_failure(test.command().args(["user", "list"]))
            .contains("from a newer version of Mandate")
    );
    assert!(db.read(|conn| Ok(conn.batch_execute("SELECT * FROM mandate_audit")?)).await.is_err());
}

#[tokio::test]
async fn processes_that_start_together_migrate_once() {
    let db = TestDb::new();
    std::fs::write(db.dir().join("role.yml"), "title: Guest\npermissions: [content:read]\n").unwrap();
    let start = |number| {
        db.command()
            .args(["role", "set", &format!("guest{number}"), "role.yml"])
            .stdout(std::process::Stdio::null())
            .spawn()
    };
    for mut process in (0..4).map(start).collect::<Result<Vec<_>, _>>().unwrap() {
        assert!(process.wait().unwrap().success());
    }
}

#[tokio::test]
async fn stdio_gives_no_more_than_the_role_allows() {
    let site = TestSite::start().await;
    site.create_user("author").await;
    let error_output = run_expecting_failure(site.db.command().args([
        "stdio",
        "--user",
        "author@example.com",
        "--permission",
        "content:publish",
    ]));
    assert!(error_output.contains("does not allow agents to have content:publish"), "{error_output}");
    assert!(
        run_expecting_failure(site.db.command().args(["stdio", "--user", "nobody@example.com"]))
            .contains("There is no user")
    );
}

#[cfg(unix)]
#[tokio::test]
async fn check_names_what_is_wrong_and_how_to_fix_it() {
    use std::os::unix::fs::PermissionsExt;

    let site = TestSite::start_on_database(TestDb::sqlite().into(), Default::default(), |_| ()).await;
    let db = site.db.clone();
    let url = site.url.clone();
    let check = || run_expecting_failure(db.command().arg("check").env("MANDATE_URL", &url));
    site.create_user("editor").await;
    assert!(check().contains("FAULT  accounts: There is no admin."));
    site.create_user("admin").await;
    assert!(site.run_ok(&["check"], "").await.contains("is whole, up to date and private"));

    // The site stands in for a provider that has no metadata.
    for (role, advice) in
        [("boss", "Correct MANDATE_OIDC_NEW_USER_ROLE"), ("viewer", "Check MANDATE_OIDC_ISSUER")]
    {
        let oidc =
            format!("MANDATE_OIDC_ISSUER={url}\nMANDATE_OIDC_CLIENT_ID=a\nMANDATE_OIDC_NEW_USER_ROLE={role}");
        std::fs::write(db.dir().join(".env"), oidc).unwrap();
        assert!(check().contains(advice));
    }

    std::fs::set_permissions(&db.url, PermissionsExt::from_mode(0o644)).unwrap();
    site.stop().await;
    let error_output = check();
    assert!(
        error_output.contains("Run chmod 600") && error_output.contains("that the server is running"),
        "{error_output}"
    );
}

#[test]
fn completions_cover_the_commands_whatever_the_settings() {
    let db = TestDb::sqlite();
    let script = db.command().args(["completions", "bash"]).env("MANDATE_URL", "?").output().unwrap().stdout;
    assert!(
        ["restore", "reset-codes", "--password-stdin"]
            .iter()
            .all(|word| str::from_utf8(&script).unwrap().contains(word))
    );
}

#[tokio::test]
async fn a_stdio_connection_keeps_what_was_changed_in_the_panel_from_run_to_run() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let list = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
    let can_edit = async || {
        site.run_ok(&["stdio", "--user", "editor@example.com"], list).await.contains(r#""name":"edit_page""#)
    };
    assert!(can_edit().await);
    let form = user.get("/panel/agents").await.follow("Change permissions").await.form("Save");
    form.set_all("permission", &[]).submit().await;
    assert!(!can_edit().await);
}

#[tokio::test]
async fn stdio_in_another_project_ignores_its_env_file_and_links_to_the_server() {
    let site = TestSite::start().await;
    site.create_user("editor").await;
    let project = tempfile::tempdir().unwrap();
    std::fs::write(project.path().join(".env"), "APP_NAME=Corner Shop\nMANDATE_URL=https://other.example\n")
        .unwrap();
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"start_changes","arguments":{"title":"A"}}}"#;
    std::fs::write(project.path().join("input"), call).unwrap();

    let mut command = site.db.command();
    command.args(["stdio", "--user", "editor@example.com"]).current_dir(&project);
    let output = command.stdin(std::fs::File::open(project.path().join("input")).unwrap()).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains(&format!("{}/panel/changes/", site.url)),
        "{output:?}"
    );
}
