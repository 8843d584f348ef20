//! A content directory's files, and Mandate's record of them.

pub(super) mod file_role;
pub(super) mod git;
pub(super) mod guard;
pub(super) mod issue;
pub(super) mod issues;
pub(super) mod languages;
pub(super) mod layout;
pub(super) mod private_files;
pub(super) mod record;
pub(super) mod scan;
pub(super) mod source;
