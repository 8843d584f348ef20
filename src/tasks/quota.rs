//! The per-user quota on stored tasks.

use crate::error::{Error, ErrorKind, Result};

/// The limits for each user, whether their tasks run, wait for input or are finished.
const MAX_TASKS_PER_USER: usize = 256;
const MAX_BYTES_PER_USER: i64 = 64 << 20;

/// The finished tasks to evict, oldest first, for a new one of size `bytes`. `user_tasks` has the
/// id of each of its user's tasks, whether it is finished, and its size.
pub(super) fn select_tasks_to_evict(user_tasks: Vec<(String, bool, i64)>, bytes: i64) -> Result<Vec<String>> {
    let mut task_count = user_tasks.len() + 1;
    let mut total_bytes = bytes + user_tasks.iter().map(|task| task.2).sum::<i64>();
    let mut finished = user_tasks.into_iter().filter(|task| task.1);
    let mut evicted_ids = Vec::new();
    while task_count > MAX_TASKS_PER_USER || total_bytes > MAX_BYTES_PER_USER {
        let quota_error =
            || Error::new(ErrorKind::TooMany, "You have too many unfinished tasks. Answer or cancel some.");
        let (id, _, bytes) = finished.next().ok_or_else(quota_error)?;
        task_count -= 1;
        total_bytes -= bytes;
        evicted_ids.push(id);
    }
    Ok(evicted_ids)
}
