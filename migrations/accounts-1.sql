CREATE TABLE mandate_roles (
    name mandate_text PRIMARY KEY,
    blueprint TEXT NOT NULL
);
INSERT INTO mandate_roles VALUES
    ('admin', '{"title":"Admin","permissions":["content:read","content:prepare","content:publish","content:delete"]}'),
    ('editor', '{"title":"Editor","permissions":["content:read","content:prepare","content:publish","content:delete"]}'),
    ('author', '{"title":"Author","permissions":["content:read","content:prepare"]}'),
    ('viewer', '{"title":"Viewer","permissions":["content:read"]}');

CREATE TABLE mandate_users (
    id TEXT PRIMARY KEY,
    email mandate_text NOT NULL UNIQUE,
    role mandate_text NOT NULL REFERENCES mandate_roles (name),
    -- NULL for someone who signs in only through the OpenID Connect provider.
    password_hash TEXT,
    totp_secret TEXT,
    -- The time step of the last one-time code that was accepted.
    totp_step BIGINT NOT NULL
);
CREATE INDEX mandate_users_by_role ON mandate_users (role);

CREATE TABLE mandate_recovery_codes (
    user_id TEXT NOT NULL REFERENCES mandate_users (id) ON DELETE CASCADE,
    hash BYTEA NOT NULL,
    PRIMARY KEY (user_id, hash)
);

CREATE TABLE mandate_identities (
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    user_id TEXT NOT NULL REFERENCES mandate_users (id) ON DELETE CASCADE,
    PRIMARY KEY (issuer, subject)
);
CREATE INDEX mandate_identities_by_user ON mandate_identities (user_id);

CREATE TABLE mandate_sign_ins (
    hash BYTEA PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES mandate_users (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);
CREATE INDEX mandate_sign_ins_by_user ON mandate_sign_ins (user_id);

CREATE TABLE mandate_setup_links (
    hash BYTEA PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
