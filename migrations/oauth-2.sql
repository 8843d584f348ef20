ALTER TABLE mandate_connections ADD COLUMN site_key TEXT NOT NULL DEFAULT '';
ALTER TABLE mandate_codes ADD COLUMN site_key TEXT NOT NULL DEFAULT '';

-- The most that an access token allows, if its refresh asked for less than the connection has.
ALTER TABLE mandate_tokens ADD COLUMN scope TEXT;

-- Two sites can know one client id, and trust it differently.
CREATE TABLE mandate_site_clients (
    site_key mandate_text NOT NULL,
    id mandate_text NOT NULL,
    source TEXT NOT NULL,
    metadata TEXT NOT NULL,
    secret_hash BYTEA,
    fetched_keys TEXT,
    fresh_until BIGINT NOT NULL,
    -- NULL once someone has connected with it, or if the operator added it.
    prune_at BIGINT,
    -- When one of its connections last ended.
    disconnected_at BIGINT,
    PRIMARY KEY (site_key, id)
);
INSERT INTO mandate_site_clients
    SELECT '', id, source, metadata, secret_hash, fetched_keys, fresh_until, prune_at, NULL FROM mandate_clients;
DROP TABLE mandate_clients;
ALTER TABLE mandate_site_clients RENAME TO mandate_clients;
CREATE INDEX mandate_clients_by_prune_at ON mandate_clients (prune_at);
CREATE INDEX mandate_clients_by_disconnected_at ON mandate_clients (disconnected_at);
