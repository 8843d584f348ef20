//! The job that takes the queued change sets in turn, and builds each.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::File,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use mandate::{Conn, Error, Result, Site, UserId};
use tokio::{sync::Mutex, task::spawn_blocking};

use super::{
    BuildProject,
    comparison::SiteComparison,
    input::BuildInput,
    outputs::{Manifest, OutputStore, StoredPreview},
    site_urls::SiteUrls,
    source_copy::SourceCopy,
    workspace::{Workspace, remove_path},
};
use crate::{
    content::{self, BuildReport, ChangeSet, ChangeSetId, FinishedBuild, PublicationRecord, SetState},
    filesystem,
    project_tree::{TreeEntry, TreeListing},
};

const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(200);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(5);
/// When a set fails, a passed build of the published site counts for this long. The tools may have broken since.
const BASELINE_TRUST_PERIOD: Duration = Duration::from_secs(60);

/// It blocks its thread while it copies and compares.
pub(crate) struct BuildJob {
    site: Site,
    project: BuildProject,
    workspace: Workspace,
    is_stopping: AtomicBool,
    /// `None` until this process has the workspace.
    state: Mutex<Option<WorkspaceState>>,
}

/// What lasts from one build to the next.
struct WorkspaceState {
    _lock: File,
    copy: SourceCopy,
    baseline: Baseline,
    /// When each user last had a turn.
    turns: HashMap<UserId, Instant>,
    /// The sets that had a build at the last cleanup.
    built_sets: Vec<ChangeSetId>,
    next_cleanup: Instant,
}

/// The builds of the project as it is on disk.
#[derive(Default)]
struct Baseline {
    stamp: String,
    /// The last two, oldest first. Empty if the last one failed.
    manifests: Vec<Manifest>,
    built_at: Option<Instant>,
}

/// The files of one run, unless it failed, and its log.
type RunOutcome = (Option<Manifest>, String);

impl BuildJob {
    /// Turns builds on or off, as `MANDATE_BUILD_COMMAND` says.
    pub(crate) async fn start(site: &Site) -> Result<Option<Self>> {
        let project = site.read(BuildProject::locate).await?;
        let tree = project.as_ref().map(|project| project.tree.clone());
        let needs_update = {
            let is_on = tree.is_some();
            move |conn: &mut Conn, site: &Site| {
                let was_on = content::load_build_project(conn)?.is_some();
                Ok((is_on || was_on) && !(was_on && filesystem::is_synced_elsewhere(conn, site)?))
            }
        };
        if site.read(needs_update).await? {
            site.db().write(move |conn| content::store_build_project(conn, tree.as_ref())).await?;
        }
        Ok(project.map(|project| {
            Self::new(site, Workspace::locate(site, &project.config, &project.tree.root), project)
        }))
    }

    fn new(site: &Site, workspace: Workspace, project: BuildProject) -> Self {
        Self {
            site: site.clone(),
            project,
            workspace,
            is_stopping: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    /// Builds the published site once, in a directory of its own. The error has the log.
    pub(crate) async fn check_project(site: &Site, project: BuildProject) -> Result<usize> {
        let (workspace, _directory) = Workspace::create_temporary(&project.config)?;
        let job = Self::new(site, workspace, project);
        let mut state = job.create_state()?.ok_or_else(|| Error::internal("a new workspace is locked"))?;
        match job.run_build(&mut state.copy, &job.project.tree.list_entries()?.0, None).await? {
            (Some(manifest), _) => Ok(manifest.len()),
            (None, log) => Err(Error::invalid(log)),
        }
    }

    /// One tick runs the command up to four times.
    pub(crate) fn get_max_tick_duration(&self) -> Duration {
        self.project.config.timeout * 4 + Duration::from_hours(1)
    }

    /// Cancels the running build, waits for it, and removes the copy and the previews.
    pub(crate) async fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        if self.state.lock().await.take().is_some() {
            let _ = remove_path(self.workspace.get_path());
        }
    }

    fn create_state(&self) -> Result<Option<WorkspaceState>> {
        Ok(self.workspace.acquire()?.map(|lock| WorkspaceState {
            _lock: lock,
            copy: SourceCopy::new(self.workspace.join("source"), &self.project.tree.root),
            baseline: Baseline::default(),
            turns: HashMap::new(),
            built_sets: Vec::new(),
            next_cleanup: Instant::now(),
        }))
    }

    pub(crate) async fn tick(&self) -> Result<()> {
        let mut slot = self.state.lock().await;
        let load_queue = |conn: &mut Conn, site: &Site| {
            // The project on disk stands for the published site, once that is written.
            let latest_publication = PublicationRecord::get_latest_number(conn)?;
            let is_ready = filesystem::holds_sync_lease(conn, site)?
                && filesystem::is_written(conn, site, latest_publication)?;
            is_ready
                .then(|| Ok((content::load_build_project(conn)?, content::list_queued_builds(conn)?)))
                .transpose()
        };
        let Some((stored_tree, queue)) = self.site.read(load_queue).await? else { return Ok(()) };
        // A cleaner of temporary files may have removed the workspace.
        slot.take_if(|_| !self.workspace.join("lock").exists());
        if slot.is_none() && !self.is_stopping.load(Ordering::Relaxed) {
            *slot = self.create_state()?;
        }
        let Some(state) = slot.as_mut() else { return Ok(()) };
        if stored_tree.as_ref() != Some(&self.project.tree) {
            let tree = self.project.tree.clone();
            return self.site.db().write(move |conn| content::store_build_project(conn, Some(&tree))).await;
        }
        if let Some(set) = queue.into_iter().min_by_key(|set| state.turns.get(&set.user_id).copied()) {
            state.turns.insert(set.user_id.clone(), Instant::now());
            self.build_change_set(state, set).await?;
            return self.remove_old_previews(state, true).await;
        }
        if state.baseline.built_at.is_none() {
            return self.build_baseline(state, &self.project.tree.list_entries()?).await;
        }
        if state.next_cleanup <= Instant::now() {
            self.remove_old_previews(state, false).await
        } else {
            Ok(())
        }
    }

    async fn remove_old_previews(&self, state: &mut WorkspaceState, has_new_output: bool) -> Result<()> {
        state.next_cleanup = Instant::now() + CLEANUP_INTERVAL;
        let sets = self.site.db().read(content::list_built_sets).await?;
        if has_new_output || sets != state.built_sets {
            OutputStore::new(&self.workspace).remove_old_previews(
                &sets,
                &state.baseline.manifests,
                self.project.config.max_disk_bytes,
            )?;
        }
        state.built_sets = sets;
        Ok(())
    }

    async fn build_change_set(&self, state: &mut WorkspaceState, set: ChangeSet) -> Result<()> {
        let site = self.site.clone();
        content::refresh_set(&site, site.db(), set.id.clone()).await?;
        let started_at = site.now();
        let overlay_directory = self.workspace.join("overlay");
        let project = self.project.clone();
        let input = site.db().compute({
            let site = site.clone();
            move |conn| BuildInput::load(conn, &site, &project, &set.id, &overlay_directory)
        });
        let Some(input) = input.await? else { return Ok(()) };
        let mut project_stamp = String::new();
        let built = async {
            let listing = self.project.tree.list_entries()?;
            project_stamp = listing.compute_stamp();
            self.build_and_compare(state, &input, listing).await
        };
        let (report, files) = built.await.unwrap_or_else(|error| {
            tracing::error!(%error, "a build could not be run");
            (
                BuildReport {
                    log: format!("The build could not be run: {error}"),
                    has_base_failed: state.baseline.manifests.is_empty(),
                    ..BuildReport::default()
                },
                None,
            )
        });
        if self.is_stopping.load(Ordering::Relaxed) || self.is_superseded(&input.set).await? {
            return Ok(());
        }
        let BuildInput { set, key, .. } = input;
        let preview = files.map(|files| StoredPreview { selection: key.selection.clone(), files });
        OutputStore::new(&self.workspace).save_preview(&set.id, preview.as_ref())?;
        let finished = FinishedBuild { key, project_stamp, started_at, report };
        site.write(move |conn, site| set.finish_build(conn, &finished, site.now())).await
    }

    async fn build_and_compare(
        &self,
        state: &mut WorkspaceState,
        input: &BuildInput,
        listing: TreeListing,
    ) -> Result<(BuildReport, Option<Manifest>)> {
        let started = Instant::now();
        if state.baseline.stamp != listing.compute_stamp() {
            self.build_baseline(state, &listing).await?;
        }
        let (files, log) = match input.apply_to(&listing) {
            Ok(entries) => self.run_build(&mut state.copy, &entries, Some(&input.set)).await?,
            Err(reason) => (None, reason),
        };
        let is_baseline_stale =
            state.baseline.built_at.is_none_or(|at| match state.baseline.manifests.is_empty() {
                true => at < started,
                false => files.is_none() && at + BASELINE_TRUST_PERIOD < started,
            });
        if is_baseline_stale && !self.is_superseded(&input.set).await? {
            self.build_baseline(state, &listing).await?;
        }
        let mut report = BuildReport { log, has_passed: files.is_some(), ..BuildReport::default() };
        if let Some(files) = &files {
            let names = input.find_page_files(files);
            let touched_names: HashSet<_> = names.iter().map(|(_, name)| *name).collect();
            let store = OutputStore::new(&self.workspace);
            let compare = |manifests| build_comparison(&store, &input.urls, manifests, files, &touched_names);
            let older_manifests = state.baseline.manifests.clone();
            if compare(&older_manifests).map(|comparison| comparison.needs_newer_base()).transpose()?
                == Some(true)
            {
                self.build_baseline(state, &listing).await?;
            }
            report.difference = compare(&state.baseline.manifests)
                .map(|comparison| comparison.compute_difference())
                .transpose()?;
            report.preview_paths = input.list_preview_paths(&names);
        }
        report.has_base_failed = state.baseline.manifests.is_empty();
        Ok((report, files))
    }

    async fn build_baseline(&self, state: &mut WorkspaceState, listing: &TreeListing) -> Result<()> {
        let (manifest, log) = self.run_build(&mut state.copy, &listing.0, None).await?;
        if manifest.is_none() && !self.is_stopping.load(Ordering::Relaxed) {
            tracing::error!(?log, command = self.project.config.command, "the published site fails to build");
        }
        let stamp = listing.compute_stamp();
        let previous =
            state.baseline.manifests.pop().filter(|_| state.baseline.stamp == stamp && manifest.is_some());
        state.baseline = Baseline {
            stamp,
            manifests: previous.into_iter().chain(manifest).collect(),
            built_at: Some(Instant::now()),
        };
        Ok(())
    }

    /// Builds `entries`. The command is stopped if `set` is edited or closed meanwhile.
    async fn run_build(
        &self,
        copy: &mut SourceCopy,
        entries: &BTreeMap<PathBuf, TreeEntry>,
        set: Option<&ChangeSet>,
    ) -> Result<RunOutcome> {
        copy.update(entries)?;
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let mut command = spawn_blocking({
            let project = self.project.clone();
            let workspace = self.workspace.clone();
            let root = copy.root.clone();
            let is_cancelled = Arc::clone(&is_cancelled);
            move || project.run_command(&workspace, &root, &is_cancelled)
        });
        let outcome = loop {
            if let Ok(outcome) = tokio::time::timeout(CANCELLATION_POLL_INTERVAL, &mut command).await {
                break outcome??;
            }
            let is_superseded = match set {
                Some(set) => self.is_superseded(set).await.unwrap_or(false),
                None => false,
            };
            is_cancelled
                .fetch_or(is_superseded || self.is_stopping.load(Ordering::Relaxed), Ordering::Relaxed);
        };
        let output_directory = copy.root.join(&self.project.output_directory);
        let manifest =
            outcome.has_passed.then(|| OutputStore::new(&self.workspace).take_output(&output_directory));
        Ok((manifest.transpose()?, outcome.log))
    }

    async fn is_superseded(&self, set: &ChangeSet) -> Result<bool> {
        let id = set.id.clone();
        let current = self.site.db().read(move |conn| ChangeSet::load(conn, &id)).await?;
        Ok(current.version != set.version || current.state != SetState::Open)
    }
}

/// `None` if the published site has no passed build among `manifests`.
fn build_comparison<'a>(
    store: &'a OutputStore,
    urls: &'a SiteUrls,
    manifests: &'a [Manifest],
    new: &'a Manifest,
    touched_names: &'a HashSet<&'a str>,
) -> Option<SiteComparison<'a>> {
    let (base, older) = manifests.split_last()?;
    Some(SiteComparison { store, urls, base, older_base: older.last(), new, touched_names })
}
