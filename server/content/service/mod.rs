//! Content for async code: which work runs on the readers, on the CPU worker pool and in the writer.

pub(super) mod cleanup;
pub(super) mod staging;

use mandate::{Caller, Conn, Db, Error, MemoryBudget, Result, Site};

use crate::content::{
    ChangeSet, ChangeSetId, View,
    publishing::refresh::{Freshness, refresh_set},
    store::tables::lock_content,
};

/// How often one call merges new publications into its set. Then it reads the set as it is, or gives up an edit.
const MAX_REFRESH_COUNT: usize = 4;

/// The content of a site, for one request of one caller.
#[derive(Clone)]
pub(crate) struct ContentDb {
    pub(crate) site: Site,
    /// Its work is queued as the caller's.
    pub(crate) db: Db,
    pub(crate) caller: Caller,
    pub(crate) memory_budget: MemoryBudget,
}

/// Where a read runs.
#[derive(Clone, Copy)]
enum Pool {
    Readers,
    Workers,
}

/// What became of a read that needs current change sets.
enum ReadOutcome<T, F> {
    /// With the sets that had newer publications to skip.
    Done(T, Vec<ChangeSet>),
    /// These sets are to be refreshed first. The work is handed back.
    Deferred(F, Vec<ChangeSetId>),
}

impl ContentDb {
    /// Runs short `work` on the site as the change set `set` would leave it, or else the caller's newest one.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        set: Option<ChangeSetId>,
        work: impl FnOnce(&mut Conn, View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_through_set(Pool::Readers, set, work).await
    }

    /// Like [`Self::read`], for work that loads many pages, or renders or compares any.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        set: Option<ChangeSetId>,
        work: impl FnOnce(&mut Conn, View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        limit_duration(&self.site, self.read_through_set(Pool::Workers, set, work)).await
    }

    async fn read_through_set<T: Send + 'static>(
        &self,
        pool: Pool,
        id: Option<ChangeSetId>,
        work: impl FnOnce(&mut Conn, View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let find_set = move |conn: &mut Conn, caller: &Caller| match &id {
            Some(id) => Ok((vec![ChangeSet::get(conn, caller, id)?], ())),
            None => Ok((Vec::from_iter(ChangeSet::find_newest(conn, caller)?), ())),
        };
        self.read_current_sets(pool, find_set, |conn, caller, sets, ()| {
            let view = View::through_set(conn, caller, sets.first())?;
            work(conn, view)
        })
        .await
    }

    /// Runs `work` on the sets that `list_sets` returns, and on the cursor that it returns with them.
    pub(crate) async fn compute_with_sets<T: Send + 'static>(
        &self,
        list_sets: impl Fn(&mut Conn, &Caller) -> Result<(Vec<ChangeSet>, Option<String>)>
        + Clone
        + Send
        + 'static,
        work: impl FnOnce(&mut Conn, &Caller, Vec<ChangeSet>, Option<String>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        limit_duration(&self.site, self.read_current_sets(Pool::Workers, list_sets, work)).await
    }

    /// Runs `work` in a snapshot in which the sets that `list_sets` returns are merged with all that is published.
    async fn read_current_sets<T: Send + 'static, X, F>(
        &self,
        pool: Pool,
        list_sets: impl Fn(&mut Conn, &Caller) -> Result<(Vec<ChangeSet>, X)> + Clone + Send + 'static,
        mut work: F,
    ) -> Result<T>
    where
        F: FnOnce(&mut Conn, &Caller, Vec<ChangeSet>, X) -> Result<T> + Send + 'static,
    {
        let mut may_defer = true;
        let mut refresh_count = 0;
        loop {
            let caller = self.caller.clone();
            let list_sets = list_sets.clone();
            let attempt = move |conn: &mut Conn| {
                let (sets, extra) = list_sets(conn, &caller)?;
                let mut stale_ids = Vec::new();
                let mut unaffected_sets = Vec::new();
                for set in &sets {
                    match set.check_freshness(conn)? {
                        Freshness::Current => {}
                        Freshness::Unaffected => unaffected_sets.push(set.skip_publications(conn)?),
                        Freshness::Stale => stale_ids.push(set.id.clone()),
                    }
                }
                if may_defer && !stale_ids.is_empty() {
                    return Ok(ReadOutcome::Deferred(work, stale_ids));
                }
                Ok(ReadOutcome::Done(work(conn, &caller, sets, extra)?, unaffected_sets))
            };
            let outcome = match pool {
                Pool::Readers => self.db.read(attempt).await?,
                Pool::Workers => self.db.compute(attempt).await?,
            };
            match outcome {
                ReadOutcome::Done(value, unaffected_sets) => {
                    self.store_skipped_publications(unaffected_sets);
                    return Ok(value);
                }
                ReadOutcome::Deferred(deferred_work, stale_ids) => {
                    work = deferred_work;
                    refresh_count += 1;
                    may_defer = refresh_count < MAX_REFRESH_COUNT;
                    for id in stale_ids {
                        // Reads go on while writes fail, as on a full disk. Nothing stale can be published.
                        if let Err(error) = self.refresh_set(id).await {
                            tracing::warn!(%error, "a change set could not be merged with what was published");
                            may_defer = false;
                        }
                    }
                }
            }
        }
    }

    /// Saves later reads from checking the same publications again. No read waits for it.
    fn store_skipped_publications(&self, sets: Vec<ChangeSet>) {
        if !sets.is_empty() {
            let db = self.get_system_db();
            let store =
                move |conn: &mut Conn| sets.iter().try_for_each(|set| set.store_merged_publication(conn));
            tokio::spawn(async move { db.write(store).await });
        }
    }

    async fn refresh_set(&self, id: ChangeSetId) -> Result<()> {
        refresh_set(&self.site, &self.get_system_db(), id).await
    }

    /// For writes that take the caller's turn, and are Mandate's own and not the call's.
    fn get_system_db(&self) -> Db {
        self.site.db().for_user(self.caller.id())
    }

    /// Runs `work` in the writer, after merging what is published into the set `set`, or else the caller's newest one.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        set: Option<ChangeSetId>,
        work: impl FnOnce(&mut Conn, &Site, &Caller) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read(set, |_, _| Ok(())).await?;
        self.run_transaction(work).await
    }

    /// Runs `work` in the writer, under the content lock.
    pub(crate) async fn run_transaction<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Site, &Caller) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.site.clone();
        let caller = self.caller.clone();
        self.db
            .write(move |conn| {
                lock_content(conn)?;
                work(conn, &site, &caller)
            })
            .await
    }
}

/// Gives `work` a call's timeout, which a page's request would otherwise lack.
pub(crate) async fn limit_duration<T>(site: &Site, work: impl Future<Output = Result<T>>) -> Result<T> {
    let timeout = site.settings().limits.call_time;
    let outcome = tokio::time::timeout(timeout, work).await;
    outcome.map_err(|_| Error::unavailable(format!("This took longer than {timeout:?}, and was stopped.")))?
}
