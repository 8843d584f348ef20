//! The content tables, and the lock on them.

use mandate::{Conn, Result};

diesel::table! {
    #[sql_name = "mandate_exclusions"]
    exclusions (change_set, item) { change_set -> Text, item -> Text }
}

diesel::table! {
    #[sql_name = "mandate_directory_moves"]
    directory_moves (change_set, from_path) { change_set -> Text, from_path -> Text, to_path -> Text }
}

diesel::table! {
    #[sql_name = "mandate_published_directory_moves"]
    published_directory_moves (publication, from_path) { publication -> BigInt, from_path -> Text, to_path -> Text }
}

diesel::table! {
    #[sql_name = "mandate_entry_chunks"]
    entry_chunks (hash) { hash -> Text, bytes -> Binary }
}

diesel::table! {
    #[sql_name = "mandate_revision_chunks"]
    revision_chunks (revision, number) { revision -> Text, number -> BigInt, hash -> Text }
}

diesel::table! {
    #[sql_name = "mandate_search_garbage"]
    search_garbage (revision) { revision -> Text }
}

diesel::table! {
    #[sql_name = "mandate_blueprints"]
    blueprints (name) { name -> Text, body -> Text }
}
diesel::table! {
    #[sql_name = "mandate_chunks"]
    chunks (hash, number) { hash -> Text, number -> BigInt, bytes -> Binary }
}
diesel::table! {
    #[sql_name = "mandate_change_sets"]
    change_sets (id) {
        id -> Text, title -> Text, note -> Text, user_id -> Text, account -> Text, connection -> Text,
        agent -> Nullable<Text>, state -> Text, version -> BigInt, sample -> Bool, reverts -> Nullable<Text>,
        created_at -> BigInt, updated_at -> BigInt,
        last_call -> Nullable<Text>, last_result -> Nullable<Text>,
        split_from -> Nullable<Text>, base_publication -> BigInt, last_call_publication -> BigInt,
        merged_publication -> BigInt,
        stored_bytes -> BigInt,
    }
}
diesel::table! {
    #[sql_name = "mandate_schedules"]
    schedules (change_set) {
        change_set -> Text, at -> BigInt, time_zone -> Text, approver_id -> Text, approver -> Text,
        is_immediate -> Bool, connection -> Nullable<Text>,
    }
}
diesel::table! {
    #[sql_name = "mandate_comments"]
    comments (change_set, number) { change_set -> Text, number -> BigInt, at -> BigInt, author -> Text, text -> Text }
}
diesel::table! {
    #[sql_name = "mandate_publications"]
    publications (number) {
        number -> BigInt, at -> BigInt, change_set -> Nullable<Text>, title -> Text, author -> Text,
        agent -> Nullable<Text>, approver -> Text, pages -> BigInt, files -> BigInt,
    }
}
diesel::table! {
    #[sql_name = "mandate_revisions"]
    revisions (id) {
        id -> Text, item -> Text, kind -> Text, path -> Text, title -> Text, removed -> Bool, sample -> Bool,
        blob -> Nullable<Text>, pending_in -> Nullable<Text>, publication -> Nullable<BigInt>,
        previous -> Nullable<Text>, entry -> Text,
        is_draft -> Bool,
        is_purged -> Bool,
    }
}
diesel::table! {
    #[sql_name = "mandate_cards"]
    cards (id, scope) {
        id -> Text, scope -> Text, kind -> Text, path -> Text, folded -> Text, parent -> Text, title -> Text,
        template -> Text, status -> Text, rank -> BigInt, revision -> Text, base -> Nullable<Text>, removed -> Bool,
        expires_at -> Nullable<BigInt>,
    }
}
diesel::table! {
    #[sql_name = "mandate_project_addresses"]
    project_addresses (address, relation, file) { address -> Text, relation -> Text, file -> Text }
}
diesel::table! {
    #[sql_name = "mandate_redirects"]
    redirects (folded, kind) { folded -> Text, kind -> Text, item -> Text }
}
diesel::table! {
    #[sql_name = "mandate_search_facts"]
    facts (revision, fact) { revision -> Text, fact -> Text }
}
diesel::table! {
    #[sql_name = "mandate_build_project"]
    build_project (tree) { tree -> Text }
}
diesel::table! {
    #[sql_name = "mandate_builds"]
    builds (change_set) { change_set -> Text, queued_at -> Nullable<BigInt>, finished -> Nullable<Text> }
}
diesel::table! {
    #[sql_name = "mandate_revision_credits"]
    revision_credits (revision) { revision -> Text, author -> Text, title -> Text }
}
diesel::allow_tables_to_appear_in_same_query!(
    cards,
    revisions,
    publications,
    change_sets,
    schedules,
    builds,
    revision_credits
);
diesel::allow_tables_to_appear_in_same_query!(entry_chunks, revision_chunks);

/// Makes this the only transaction that writes content, in every process. Reads are not blocked.
pub(in crate::content) fn lock_content(conn: &mut Conn) -> Result<()> {
    conn.lock("content")
}
