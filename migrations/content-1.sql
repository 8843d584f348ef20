CREATE TABLE mandate_blueprints (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE mandate_chunks (
    hash mandate_text NOT NULL,
    number BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (hash, number)
);

-- Names are copied in, so that pending work outlives its connection and its account.
CREATE TABLE mandate_change_sets (
    id mandate_text PRIMARY KEY,
    title TEXT NOT NULL,
    note TEXT NOT NULL,
    user_id mandate_text NOT NULL,
    account TEXT NOT NULL,
    connection mandate_text NOT NULL,
    agent TEXT,
    state mandate_text NOT NULL,
    version BIGINT NOT NULL,
    sample BOOLEAN NOT NULL,
    reverts mandate_text,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    last_call TEXT,
    last_result TEXT
);
CREATE INDEX mandate_change_sets_by_state ON mandate_change_sets (state, updated_at);
CREATE INDEX mandate_change_sets_by_user ON mandate_change_sets (user_id, state, connection, created_at);
CREATE INDEX mandate_change_sets_by_reverted ON mandate_change_sets (reverts);

CREATE TABLE mandate_schedules (
    change_set mandate_text PRIMARY KEY REFERENCES mandate_change_sets (id),
    at BIGINT NOT NULL,
    time_zone TEXT NOT NULL,
    approver_id TEXT NOT NULL,
    approver TEXT NOT NULL
);
CREATE INDEX mandate_schedules_by_time ON mandate_schedules (at);

CREATE TABLE mandate_comments (
    change_set mandate_text NOT NULL REFERENCES mandate_change_sets (id),
    number BIGINT NOT NULL,
    at BIGINT NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (change_set, number)
);

-- `pages` and `files` are how many the site has afterwards.
CREATE TABLE mandate_publications (
    number BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    change_set mandate_text,
    title TEXT NOT NULL,
    author TEXT NOT NULL,
    agent TEXT,
    approver TEXT NOT NULL,
    pages BIGINT NOT NULL,
    files BIGINT NOT NULL
);
CREATE INDEX mandate_publications_by_set ON mandate_publications (change_set);

-- A revision is pending in a change set until it has a publication. The entry comes last, so that
-- SQLite reads the other columns without it.
CREATE TABLE mandate_revisions (
    id mandate_text PRIMARY KEY,
    item mandate_text NOT NULL,
    kind TEXT NOT NULL,
    path mandate_text NOT NULL,
    title TEXT NOT NULL,
    removed BOOLEAN NOT NULL,
    sample BOOLEAN NOT NULL,
    blob mandate_text,
    pending_in mandate_text,
    publication BIGINT,
    previous mandate_text,
    entry TEXT NOT NULL
);
CREATE INDEX mandate_revisions_by_item ON mandate_revisions (item, publication);
CREATE INDEX mandate_revisions_by_publication ON mandate_revisions (publication, path);
CREATE INDEX mandate_revisions_by_path ON mandate_revisions (path, publication);
CREATE INDEX mandate_revisions_by_set ON mandate_revisions (pending_in) WHERE pending_in IS NOT NULL;
CREATE INDEX mandate_revisions_by_blob ON mandate_revisions (blob) WHERE blob IS NOT NULL;

-- Where each page and file is now: on the site (the empty scope), and in each change set that has it.
CREATE TABLE mandate_cards (
    id mandate_text NOT NULL,
    scope mandate_text NOT NULL,
    kind mandate_text NOT NULL,
    path mandate_text NOT NULL,
    folded mandate_text NOT NULL,
    parent mandate_text NOT NULL,
    title TEXT NOT NULL,
    template TEXT NOT NULL,
    status mandate_text NOT NULL,
    rank BIGINT NOT NULL,
    revision mandate_text NOT NULL,
    base mandate_text,
    removed BOOLEAN NOT NULL,
    PRIMARY KEY (id, scope)
);
CREATE INDEX mandate_cards_by_path ON mandate_cards (kind, path, scope);
CREATE INDEX mandate_cards_by_folded ON mandate_cards (folded, kind);
CREATE INDEX mandate_cards_by_parent ON mandate_cards (parent, kind, rank, path);
CREATE INDEX mandate_cards_by_revision ON mandate_cards (revision);
-- Only a query that repeats this condition can use the index. With `scope <> ''`, PostgreSQL would also
-- pick it to find one card, whenever its statistics date from a time when no set was open.
CREATE INDEX mandate_cards_by_set ON mandate_cards (scope, path) WHERE length(scope) > 0;

CREATE TABLE mandate_redirects (
    folded mandate_text NOT NULL,
    kind TEXT NOT NULL,
    item mandate_text NOT NULL,
    PRIMARY KEY (folded, kind)
);
CREATE INDEX mandate_redirects_by_item ON mandate_redirects (item);

-- What filters ask about each current revision: its links, filled fields and translations.
CREATE TABLE mandate_search_facts (
    revision mandate_text NOT NULL,
    fact mandate_text NOT NULL,
    PRIMARY KEY (revision, fact)
);
CREATE INDEX mandate_search_facts_by_fact ON mandate_search_facts (fact, revision);
