//! `mandate check`

use diesel::{prelude::*, sql_query, sql_types::Text};
use mandate::{Clock, Conn, Dialect, Error, IfMissing, Result, Site};

use crate::{
    accounts::{mirror, oidc, roles},
    app, backup,
    build::{BuildJob, BuildProject},
    config::{Config, GitMode, get_config},
    content,
    generators::kirby::AccountWatcher,
    git,
    text_io::print_line,
    webhooks,
};

pub(super) async fn run_checks(settings: Config) -> Result<()> {
    let mut failure_count = 0;
    let mut report = |subject: &str, finding: Result<String>| match finding {
        Ok(text) => print_line(format!("ok     {subject}: {text}")),
        Err(error) => {
            failure_count += 1;
            print_line(format!("FAULT  {subject}: {error}"))
        }
    };
    report("settings", Ok(format!("The site's URL is {}.", settings.resolve_site_url()?)))?;
    if let Some(tls) = &settings.tls {
        report("TLS", app::load_tls_config(tls).map(|_| "The certificate and its key match.".to_owned()))?;
    }
    if settings.webhook.is_some() {
        report(
            "webhook",
            webhooks::validate_config(&settings).map(|()| "Its URL and secret are well formed.".to_owned()),
        )?;
    }
    if let Some(directory) = &settings.sync_dir {
        let displayed_path = directory.display();
        let unreadable = |cause| {
            Error::invalid(format!("{displayed_path} cannot be read: {cause}. Correct MANDATE_SYNC_DIR."))
        };
        report(
            "sync",
            directory.read_dir().map(|_| format!("{displayed_path} can be read.")).map_err(unreadable),
        )?;
    }
    match app::open_site(settings, Clock::default(), IfMissing::Fail).await {
        Err(error) => report("database", Err(error))?,
        Ok(site) => {
            report("database", check_database(&site).await)?;
            report("content", check_content(&site).await)?;
            if get_config(&site).project.kirby_accounts_dir.is_some() {
                report("Kirby accounts", check_kirby_accounts(&site).await)?;
            }
            report("accounts", check_admins(&site).await)?;
            if get_config(&site).oidc.is_some() {
                report(
                    "single sign-on",
                    oidc::check_provider(&site).await.map(|()| "The provider answers.".to_owned()),
                )?;
            }
            if let Some(project) = site.read(BuildProject::locate).await.transpose() {
                report("build", check_build(&site, project).await)?;
            }
            if get_config(&site).git_mode != GitMode::Off {
                report("git", git::check_repository(&site).await)?;
            }
            report("agents", check_agent_reachability(&site).await)?;
        }
    }
    match failure_count {
        0 => Ok(()),
        failure_count => Err(Error::invalid(format!("{failure_count} of the checks failed."))),
    }
}

async fn check_database(site: &Site) -> Result<String> {
    #[derive(QueryableByName)]
    struct Finding {
        #[diesel(sql_type = Text)]
        text: String,
    }
    let ask =
        |sql: &'static str| site.db().read(move |conn| Ok(sql_query(sql).get_result::<Finding>(conn)?.text));

    if site.db().dialect() == Dialect::Postgres {
        let lax = "SELECT coalesce(string_agg(name, ' and '), '') AS text FROM pg_settings \
                   WHERE name IN ('fsync', 'full_page_writes') AND setting = 'off'";
        return match ask(lax).await?.as_str() {
            "" => Ok("PostgreSQL answers, is up to date, and commits durably.".to_owned()),
            lax => Err(Error::invalid(format!(
                "A crash can lose acknowledged writes. Turn on {lax} in PostgreSQL."
            ))),
        };
    }
    let path = ask("SELECT file AS text FROM pragma_database_list WHERE name = 'main'").await?;
    if let Err(damage) = site.db().read(backup::verify_sqlite_structure).await {
        return Err(Error::invalid(format!(
            "{path} is damaged ({damage}). Restore a backup into a new file."
        )));
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(&path)?) & 0o077 != 0 {
        return Err(Error::invalid(format!("Other users can get at {path}. Run chmod 600 on it.")));
    }
    Ok(format!("{path} is whole, up to date and private."))
}

async fn check_content(site: &Site) -> Result<String> {
    match site.db().read(content::verify_content).await {
        Ok(()) => Ok("Every revision can be read, and every file matches its checksum.".to_owned()),
        Err(damage) => {
            Err(Error::invalid(format!("It is damaged: {damage}. Restore a backup into a new database.")))
        }
    }
}

async fn check_build(site: &Site, project: Result<BuildProject>) -> Result<String> {
    let file_count = BuildJob::check_project(site, project?).await?;
    Ok(format!("The published site builds, into {file_count} files."))
}

async fn check_kirby_accounts(site: &Site) -> Result<String> {
    AccountWatcher::start(site).await?;
    match site.db().read(mirror::list_account_issues).await?.as_slice() {
        [] => Ok("Every account and role can be read.".to_owned()),
        issues => Err(Error::invalid(issues.join(" "))),
    }
}

async fn check_admins(site: &Site) -> Result<String> {
    let count_admins = |conn: &mut Conn| {
        let kirby_admin = format!("{}{}", roles::KIRBY_PREFIX, roles::ADMIN);
        Ok(roles::count_users(conn, roles::ADMIN)? + roles::count_users(conn, &kirby_admin)?)
    };
    if site.db().read(count_admins).await? == 0 {
        return Err(Error::invalid("There is no admin. Run `mandate user add EMAIL --role admin`."));
    }
    Ok("There is an admin.".to_owned())
}

async fn check_agent_reachability(site: &Site) -> Result<String> {
    if !site.settings().agents {
        return Ok("MANDATE_AGENTS is false, so none can connect.".to_owned());
    }
    site.check_reachability().await
}
