//! The order in which queued database work is served: priority work first, and then the users in turn.

use std::collections::VecDeque;

/// After this many priority items in a row, one other is served, so that failing sign-ins cannot starve the rest.
const MAX_PRIORITY_STREAK: usize = 64;

/// Whose work an item is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueKey {
    /// Revocations, sign-ins and tokens.
    Priority,
    /// Background jobs, commands, and a host's own code.
    System,
    /// The hash of a `Principal`.
    Principal(u64),
}

/// One key's items, in the order of their arrival.
struct KeyQueue<T> {
    key: QueueKey,
    items: VecDeque<T>,
    running_count: usize,
}

pub(super) struct FairQueue<T> {
    /// The keys that have items queued or running, in the order of their turns.
    queues: VecDeque<KeyQueue<T>>,
    max_running_per_principal: usize,
    priority_streak: usize,
    /// The last key that had a turn. It yields to the others, even those that arrived after it.
    last_key: QueueKey,
}

impl<T> FairQueue<T> {
    pub(super) fn new(max_running_per_principal: usize) -> Self {
        Self {
            queues: VecDeque::new(),
            max_running_per_principal,
            priority_streak: 0,
            last_key: QueueKey::Priority,
        }
    }

    /// Queues `item`, unless `key` has `limit` items waiting. Returns whether it did.
    pub(super) fn push(&mut self, key: QueueKey, item: T, limit: usize) -> bool {
        match self.queues.iter_mut().find(|queue| queue.key == key) {
            Some(queue) if queue.items.len() >= limit => return false,
            Some(queue) => queue.items.push_back(item),
            None => self.queues.push_back(KeyQueue { key, items: [item].into(), running_count: 0 }),
        }
        true
    }

    fn is_runnable(&self, queue: &KeyQueue<T>) -> bool {
        let is_capped = matches!(queue.key, QueueKey::Principal(_));
        !queue.items.is_empty() && (!is_capped || queue.running_count < self.max_running_per_principal)
    }

    pub(super) fn has_runnable_item(&self) -> bool {
        self.queues.iter().any(|queue| self.is_runnable(queue))
    }

    fn find_next_index(&self) -> Option<usize> {
        let runnable = self.queues.iter().enumerate().filter(|(_, queue)| self.is_runnable(queue));
        let next = runnable.min_by_key(|(_, queue)| match queue.key {
            QueueKey::Priority if self.priority_streak < MAX_PRIORITY_STREAK => 0,
            QueueKey::Priority => 3,
            key if key == self.last_key => 2,
            _ => 1,
        });
        next.map(|(index, _)| index)
    }

    /// Takes the next item, if it satisfies `predicate`. It counts as running until [`Self::finish`].
    pub(super) fn pop_if(&mut self, predicate: impl FnOnce(QueueKey, &T) -> bool) -> Option<(QueueKey, T)> {
        let index = self.find_next_index()?;
        let queue = self.queues.get_mut(index)?;
        let key = queue.key;
        let item = queue.items.pop_front_if(|item| predicate(key, item))?;
        queue.running_count += 1;
        if key == QueueKey::Priority {
            self.priority_streak += 1;
        } else {
            self.priority_streak = 0;
            self.last_key = key;
        }
        let served = self.queues.remove(index)?;
        self.queues.push_back(served);
        Some((key, item))
    }

    /// Notes that an item of `key` is no longer running.
    pub(super) fn finish(&mut self, key: QueueKey) {
        self.queues.retain_mut(|queue| {
            queue.running_count -= usize::from(queue.key == key);
            queue.running_count > 0 || !queue.items.is_empty()
        });
    }

    pub(super) fn count_waiting(&self) -> usize {
        self.queues.iter().map(|queue| queue.items.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADA: QueueKey = QueueKey::Principal(1);
    const BOB: QueueKey = QueueKey::Principal(2);

    fn build_queue(max_running: usize, keys: impl IntoIterator<Item = QueueKey>) -> FairQueue<()> {
        let mut queue = FairQueue::new(max_running);
        for key in keys {
            assert!(queue.push(key, (), usize::MAX));
        }
        queue
    }

    fn serve_next(queue: &mut FairQueue<()>) -> Option<QueueKey> {
        let (key, ()) = queue.pop_if(|_, ()| true)?;
        queue.finish(key);
        Some(key)
    }

    fn serve_all(queue: &mut FairQueue<()>) -> Vec<QueueKey> {
        std::iter::from_fn(|| serve_next(queue)).collect()
    }

    #[test]
    fn principals_take_turns() {
        assert_eq!(serve_all(&mut build_queue(1, [ADA, ADA, ADA, BOB, BOB])), [ADA, BOB, ADA, BOB, ADA]);
    }

    #[test]
    fn a_new_principal_waits_only_for_the_running_item() {
        let mut queue = build_queue(1, [ADA, ADA]);
        serve_next(&mut queue);
        queue.push(BOB, (), 1);
        assert_eq!(serve_all(&mut queue), [BOB, ADA]);
    }

    #[test]
    fn priority_items_go_first_without_starving_others() {
        let order = serve_all(&mut build_queue(1, [ADA].into_iter().chain([QueueKey::Priority; 100])));
        assert_eq!(order.iter().position(|key| *key == ADA), Some(MAX_PRIORITY_STREAK));
    }

    #[test]
    fn a_principal_at_its_cap_leaves_threads_to_others() {
        let mut queue = build_queue(1, [ADA, ADA]);
        queue.pop_if(|_, ()| true);
        assert!(!queue.has_runnable_item());
        queue.finish(ADA);
        assert!(queue.has_runnable_item());
    }

    #[test]
    fn a_full_queue_refuses_only_its_own_key() {
        let mut queue = build_queue(1, [ADA]);
        assert_eq!([ADA, BOB].map(|key| queue.push(key, (), 1)), [false, true]);
    }
}
