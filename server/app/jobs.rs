//! The server's background jobs. Each takes effect once, however many nodes run it.

use std::{sync::Arc, time::Duration};

use mandate::{Job, Result, Site};

use crate::{
    accounts,
    build::BuildJob,
    content,
    filesystem::{BlueprintWatcher, DirectorySync},
    generators::kirby::AccountWatcher,
    git::GitSync,
    webhooks::WebhookSender,
};

const JOB_POLL_INTERVAL: Duration = Duration::from_millis(500);
const RETENTION_INTERVAL: Duration = Duration::from_hours(1);
const SESSION_SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// An agent waits for its build, and a person for their commit.
const FAST_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// One run of sync may import or write a whole site.
const SYNC_TIMEOUT: Duration = Duration::from_hours(2);

/// A job that calls `run` with a clone of `state`.
fn build_job<S, F>(
    name: &'static str,
    interval: Duration,
    state: S,
    run: impl Fn(S) -> F + Send + Sync + 'static,
) -> Job
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Result<()>> + 'static,
{
    Job::new(name, interval, move || run(state.clone()))
}

/// Applies the site's blueprints, which define the hidden fields, and returns the jobs of every process that edits content.
pub(crate) async fn start_common_jobs(
    site: &Site,
    account_watcher: Option<AccountWatcher>,
) -> Result<Vec<Job>> {
    let watcher = Arc::new(BlueprintWatcher::start(site).await?);
    let watch_blueprints = |watcher: Arc<BlueprintWatcher>| async move { watcher.check_for_changes().await };
    let delete_garbage = |site: Site| async move { content::delete_garbage(&site).await };
    let watch_accounts = |watcher: AccountWatcher| async move { watcher.scan_if_due().await };
    let mut jobs = vec![
        build_job("blueprints", JOB_POLL_INTERVAL, watcher, watch_blueprints),
        build_job("cleanup", JOB_POLL_INTERVAL, site.clone(), delete_garbage),
    ];
    jobs.extend(
        account_watcher
            .map(|watcher| build_job("kirby_accounts", JOB_POLL_INTERVAL, watcher, watch_accounts)),
    );
    Ok(jobs)
}

/// Runs the first sync, if there is a directory to sync, and returns all the jobs of `mandate serve`.
pub(super) async fn start_jobs(
    site: &Site,
    account_watcher: Option<AccountWatcher>,
) -> Result<(Vec<Job>, Option<Arc<BuildJob>>)> {
    let publish_due = |site: Site| async move { content::publish_due_sets(&site).await };
    let apply_retention = |site: Site| async move { content::apply_retention(&site).await };
    let sweep_sign_ins = |site: Site| async move { site.write(accounts::delete_expired_sessions).await };
    let mut jobs = start_common_jobs(site, account_watcher).await?;
    jobs.extend([
        build_job("schedules", JOB_POLL_INTERVAL, site.clone(), publish_due),
        build_job("retention", RETENTION_INTERVAL, site.clone(), apply_retention),
        build_job("sign_in_sweep", SESSION_SWEEP_INTERVAL, site.clone(), sweep_sign_ins),
    ]);
    if let Some(sender) = WebhookSender::start(site).await? {
        let deliver_due = |sender: Arc<WebhookSender>| async move { sender.deliver_due().await };
        jobs.push(build_job("webhooks", JOB_POLL_INTERVAL, Arc::new(sender), deliver_due));
    }
    if let Some(sync) = DirectorySync::start(site).await? {
        let job =
            build_job("sync", JOB_POLL_INTERVAL, Arc::new(sync), |sync| async move { sync.tick().await });
        jobs.push(job.with_timeout(SYNC_TIMEOUT));
    }
    if let Some(git) = GitSync::start(site).await? {
        let job = build_job("git", FAST_POLL_INTERVAL, Arc::new(git), |git| async move { git.tick().await });
        jobs.push(job.with_timeout(SYNC_TIMEOUT));
    }
    let builder = BuildJob::start(site).await?.map(Arc::new);
    if let Some(builder) = builder.clone() {
        let timeout = builder.get_max_tick_duration();
        jobs.push(
            build_job("build", FAST_POLL_INTERVAL, builder, |builder| async move { builder.tick().await })
                .with_timeout(timeout),
        );
    }
    Ok((jobs, builder))
}
