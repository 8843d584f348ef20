//! Publishes as commits: one for each publication, in the repository of the synced project.

mod commit;
mod credit;
mod delivery;
mod message;
mod planned_file;
mod remote;
mod repository;

use std::time::{Duration, Instant};

use mandate::{Error, ErrorKind, Result, Site};
use tokio::sync::Mutex;

use self::{commit::PlannedCommit, delivery::store_git_issue};
pub(crate) use self::{
    delivery::{Delivery, DeliveryStage, load_git_issue},
    repository::Repository,
};
use crate::{
    config::{GitMode, get_config},
    content::PublicationRecord,
    filesystem::{self, commit_journal::CommitRecord},
};

const FETCH_INTERVAL: Duration = Duration::from_secs(10);
const CREDIT_INTERVAL: Duration = Duration::from_secs(1);
/// After a failure. It doubles from the first to the last.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
const LAST_RETRY_DELAY: Duration = Duration::from_secs(8);

/// The git job of one process. It blocks its thread while git runs.
pub(crate) struct GitSync {
    site: Site,
    mode: GitMode,
    timers: Mutex<Timers>,
}

struct Timers {
    next_attempt: Instant,
    retry_delay: Duration,
    next_fetch: Instant,
    next_credit: Instant,
}

/// Opens the repository that `MANDATE_GIT_MODE` needs.
async fn open_repository(site: &Site) -> Result<Repository> {
    let project =
        site.read(|conn, site| filesystem::locate_synced_project(conn, site, "MANDATE_GIT_MODE")).await?;
    Repository::open(&project.content_path).map_err(|error| {
        Error::invalid(format!(
            "MANDATE_GIT_MODE needs {} to be in a git repository: {error}",
            project.content_path.display()
        ))
    })
}

/// Tests the repository, and in the mode `push` its remote.
pub(crate) async fn check_repository(site: &Site) -> Result<String> {
    let repository = open_repository(site).await?;
    let branch = repository.require_idle_branch()?;
    if get_config(site).git_mode == GitMode::Push {
        repository.list_remote_branch(&repository.require_upstream(&branch)?)?;
    }
    Ok(format!("Publishes go to the branch {branch} of {}.", repository.root.display()))
}

/// Fails if the commit of `record` waits on a branch other than `current_branch`, and that still exists.
fn require_same_branch(repository: &Repository, record: &CommitRecord, current_branch: &str) -> Result<()> {
    match record.branch.as_deref().filter(|branch| *branch != current_branch) {
        Some(branch) if repository.resolve_commit(&format!("refs/heads/{branch}"))?.is_some() => {
            Err(Error::conflict(format!(
                "A commit on the branch {branch} waits to be pushed, and {current_branch} is checked out. Check out {branch}."
            )))
        }
        _ => Ok(()),
    }
}

impl GitSync {
    pub(crate) async fn start(site: &Site) -> Result<Option<Self>> {
        let mode = get_config(site).git_mode;
        if mode != GitMode::Off {
            open_repository(site).await?;
        }
        delivery::complete_for_mode(site, mode).await?;
        let now = Instant::now();
        let timers =
            Timers { next_attempt: now, retry_delay: FIRST_RETRY_DELAY, next_fetch: now, next_credit: now };
        Ok((mode != GitMode::Off).then(|| Self { site: site.clone(), mode, timers: Mutex::new(timers) }))
    }

    /// What only a person can correct is stored for the Panel, and is no failure of the job.
    pub(crate) async fn tick(&self) -> Result<()> {
        let mut timers = self.timers.lock().await;
        if Instant::now() < timers.next_attempt || !self.site.read(filesystem::holds_sync_lease).await? {
            return Ok(());
        }
        let issue = match self.run_due_steps(&mut timers).await {
            Ok(false) => return Ok(()),
            Ok(true) => None,
            Err(error)
                if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Invalid | ErrorKind::NotFound) =>
            {
                Some(error.to_string())
            }
            Err(error) => return Err(error),
        };
        if issue.is_some() {
            timers.next_attempt = Instant::now() + timers.retry_delay;
        }
        timers.retry_delay =
            if issue.is_some() { LAST_RETRY_DELAY.min(timers.retry_delay * 2) } else { FIRST_RETRY_DELAY };
        store_git_issue(&self.site, issue).await
    }

    /// Returns whether it did anything that could have failed.
    async fn run_due_steps(&self, timers: &mut Timers) -> Result<bool> {
        if timers.next_credit <= Instant::now() {
            timers.next_credit = Instant::now() + CREDIT_INTERVAL;
            credit::credit_outside_commits(&self.site).await?;
        }
        let is_fetch_due = self.mode == GitMode::Push && timers.next_fetch <= Instant::now();
        let records = self.site.db().read(CommitRecord::list_incomplete).await?;
        if records.is_empty() && !is_fetch_due {
            return Ok(false);
        }
        let repository = open_repository(&self.site).await?;
        let Some(_lock) = repository.try_lock()? else { return Ok(false) };
        let branch = repository.require_idle_branch()?;
        let mut unpushed = Vec::new();
        for record in records {
            let committed = self.commit_publication(&repository, &branch, record.publication).await?;
            if let Some(record) = committed.filter(|record| !record.is_complete) {
                require_same_branch(&repository, &record, &branch)?;
                unpushed.push(record);
            }
        }
        if self.mode == GitMode::Push {
            if !is_fetch_due && unpushed.is_empty() {
                return Ok(false);
            }
            repository.synchronize_branch(&branch, !unpushed.is_empty())?;
            timers.next_fetch = Instant::now() + FETCH_INTERVAL;
            self.mark_pushed(&repository, unpushed).await?;
        }
        Ok(true)
    }

    /// Returns its record if it is committed by now.
    async fn commit_publication(
        &self,
        repository: &Repository,
        branch: &str,
        publication: i64,
    ) -> Result<Option<CommitRecord>> {
        // Another process may have held the lock since it was listed.
        let record = self.site.db().read(move |conn| CommitRecord::find(conn, publication)).await?;
        let Some(record) = record.clone().filter(|record| !record.is_committed) else { return Ok(record) };
        let Some(planned) = PlannedCommit::load(&self.site, repository, record.clone()).await? else {
            return Ok(None);
        };
        let commit_id = planned.commit(repository)?;
        let is_complete = self.mode == GitMode::Commit || commit_id.is_none();
        let branch = Some(branch.to_owned());
        let record = CommitRecord { is_committed: true, commit_id, branch, is_complete, ..record };
        self.site.db().write(move |conn| record.save(conn).map(|()| Some(record))).await
    }

    async fn mark_pushed(&self, repository: &Repository, records: Vec<CommitRecord>) -> Result<()> {
        for record in records {
            let number = record.publication;
            let publication = self.site.db().read(move |conn| PublicationRecord::load(conn, number)).await?;
            // A rebase gives it another id, and a person may have squashed or removed it.
            let is_on_branch = |id: &String| repository.is_ancestor(id, "HEAD").unwrap_or(false);
            let commit_id = repository.find_commit(&publication)?.or(record.commit_id.filter(is_on_branch));
            let record =
                CommitRecord { is_pushed: commit_id.is_some(), commit_id, is_complete: true, ..record };
            self.site.db().write(move |conn| record.save(conn)).await?;
        }
        Ok(())
    }
}
