-- What processes tell each other. Times are milliseconds since the Unix epoch, in every table.

CREATE TABLE mandate_counters (
    name TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);
INSERT INTO mandate_counters VALUES ('access', 0), ('notices', 0);

CREATE TABLE mandate_notices (
    number BIGINT PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE mandate_keys (
    name TEXT PRIMARY KEY,
    secret TEXT NOT NULL
);

-- Calls that outlive their request.

CREATE TABLE mandate_tasks (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    finished BOOLEAN NOT NULL,
    bytes BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX mandate_tasks_by_owner ON mandate_tasks (owner, expires_at);
CREATE INDEX mandate_tasks_by_expiry ON mandate_tasks (expires_at);

CREATE TABLE mandate_held_calls (
    id TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    user_id TEXT NOT NULL,
    account TEXT NOT NULL,
    agent TEXT,
    permissions TEXT NOT NULL,
    tool TEXT NOT NULL,
    needs TEXT,
    arguments TEXT NOT NULL,
    summary TEXT NOT NULL,
    approver TEXT NOT NULL,
    state TEXT NOT NULL,
    decided_by TEXT,
    updated_at BIGINT NOT NULL,
    result TEXT
);
CREATE INDEX mandate_held_calls_by_state ON mandate_held_calls (state, user_id);
