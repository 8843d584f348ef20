-- Users are the directory's, and may live in another database, so no table here refers to them.

CREATE TABLE mandate_clients (
    id mandate_text PRIMARY KEY,
    source TEXT NOT NULL,
    metadata TEXT NOT NULL,
    secret_hash BYTEA,
    fetched_keys TEXT,
    fresh_until BIGINT NOT NULL,
    -- NULL once someone has connected with it, or if the operator added it.
    prune_at BIGINT
);
CREATE INDEX mandate_clients_by_prune_at ON mandate_clients (prune_at);

CREATE TABLE mandate_connections (
    id mandate_text PRIMARY KEY,
    user_id TEXT NOT NULL,
    -- The client, the site's URL and the refresh token are NULL for local use over stdio.
    client_id TEXT,
    site_url TEXT,
    refresh_hash BYTEA,
    agent_name TEXT NOT NULL,
    provenance TEXT NOT NULL,
    scope TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    active_at BIGINT NOT NULL,
    used BOOLEAN NOT NULL,
    -- What it was made with, by which a stdio command finds it again after its permissions were changed.
    first_scope TEXT NOT NULL
);
CREATE INDEX mandate_connections_by_user ON mandate_connections (user_id, active_at);
CREATE INDEX mandate_connections_by_activity ON mandate_connections (active_at, id);

-- Access tokens, and refresh tokens that are spent but still in their grace period.
CREATE TABLE mandate_tokens (
    hash BYTEA PRIMARY KEY,
    connection_id mandate_text NOT NULL REFERENCES mandate_connections (id) ON DELETE CASCADE,
    is_access BOOLEAN NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX mandate_tokens_by_connection ON mandate_tokens (connection_id);
CREATE INDEX mandate_tokens_by_expiry ON mandate_tokens (expires_at);

CREATE TABLE mandate_codes (
    hash BYTEA PRIMARY KEY,
    user_id TEXT NOT NULL,
    client_id TEXT NOT NULL,
    site_url TEXT NOT NULL,
    redirect_uri TEXT NOT NULL,
    challenge TEXT NOT NULL,
    scope TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    -- Set when the code is redeemed.
    connection_id TEXT
);
CREATE INDEX mandate_codes_by_user ON mandate_codes (user_id);

CREATE TABLE mandate_throttles (
    hash BYTEA PRIMARY KEY,
    clear_at BIGINT NOT NULL
);
