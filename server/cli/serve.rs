//! `mandate serve`

use std::num::NonZero;

use mandate::{Clock, IfMissing, Result};

use super::signals::listen_for_stop_signal;
use crate::{
    accounts, app, build,
    config::{Config, list_unknown_variables},
    text_io::print_line,
};

pub(super) async fn run_server(mut settings: Config) -> Result<()> {
    settings.resolve_site_url()?;
    let unknown_variables = list_unknown_variables();
    if !unknown_variables.is_empty() {
        tracing::warn!(names = ?unknown_variables, "these environment variables are not settings, and are ignored");
    }
    let listener = app::bind_listener(settings.listen)?;
    // With port 0, the site's URL has the port that was chosen.
    settings.listen = listener.local_addr()?;
    let site = app::open_site(settings, Clock::default(), IfMissing::Create).await?;
    let mut stop = std::pin::pin!(listen_for_stop_signal()?);
    raise_file_limit();
    let worker_count = std::thread::available_parallelism().map_or(1, NonZero::get);
    let running = tokio::select! {
        running = app::start_server(site.clone(), listener, worker_count) => running?,
        () = &mut stop => return Ok(()),
    };

    // A site that has users starts without a write, which another process could be blocking.
    let mut setup_link = None;
    if site.db().read(accounts::setup::is_needed).await? {
        setup_link = site.write(accounts::create_setup_link).await?;
    }
    tracing::info!(listen = %site.settings().listen, panel = site.url().join("/panel"), mcp = site.url().mcp(), "Mandate is ready");
    let mut suggestions = site.read(|conn, site| Ok(build::suggest_settings(conn, site))).await?;
    if !suggestions.is_empty() {
        // The other commands need it too.
        let directory = crate::config::get_config(&site)
            .sync_dir
            .as_ref()
            .filter(|_| std::env::var_os("MANDATE_SYNC_DIR").is_none());
        suggestions.extend(directory.map(|directory| format!("MANDATE_SYNC_DIR='{}'", directory.display())));
        print_line(format!(
            "To build each change set and commit each publish, add to .env:\n\n  {}\n",
            suggestions.join("\n  ")
        ))?;
    }
    if let Some(link) = setup_link {
        print_line(format!("Create the first admin within an hour:\n\n  {link}\n"))?;
    }
    stop.await;
    tracing::info!("shutting down");
    running.stop().await;
    Ok(())
}

/// Each open stream is a file descriptor, and the usual soft limit is 1,024.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
}
