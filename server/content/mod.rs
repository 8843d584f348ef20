//! The content store: pages and files, their revisions, and the change sets that lead from one
//! revision to the next. Plain functions over a connection, shared by the tools, the Panel and the
//! command line.
//!
//! A request starts from a [`ContentDb`]. It reads through a [`View`], and edits with a [`Planner`], whose plan a
//! [`Stage`] stores. A [`Publication`] makes things live.

mod change_sets;
mod edit;
mod files;
mod generator;
mod links;
mod merge;
mod model;
mod publishing;
mod schema;
mod search;
mod service;
mod store;
mod text;
mod view;

pub(crate) use self::{
    change_sets::{
        change_set::{ChangeSet, SetState, is_reviewer},
        changes::ChangePage,
        comments::{Comment, post_comment},
        listing::{ChangeSetPage, build_cursor_error},
        quota::{check_quota, enforce_quota},
        selection::{SelectionForm, save_selection},
    },
    edit::{
        delete::Deleted,
        generator_rules::MAX_COMPLEXITY,
        move_page::Moved,
        page::Edit,
        planner::Planner,
        replace::{Replaced, SiteReplacement},
        stage::Stage,
    },
    files::{
        thumbnails::create_thumbnail,
        upload::{MAX_FILE_BYTES, file_too_large_error, load_file_at_revision},
        upload_link::UploadLink,
    },
    generator::{
        Address, AddressKind, BodyScan, ConfiguredGenerator, Conventions, Document, EditContext, FieldKey,
        Generator, GeneratorConfig, GeneratorFactory, Languages, Link, LinkSpan, LinkStyle, OWN_ADDRESS_KEYS,
        PropertyKeys, PublishPeriod, RedirectField, Requirement, SiteLookup, SourceFormat, is_language_code,
        split_language_suffix, split_suffix,
    },
    links::project::{ProjectAddress, ProjectRelation},
    merge::three_way::{MergeChoice, MergeChoices, Side, merge_entries},
    model::{
        accept::AcceptRules,
        actions::ANY_ROLE,
        blocks::BlockEdit,
        blueprints::{
            Blueprints, FieldRule, Numbering, Template, find_field_rule, is_human_user, is_same_field_name,
        },
        entry::{Entry, Fields, Item, Kind, Status, block_id},
        fields::Replacement,
        front_matter::{find_template_name, is_draft, parse_flag},
        media_type::{build_file_headers, media_type},
        path::PagePath,
        references::list_references,
    },
    publishing::{
        assessment::Assessment,
        build_gate::BuildGate,
        builds::{
            BrokenLink, BuildKey, BuildReport, BuildState, BuildStatus, CappedList, FinishedBuild,
            SiteDifference, list_built_sets, list_queued_builds, load_build_project, store_build_project,
        },
        discard::{discard_change_set, reopen_change_set},
        publication::Publication,
        publish::publish_change_set,
        purge::purge_revisions,
        refresh::{load_resulting_layer, refresh_set},
        revert::revert_change_set,
        samples::{install_samples, remove_samples},
        schedule::{
            Schedule, cancel_all_schedules, publish_due_sets, schedule_change_set, unschedule_change_set,
        },
    },
    schema::SCHEMA,
    search::query::{Search, SearchPage, SearchPosition, TranslationFilter},
    service::{
        ContentDb,
        cleanup::{apply_retention, delete_garbage},
        limit_duration,
        staging::{EditLocks, RetryPolicy},
    },
    store::{
        blobs::{Blob, CHUNK_BYTES},
        credits::{credit_revision, list_uncredited_revisions},
        history::{find_last_change_at, list_item_history},
        index::rebuild_search,
        item_summary::ItemSummary,
        layer::Layer,
        publications::{Change, PublicationRecord},
        purge::{list_stored_files, purge_file},
        unsaved::UnsavedVersion,
        verify::verify_content,
    },
    text::{
        code::{find_ambiguous_code_spans, find_code_ranges, is_within_ranges},
        compare::{Difference, Span, format_differences},
        diff::{slice_after as text_from, slice_range},
        link_targets::{
            find_destination, find_markdown_targets, find_targets_in_any_dialect, remove_overlaps,
        },
        markdown::{find_first_heading, parse_markdown},
        markup::{
            Hazard, UNCHECKED_HAZARD, is_script_url, scan_commonmark, scan_html, scan_unknown_markdown,
        },
    },
    view::{
        caller_view::{HistoryEntry, ItemAccess, View},
        comparison::{Action, Comparison},
        conflicts::Conflict,
    },
};
pub(crate) use self::{
    model::id::{ChangeSetId, ItemId, RevisionId},
    publishing::publication::{PUBLISHED_EVENT, PublishedEvent},
};
