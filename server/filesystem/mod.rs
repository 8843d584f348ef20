//! Content folders: Markdown sites and Kirby, in and out without the loss of a byte.
//!
//! Mandate keeps a record of each file as it last saw it. Reading a folder merges what differs
//! from that record into the published content. Writing patches the published fields into the
//! recorded text. Import and export do one of these once, and sync does both continuously.

mod blueprints;
mod directory;
mod export;
mod import;
mod project;
mod sync;
mod syntax;
mod unsaved;
mod upgrade;

pub(crate) use self::syntax::{
    ParseError, Syntax, detect_fence, is_uuid_reference, lowercase_keys, parse_blueprint, read_data,
    serialize_spyc,
};
pub(crate) use self::{
    blueprints::{BlueprintWatcher, extend_blueprint, get_localized_text, list_hidden_templates},
    directory::{
        issue::{SyncIssue, SyncIssueKind},
        issues::{list_open_issues, resolve_sync_issue},
        languages::is_index,
        layout::{DirectoryLayout, has_zola_keys, split_extension, strip_page_extension},
        private_files::{PrivateFiles, is_private_file},
        record::{get_fact, set_fact},
        scan::{DirectoryListing, SkippedFile, get_base_name, get_parent_directory},
        source::ExclusionReason,
    },
    export::{
        command::export_content,
        file_change::{FileChange, list_pending_file_changes},
        write_back::{FailedWrite, commit_journal, find_write_failure, is_written, list_failed_writes},
    },
    import::{command::Import, ingest::TransferReport},
    project::{
        exclusion::{
            get_file_language, index_applies_to, parse_front_matter_settings, strip_extension_and_language,
        },
        locate::Project,
        reader::{
            ExclusionInput, ExclusionRules, KIRBY, PLAIN, ProjectConfig, ProjectDescription, ProjectInput,
            ProjectReader, RegisteredReader, UsualBuild, list_generator_names, read_project_file,
        },
    },
    sync::{
        DirectorySync, find_synced_file, holds_sync_lease, is_being_written, is_synced, is_synced_elsewhere,
        locate_synced_project,
    },
};
use mandate::{Migration, Schema};

use crate::config::ProjectOptions;

pub(crate) const SCHEMA: Schema = Schema {
    name: "formats",
    migrations: &[
        Migration::new(&[include_str!("../../migrations/formats-1.sql")]),
        Migration::new(&[include_str!("../../migrations/formats-2.sql")])
            .with_data_conversion(upgrade::convert_version_1),
    ],
};
