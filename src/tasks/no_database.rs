//! Replaces `stored.rs` without the feature `db`. No value of its type can exist.

use super::Record;
use crate::{clock::Timestamp, error::Result};

pub(crate) enum Tasks {}

impl Tasks {
    pub(super) async fn insert(&self, _: String, _: Record) -> Result<()> {
        match *self {}
    }

    pub(super) async fn get(&self, _: String) -> Result<Option<Record>> {
        match *self {}
    }

    pub(super) async fn update<T>(&self, _: String, _: impl FnOnce(&mut Record) -> T) -> Result<Option<T>> {
        match *self {}
    }

    pub(super) async fn sweep(&self, _: Timestamp) -> Result<()> {
        match *self {}
    }
}
