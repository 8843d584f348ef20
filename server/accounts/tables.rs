//! The tables of `migrations/accounts-*.sql`.

diesel::table! {
    #[sql_name = "mandate_roles"]
    roles (name) { name -> Text, blueprint -> Text }
}

diesel::table! {
    #[sql_name = "mandate_users"]
    users (id) {
        id -> Text,
        email -> Text,
        role -> Text,
        password_hash -> Nullable<Text>,
        totp_secret -> Nullable<Text>,
        totp_step -> BigInt,
        kirby_id -> Nullable<Text>,
        is_suspended -> Bool,
    }
}

diesel::table! {
    #[sql_name = "mandate_account_issues"]
    account_issues (number) { number -> BigInt, message -> Text }
}

diesel::table! {
    #[sql_name = "mandate_recovery_codes"]
    recovery_codes (user_id, hash) { user_id -> Text, hash -> Binary }
}

diesel::table! {
    #[sql_name = "mandate_identities"]
    identities (issuer, subject) { issuer -> Text, subject -> Text, user_id -> Text, confirmed_at -> BigInt }
}

diesel::table! {
    #[sql_name = "mandate_sign_ins"]
    sign_ins (hash) { hash -> Binary, user_id -> Text, expires_at -> BigInt }
}

diesel::table! {
    #[sql_name = "mandate_setup_links"]
    setup_links (hash) { hash -> Binary, expires_at -> BigInt }
}

diesel::joinable!(users -> roles (role));
diesel::joinable!(sign_ins -> users (user_id));
diesel::allow_tables_to_appear_in_same_query!(users, roles, sign_ins);
