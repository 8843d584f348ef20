//! Content as one caller may see it.

mod build_report;
pub(super) mod caller_view;
pub(super) mod comparison;
pub(super) mod conflicts;
pub(super) mod render;
pub(super) mod review;
pub(super) mod unsaved;
pub(super) mod visitor_schema;
