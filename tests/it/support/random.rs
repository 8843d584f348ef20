//! Seeded choices for model tests.

use std::ops::Range;

use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::{Config, RngSeed, TestRunner},
};

pub struct Random(TestRunner);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() }))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (0..limit).new_tree(&mut self.0).unwrap().current()
    }

    pub fn is_one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn choose<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len().max(1)))
    }
}

/// The seeds from 0. `MANDATE_TEST_SEEDS` raises their number, for a longer search.
pub fn list_seeds(default_count: u64) -> Range<u64> {
    0..std::env::var("MANDATE_TEST_SEEDS").map_or(default_count, |count| count.parse().unwrap())
}
