//! Synchronizes `MANDATE_SYNC_DIR` with the published content.
//!
//! One copy of the directory is synced at a time, under a lease in the database. Processes that see
//! the same copy share the lease, and a lock lets each change take effect once. So a server that
//! restarts carries on at once, and one with a copy of its own waits for the lease to run out.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use mandate::{Caller, Conn, Error, ErrorKind, Result, Site, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, task::spawn_blocking};

use super::{
    KIRBY, PrivateFiles, ProjectOptions, SyncIssue, SyncIssueKind, Syntax,
    directory::{issues, layout::DirectoryLayout, record, scan::DirectoryListing},
    export::write_back,
    import::ingest::Ingest,
    project::{exclusion::Exclusions, locate::Project},
    unsaved::{UnsavedFiles, UnsavedListing},
};
use crate::{
    config::get_config,
    content::ItemId,
    content::{PublicationRecord, UnsavedVersion},
    file_stamp::read_stamp,
};

const LEASE_DURATION: Duration = Duration::from_secs(15);
const CLOCK_SKEW_MARGIN: Duration = Duration::from_secs(60);
/// How long to wait before trying again what failed while nothing changed. It doubles from the first to the last.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
const LAST_RETRY_DELAY: Duration = Duration::from_secs(30);
/// The scan interval as a multiple of the scan duration.
const SCAN_INTERVAL_FACTOR: u32 = 20;
/// The items written in one transaction, which other writers wait for.
const BATCH_SIZE: usize = 25;

/// The sync of one process.
pub(crate) struct DirectorySync {
    node: SyncNode,
    watch: Mutex<WatchState>,
}

#[derive(Clone)]
struct SyncNode {
    site: Site,
    directory: PathBuf,
    options: ProjectOptions,
    private_files: PrivateFiles,
    /// Distinguishes this copy of the directory from others.
    copy_id: String,
}

#[derive(Serialize, Deserialize)]
struct Lease {
    copy: String,
    until: Timestamp,
}

impl Lease {
    /// One that ends too late to be from the recent past was taken before the clock was set back.
    fn is_valid(&self, now: Timestamp) -> bool {
        now < self.until && self.until <= now + LEASE_DURATION + CLOCK_SKEW_MARGIN
    }
}

/// This process's polling state.
struct WatchState {
    last_listing: Option<Arc<DirectoryListing>>,
    /// The unsaved files whose versions are stored.
    stored_unsaved: Option<UnsavedListing>,
    /// When the last listing was ingested, if it has been.
    ingested_at: Option<Timestamp>,
    /// The latest publication at that time. A later one can change the open issues.
    ingested_publication: i64,
    next_scan: Instant,
    retry_at: Timestamp,
    retry_delay: Duration,
}

/// The database state at the start of a sync cycle.
struct SyncStatus {
    lease: Option<Lease>,
    latest_publication: i64,
    is_written: bool,
    has_holds: bool,
    has_new_choices: bool,
    /// When a page's dates next change whether it is published.
    next_date: Option<Timestamp>,
}

impl SyncStatus {
    fn load(conn: &mut Conn, site: &Site) -> Result<Self> {
        let latest_publication = PublicationRecord::get_latest_number(conn)?;
        Ok(Self {
            lease: record::get_fact(conn, "lease")?,
            latest_publication,
            is_written: write_back::is_written(conn, site, latest_publication)?,
            has_holds: !issues::list_open_issues(conn, 1)?.is_empty(),
            has_new_choices: issues::has_new_choices(conn)?,
            next_date: Exclusions::load_next_date(conn)?,
        })
    }
}

impl DirectorySync {
    /// Imports the directory, if one is set.
    pub(crate) async fn start(site: &Site) -> Result<Option<Self>> {
        let Some(folder) = get_config(site).sync_dir.clone() else {
            return clear_unsaved_versions(site).await.map(|()| None);
        };
        let is_first = site.db().read(DirectoryLayout::load_recorded).await?.is_none();
        let options = ProjectOptions { is_synced: true, ..get_config(site).project.clone() };
        let (copy, opened) = spawn_blocking({
            let folder = folder.clone();
            move || (compute_copy_id(&folder), fs::read_dir(&folder).map(drop))
        })
        .await?;
        // On the first sync, an unreadable directory is probably a misconfigured path. Later it is reported
        // as a sync issue, like a mass deletion.
        if let (true, Err(error)) = (is_first, opened) {
            return Err(Error::invalid(format!(
                "MANDATE_SYNC_DIR ({}) cannot be read: {error}.",
                folder.display()
            )));
        }
        if is_first {
            Project::locate(&folder, &options, None)?;
        }
        let node = SyncNode {
            options,
            site: site.clone(),
            directory: folder,
            private_files: PrivateFiles::from_settings(get_config(site)),
            copy_id: copy,
        };
        let mut watch = WatchState {
            last_listing: None,
            stored_unsaved: None,
            ingested_at: None,
            ingested_publication: 0,
            next_scan: Instant::now(),
            retry_at: site.now() + FIRST_RETRY_DELAY,
            retry_delay: FIRST_RETRY_DELAY,
        };
        if node.write_with_lease(|_, _| Ok(())).await?.is_some() {
            // Write first, so that writes interrupted by a crash are not mistaken for external changes.
            if !is_first {
                node.write_due_items().await?;
            }
            let (listing, _) = node.scan().await?;
            let first = Arc::clone(&listing);
            watch.ingested_at =
                if is_first { node.ingest(first).await? } else { node.ingest_or_record_issue(first).await? };
            node.write_due_items().await?;
            watch.last_listing = Some(listing);
        }
        Ok(Some(Self { node, watch: Mutex::new(watch) }))
    }

    /// Runs one sync cycle. When idle, it costs one database read and an occasional scan.
    pub(crate) async fn tick(&self) -> Result<()> {
        let node = &self.node;
        let mut watch = self.watch.lock().await;
        let now = self.node.site.now();
        let SyncStatus { lease, latest_publication, is_written, has_holds, has_new_choices, next_date } =
            node.site.read(SyncStatus::load).await?;
        let holds_lease = match lease {
            Some(lease) if lease.copy != node.copy_id && lease.is_valid(now) => false,
            Some(lease) if lease.copy == node.copy_id && lease.is_valid(now + LEASE_DURATION / 2) => true,
            _ => node.write_with_lease(|_, _| Ok(())).await?.is_some(),
        };
        if !holds_lease {
            watch.last_listing = None;
            watch.stored_unsaved = None;
            return Ok(());
        }
        let was_clock_set_back = watch.retry_at > now + LAST_RETRY_DELAY;
        if !is_written || now >= watch.retry_at || was_clock_set_back {
            watch.retry_delay =
                if is_written { LAST_RETRY_DELAY.min(watch.retry_delay * 2) } else { FIRST_RETRY_DELAY };
            watch.retry_at = now + watch.retry_delay;
            node.write_due_items().await?;
        }
        let started = Instant::now();
        if started < watch.next_scan {
            return Ok(());
        }
        let (listing, unsaved) = node.scan().await?;
        let is_stable = watch.last_listing.as_ref() == Some(&listing);
        watch.next_scan = started
            + started.elapsed() * if is_stable { SCAN_INTERVAL_FACTOR } else { SCAN_INTERVAL_FACTOR / 4 };
        if watch.stored_unsaved.as_ref() != Some(&unsaved) {
            node.store_unsaved_versions(&listing, unsaved.clone()).await?;
            watch.stored_unsaved = Some(unsaved);
            // A write may have waited for a lock.
            watch.retry_at = now;
        }
        if !is_stable {
            watch.last_listing = Some(listing);
            watch.ingested_at = None;
        } else if has_new_choices
            || has_holds && latest_publication > watch.ingested_publication
            || watch.ingested_at.is_none_or(|at| next_date.is_some_and(|date| at < date && date <= now))
        {
            watch.ingested_publication = latest_publication;
            watch.ingested_at = node.ingest_or_record_issue(listing).await?;
            // An unsaved version may belong to an item that has only now arrived.
            watch.stored_unsaved.take_if(|unsaved| !unsaved.is_empty());
            node.write_due_items().await?;
        }
        Ok(())
    }
}

impl SyncNode {
    /// Runs `work` in a transaction that renews the lease, unless another copy has that.
    async fn write_with_lease<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Self) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let node = self.clone();
        self.site
            .db()
            .write(move |conn| {
                record::lock_directory(conn)?;
                if let Some(other) =
                    record::get_fact::<Lease>(conn, "lease")?.filter(|lease| lease.copy != node.copy_id)
                {
                    if other.is_valid(node.site.now()) {
                        return Ok(None);
                    }
                    record::mark_writes_unverified(conn)?;
                }
                let done = work(conn, &node)?;
                record::set_fact(
                    conn,
                    "lease",
                    &Lease { copy: node.copy_id.clone(), until: node.site.now() + LEASE_DURATION },
                )?;
                Ok(Some(done))
            })
            .await
    }

    async fn scan(&self) -> Result<(Arc<DirectoryListing>, UnsavedListing)> {
        let node = self.clone();
        let known = self.site.db().read(DirectoryLayout::load_recorded).await?;
        let (listing, unsaved) = spawn_blocking(move || node.scan_saved_and_unsaved(known.as_ref())).await?;
        Ok((Arc::new(listing), unsaved))
    }

    fn scan_saved_and_unsaved(&self, known: Option<&DirectoryLayout>) -> (DirectoryListing, UnsavedListing) {
        let mut listing = self.scan_directory(known);
        let is_kirby =
            known.map_or(listing.project.generator == Some(KIRBY), |layout| layout.syntax == Syntax::Kirby);
        let unsaved = if is_kirby { listing.take_unsaved() } else { UnsavedListing::new() };
        (listing, unsaved)
    }

    async fn store_unsaved_versions(
        &self,
        listing: &DirectoryListing,
        unsaved: UnsavedListing,
    ) -> Result<()> {
        let project = listing.project.clone();
        let store = move |conn: &mut Conn, node: &Self| {
            let layout = &DirectoryLayout::for_writing(conn)?;
            UnsavedFiles { project: &project, options: &node.options, layout }.store_versions(conn, &unsaved)
        };
        self.write_with_lease(store).await.map(drop)
    }

    /// A read failure becomes a sync issue in the listing, so that nothing is deleted.
    fn scan_directory(&self, known: Option<&DirectoryLayout>) -> DirectoryListing {
        let project = Project::locate(&self.directory, &self.options, known);
        project.and_then(|project| project.scan(&self.options, &self.private_files)).unwrap_or_else(|error| {
            let reason = match error.kind() {
                ErrorKind::NotFound => {
                    format!("the folder {} is missing, or cannot be read", self.directory.display())
                }
                _ => error.to_string(),
            };
            DirectoryListing {
                root: self.directory.clone(),
                unreadable: vec![SyncIssue::new(SyncIssueKind::Unreadable, "", reason, "")],
                ..DirectoryListing::default()
            }
        })
    }

    /// Ingests the directory if it still matches `listing`, and returns the time of the ingest.
    async fn ingest(&self, listing: Arc<DirectoryListing>) -> Result<Option<Timestamp>> {
        Ok(self.write_with_lease(move |conn, node| node.ingest_if_unchanged(conn, &listing)).await?.flatten())
    }

    /// Like [`Self::ingest`], but records a directory-level error as a sync issue.
    async fn ingest_or_record_issue(&self, listing: Arc<DirectoryListing>) -> Result<Option<Timestamp>> {
        match self.ingest(listing).await {
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Conflict) => {
                let hold = SyncIssue::new(SyncIssueKind::Unreadable, "", error, "");
                self.write_with_lease(move |conn, node| {
                    issues::replace_issues(conn, &[hold], &HashSet::new()).map(|()| node.site.now())
                })
                .await
            }
            pulled => pulled,
        }
    }

    fn ingest_if_unchanged(&self, conn: &mut Conn, listing: &DirectoryListing) -> Result<Option<Timestamp>> {
        // Another process may have written since the listing was made, and what it moved would seem
        // to be deleted.
        if self.scan_saved_and_unsaved(DirectoryLayout::load_recorded(conn)?.as_ref()).0 != *listing {
            return Ok(None);
        }
        let choices = issues::load_choices(conn)?;
        let choice = &|hold: &SyncIssue| choices.get(&hold.id).copied();
        let author = build_sync_caller();
        let operation = self.site.begin_operation(&author);
        let report = Ingest {
            listing,
            operation,
            options: &self.options,
            language: None,
            syncing: true,
            is_written_to: true,
            blueprint_directory: None,
            choice,
            progress: &|_, _| (),
        }
        .run(conn)?;
        for notice in &report.blueprint_notices {
            tracing::info!("{notice}");
        }
        if report.added + report.changed + report.removed > 0 {
            tracing::info!(report.added, report.changed, report.removed, "took changes from the folder");
        }
        if let Some(first) = report.issues.first().map(SyncIssue::to_string) {
            tracing::warn!(
                count = report.issues.len(),
                ?first,
                "changes in the folder are held: see /panel/folder"
            );
        }
        issues::replace_issues(conn, &report.issues, &report.settled_ids).map(|()| Some(operation.at))
    }

    /// Writes the queued items.
    async fn write_due_items(&self) -> Result<()> {
        for may_wait in [true, false] {
            let due = self
                .write_with_lease(|conn, node| write_back::collect_due_items(conn, &node.site))
                .await?
                .unwrap_or_default();
            let mut has_deferred = false;
            for batch in due.chunks(BATCH_SIZE).map(<[_]>::to_vec) {
                let write = move |conn: &mut Conn, node: &Self| {
                    let project = Project::locate(
                        &node.directory,
                        &node.options,
                        DirectoryLayout::load_recorded(conn)?.as_ref(),
                    );
                    write_back::write_items(
                        conn,
                        &node.site,
                        project,
                        &node.options,
                        &batch,
                        may_wait,
                        node.site.begin_operation(&build_sync_caller()),
                    )
                };
                has_deferred |= self.write_with_lease(write).await? == Some(true);
            }
            if !has_deferred {
                break;
            }
        }
        Ok(())
    }
}

/// Without sync, nothing would report that they were saved or discarded.
async fn clear_unsaved_versions(site: &Site) -> Result<()> {
    let is_stale = |conn: &mut Conn, site: &Site| {
        Ok(!UnsavedVersion::list_items(conn)?.is_empty() && !is_synced_elsewhere(conn, site)?)
    };
    if site.read(is_stale).await? {
        site.db().write(|conn| UnsavedVersion::replace_all(conn, Default::default())).await?;
    }
    Ok(())
}

/// Whether some node holds the lease at `now`.
pub(super) fn is_syncing(conn: &mut Conn, now: Timestamp) -> Result<bool> {
    Ok(record::get_fact::<Lease>(conn, "lease")?.is_some_and(|lease| lease.is_valid(now)))
}

/// Whether the copy of the directory that this process sees is the one that is synced.
pub(crate) fn holds_sync_lease(conn: &mut Conn, site: &Site) -> Result<bool> {
    let own_copy = get_config(site).sync_dir.as_deref().map(compute_copy_id);
    Ok(record::get_fact::<Lease>(conn, "lease")?
        .is_some_and(|lease| lease.is_valid(site.now()) && Some(lease.copy) == own_copy))
}

/// Whether another node syncs a directory that this process does not.
pub(crate) fn is_synced_elsewhere(conn: &mut Conn, site: &Site) -> Result<bool> {
    Ok(is_syncing(conn, site.now())? && !holds_sync_lease(conn, site)?)
}

/// The project of `MANDATE_SYNC_DIR`. The error names `setting` as what needs one.
pub(crate) fn locate_synced_project(conn: &mut Conn, site: &Site, setting: &str) -> Result<Project> {
    let config = get_config(site);
    let missing = || {
        Error::invalid(format!(
            "{setting} needs a project. Run `mandate serve DIR`, or set MANDATE_SYNC_DIR."
        ))
    };
    let options = ProjectOptions { is_synced: true, ..config.project.clone() };
    Project::locate(
        config.sync_dir.as_ref().ok_or_else(missing)?,
        &options,
        DirectoryLayout::load_recorded(conn)?.as_ref(),
    )
}

/// The name of the file of `item` that has changed last, if sync has taken in the present state of each.
pub(crate) fn find_synced_file(
    conn: &mut Conn,
    content_path: &Path,
    item: &ItemId,
) -> Result<Option<String>> {
    let mut files = record::load_item_files(conn, item)?;
    files.retain(|file| !file.is_directory());
    let is_current =
        files.iter().all(|file| read_stamp(&content_path.join(&file.name)).as_ref() == Some(&file.stamp));
    let names = files.into_iter().map(|file| file.name).filter(|_| is_current);
    Ok(names.max_by_key(|name| {
        fs::metadata(content_path.join(name)).and_then(|metadata| metadata.modified()).ok()
    }))
}

/// Whether the site is synced, and the publication `number` has yet to reach its directory.
pub(crate) fn is_being_written(conn: &mut Conn, site: &Site, number: i64) -> Result<bool> {
    Ok(is_synced(conn, site)? && write_back::has_pending_writes(conn, site, number)?)
}

pub(crate) fn is_synced(conn: &mut Conn, site: &Site) -> Result<bool> {
    Ok(get_config(site).sync_dir.is_some() || is_syncing(conn, site.now())?)
}

fn build_sync_caller() -> Caller {
    Caller::anonymous("Folder sync", [""; 0])
}

/// An id that is equal for all processes that see this directory, and differs for a copy of it.
fn compute_copy_id(folder: &Path) -> String {
    let metadata = fs::metadata(folder).ok();
    let created = metadata.as_ref().and_then(|metadata| metadata.created().ok());
    #[cfg(unix)]
    let created = (created, metadata.as_ref().map(std::os::unix::fs::MetadataExt::ino));
    format!("{:?} {created:?}", folder.canonicalize().ok())
}
