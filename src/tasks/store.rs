//! Where tasks are kept: in memory, or in the database if there is one.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::stored;
use super::{Record, quota::select_tasks_to_evict};
use crate::{access::Principal, clock::Timestamp, error::Result};

pub(crate) enum Store {
    /// By id, each with the principal whose quota it counts against.
    Memory(Mutex<HashMap<String, (Principal, Record)>>),
    Database(stored::Tasks),
}

impl Store {
    pub(crate) fn in_memory() -> Self {
        Self::Memory(Mutex::default())
    }

    pub(crate) async fn insert(&self, principal: &Principal, mut record: Record) -> Result<()> {
        record.update_size();
        match self {
            Self::Database(tasks) => tasks.insert(principal.to_string(), record).await,
            Self::Memory(records) => {
                let mut records = records.lock();
                let mut user_tasks: Vec<_> = records
                    .values()
                    .filter(|(owner, _)| owner == principal)
                    .map(|(_, existing)| existing)
                    .collect();
                user_tasks.sort_by_key(|existing| existing.progress.created);
                let user_tasks = user_tasks
                    .iter()
                    .map(|existing| (existing.progress.id.clone(), existing.is_finished(), existing.bytes))
                    .collect();
                for id in select_tasks_to_evict(user_tasks, record.bytes)? {
                    records.remove(&id);
                }
                records.insert(record.progress.id.clone(), (principal.clone(), record));
                Ok(())
            }
        }
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Option<Record>> {
        let id = id.to_owned();
        match self {
            Self::Database(tasks) => tasks.get(id).await,
            Self::Memory(records) => Ok(records.lock().get(&id).map(|(_, record)| record.clone())),
        }
    }

    /// Changes a task atomically, and returns what `change` does.
    pub(crate) async fn update<T: Send + 'static>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Record) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let change = |record: &mut Record| {
            let value = change(record);
            record.update_size();
            value
        };
        let id = id.to_owned();
        match self {
            Self::Database(tasks) => tasks.update(id, change).await,
            Self::Memory(records) => Ok(records.lock().get_mut(&id).map(|(_, record)| change(record))),
        }
    }

    pub(crate) async fn sweep(&self, now: Timestamp) -> Result<()> {
        match self {
            Self::Database(tasks) => tasks.sweep(now).await,
            Self::Memory(records) => {
                records
                    .lock()
                    .retain(|_, (_, record)| record.progress.expires.is_none_or(|expires| now < expires));
                Ok(())
            }
        }
    }
}
