//! Links between pages: finding them, following them, and what the build needs of them.

pub(super) mod find;
pub(super) mod project;
pub(super) mod required;
pub(super) mod resolve;
pub(super) mod site_effects;
