//! What a file contributes to its item.

use serde::{Deserialize, Serialize};

/// What a file is to its owner. The first of an owner's files, in this order, gives its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(in crate::filesystem) enum FileRole {
    /// A Kirby page's folder.
    Folder,
    /// A file's bytes.
    Media,
    /// The fields in one language.
    Text,
    /// The fields as someone left them in Kirby's Panel.
    Unsaved,
    /// No content, and given back as it came.
    Kept,
}
