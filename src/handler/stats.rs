//! Counts a tool's calls, errors and times, without a lock.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// The upper bounds of the histogram, in microseconds.
const BUCKET_BOUNDS_MICROS: [u64; 9] =
    [100, 1_000, 5_000, 25_000, 100_000, 500_000, 2_500_000, 10_000_000, u64::MAX];

#[derive(Default)]
pub(crate) struct Stats {
    calls: [AtomicU64; BUCKET_BOUNDS_MICROS.len()],
    errors: AtomicU64,
    micros: AtomicU64,
}

impl Stats {
    pub(crate) fn record(&self, duration: Duration, failed: bool) {
        let micros = duration.as_micros() as u64;
        if let Some((bucket, _)) =
            self.calls.iter().zip(BUCKET_BOUNDS_MICROS).find(|(_, bound)| micros <= *bound)
        {
            bucket.fetch_add(1, Relaxed);
        }
        self.micros.fetch_add(micros, Relaxed);
        if failed {
            self.errors.fetch_add(1, Relaxed);
        }
    }

    /// The calls in each bucket, with its upper bound in seconds.
    pub(crate) fn buckets(&self) -> Vec<(f64, u64)> {
        let seconds = |bound| if bound == u64::MAX { f64::INFINITY } else { bound as f64 / 1e6 };
        BUCKET_BOUNDS_MICROS
            .into_iter()
            .zip(&self.calls)
            .map(|(bound, calls)| (seconds(bound), calls.load(Relaxed)))
            .collect()
    }

    pub(crate) fn call_count(&self) -> u64 {
        self.calls.iter().map(|calls| calls.load(Relaxed)).sum()
    }

    pub(crate) fn error_count(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    pub(crate) fn total_duration(&self) -> Duration {
        Duration::from_micros(self.micros.load(Relaxed))
    }
}
