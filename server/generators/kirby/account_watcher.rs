//! Keeps the database's copy of Kirby's accounts current.

use std::{path::PathBuf, sync::Arc, time::Instant};

use mandate::{Result, Site};
use parking_lot::RwLock;
use tokio::{sync::Mutex, task::spawn_blocking};

use super::accounts::{FileStamps, read_accounts};
use crate::{accounts::mirror::KirbySnapshot, config::get_config, content::Blueprints};

/// The scan interval as a multiple of the time that reading all accounts takes.
const SCAN_INTERVAL_FACTOR: u32 = 10;

#[derive(Clone)]
pub(crate) struct AccountWatcher(Arc<WatcherState>);

struct WatcherState {
    site: Site,
    directory: PathBuf,
    /// As of the snapshot that is stored.
    stamps: RwLock<FileStamps>,
    /// It is locked during a scan.
    next_scan: Mutex<Instant>,
}

impl AccountWatcher {
    /// Stores the accounts as they are now, if `MANDATE_KIRBY_ACCOUNTS_DIR` is set.
    pub(crate) async fn start(site: &Site) -> Result<Option<Self>> {
        let Some(directory) = get_config(site).project.kirby_accounts_dir.clone() else { return Ok(None) };
        let state = WatcherState {
            site: site.clone(),
            directory,
            stamps: RwLock::default(),
            next_scan: Mutex::new(Instant::now()),
        };
        let watcher = Self(Arc::new(state));
        watcher.scan_if_due().await?;
        Ok(Some(watcher))
    }

    /// For a server without that setting, which would not learn that an account was deleted.
    pub(crate) async fn suspend_all(site: &Site) -> Result<()> {
        store_if_changed(site, KirbySnapshot::default()).await
    }

    pub(crate) async fn scan_if_due(&self) -> Result<()> {
        let mut next_scan = self.0.next_scan.lock().await;
        if *next_scan <= Instant::now() {
            *next_scan = self.scan_accounts().await?;
        }
        Ok(())
    }

    /// It costs two `stat` calls for each account that has a permission.
    pub(crate) async fn scan_if_changed(&self) -> Result<()> {
        let has_changed = || self.0.stamps.read().has_changed();
        if has_changed() {
            let mut next_scan = self.0.next_scan.lock().await;
            // Another request may have scanned meanwhile.
            if has_changed() {
                *next_scan = self.scan_accounts().await?;
            }
        }
        Ok(())
    }

    /// Returns when the next scan is due.
    async fn scan_accounts(&self) -> Result<Instant> {
        let blueprints = self.0.site.db().read(Blueprints::load).await?;
        let directory = self.0.directory.clone();
        let started = Instant::now();
        let (snapshot, stamps) = spawn_blocking(move || read_accounts(&directory, &blueprints)).await?;
        let next_scan = started + started.elapsed() * SCAN_INTERVAL_FACTOR;
        store_if_changed(&self.0.site, snapshot).await?;
        *self.0.stamps.write() = stamps;
        Ok(next_scan)
    }
}

async fn store_if_changed(site: &Site, snapshot: KirbySnapshot) -> Result<()> {
    let changed = site.db().read(move |conn| Ok((!snapshot.compare(conn)?.is_empty()).then_some(snapshot)));
    match changed.await? {
        Some(snapshot) => site.write_with_priority(move |conn, site| snapshot.store(conn, site)).await,
        None => Ok(()),
    }
}
