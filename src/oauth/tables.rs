//! The tables of `migrations/oauth-*.sql`.

diesel::table! {
    #[sql_name = "mandate_clients"]
    clients (site_key, id) {
        site_key -> Text,
        id -> Text,
        source -> Text,
        metadata -> Text,
        secret_hash -> Nullable<Binary>,
        fetched_keys -> Nullable<Text>,
        fresh_until -> BigInt,
        prune_at -> Nullable<BigInt>,
        disconnected_at -> Nullable<BigInt>,
    }
}

diesel::table! {
    #[sql_name = "mandate_connections"]
    connections (id) {
        id -> Text,
        user_id -> Text,
        client_id -> Nullable<Text>,
        site_url -> Nullable<Text>,
        refresh_hash -> Nullable<Binary>,
        agent_name -> Text,
        provenance -> Text,
        scope -> Text,
        created_at -> BigInt,
        active_at -> BigInt,
        used -> Bool,
        first_scope -> Text,
        site_key -> Text,
    }
}

diesel::table! {
    #[sql_name = "mandate_tokens"]
    tokens (hash) {
        hash -> Binary,
        connection_id -> Text,
        is_access -> Bool,
        expires_at -> BigInt,
        scope -> Nullable<Text>,
    }
}

diesel::table! {
    #[sql_name = "mandate_codes"]
    codes (hash) {
        hash -> Binary,
        user_id -> Text,
        client_id -> Text,
        site_url -> Text,
        redirect_uri -> Text,
        challenge -> Text,
        scope -> Text,
        expires_at -> BigInt,
        connection_id -> Nullable<Text>,
        site_key -> Text,
    }
}

diesel::table! {
    #[sql_name = "mandate_throttles"]
    throttles (hash) { hash -> Binary, clear_at -> BigInt }
}

diesel::allow_tables_to_appear_in_same_query!(clients, connections);
