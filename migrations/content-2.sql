-- For the published part of a set: the set that the other changes stayed in.
ALTER TABLE mandate_change_sets ADD COLUMN split_from mandate_text;
CREATE INDEX mandate_change_sets_by_split ON mandate_change_sets (split_from);

-- The newest publication that the set's author could know of when it started, and at its last call.
ALTER TABLE mandate_change_sets ADD COLUMN base_publication BIGINT NOT NULL DEFAULT 0;
ALTER TABLE mandate_change_sets ADD COLUMN last_call_publication BIGINT NOT NULL DEFAULT 0;
UPDATE mandate_change_sets SET base_publication = coalesce(
    (SELECT number FROM mandate_publications WHERE change_set = mandate_change_sets.reverts),
    (SELECT max(number) FROM mandate_publications WHERE at < mandate_change_sets.created_at),
    0
) WHERE state = 'open';

-- No two sets of one user have the same version.
UPDATE mandate_change_sets SET version = renumbered.version
FROM (
    SELECT id, max(version) OVER (PARTITION BY user_id) + row_number() OVER (PARTITION BY user_id ORDER BY id) AS version
    FROM mandate_change_sets
) AS renumbered
WHERE renumbered.id = mandate_change_sets.id AND state = 'open' AND NOT sample AND mandate_change_sets.version > 0;
CREATE INDEX mandate_change_sets_by_version ON mandate_change_sets (user_id, version);

-- The changes that a reviewer has unticked.
CREATE TABLE mandate_exclusions (
    change_set mandate_text NOT NULL REFERENCES mandate_change_sets (id),
    item mandate_text NOT NULL,
    PRIMARY KEY (change_set, item)
);

-- Pending moves of paths that are no page, and so have no change of their own.
CREATE TABLE mandate_directory_moves (
    change_set mandate_text NOT NULL REFERENCES mandate_change_sets (id),
    from_path mandate_text NOT NULL,
    to_path mandate_text NOT NULL,
    PRIMARY KEY (change_set, from_path)
);

-- Publishing does no work for open sets. Each merges the publications after this one when it is next used.
ALTER TABLE mandate_change_sets ADD COLUMN merged_publication BIGINT NOT NULL DEFAULT 0;
UPDATE mandate_change_sets SET merged_publication = base_publication;

CREATE TABLE mandate_published_directory_moves (
    publication BIGINT NOT NULL,
    from_path mandate_text NOT NULL,
    to_path mandate_text NOT NULL,
    PRIMARY KEY (publication, from_path)
);

-- What the set counts against its user's quota.
ALTER TABLE mandate_change_sets ADD COLUMN stored_bytes BIGINT NOT NULL DEFAULT 0;
UPDATE mandate_change_sets SET stored_bytes = coalesce(
    (SELECT sum(length(entry)) FROM mandate_revisions WHERE pending_in = mandate_change_sets.id),
    0
) WHERE state = 'open';
CREATE INDEX mandate_change_sets_by_creation ON mandate_change_sets (user_id, state, created_at);

ALTER TABLE mandate_revisions ADD COLUMN is_draft BOOLEAN NOT NULL DEFAULT FALSE;
-- A purged revision keeps its row, with a placeholder as its entry.
ALTER TABLE mandate_revisions ADD COLUMN is_purged BOOLEAN NOT NULL DEFAULT FALSE;

-- A large entry is stored in chunks, which its revisions share. Its own column is then empty.
CREATE TABLE mandate_entry_chunks (
    hash mandate_text PRIMARY KEY,
    bytes BYTEA NOT NULL
);
CREATE TABLE mandate_revision_chunks (
    revision mandate_text NOT NULL,
    number BIGINT NOT NULL,
    hash mandate_text NOT NULL,
    PRIMARY KEY (revision, number)
);
CREATE INDEX mandate_revision_chunks_by_hash ON mandate_revision_chunks (hash);

-- The revisions that are no longer current, and still have rows in the search index.
CREATE TABLE mandate_search_garbage (
    revision mandate_text PRIMARY KEY
);

CREATE TABLE mandate_purge_count (count BIGINT NOT NULL);
INSERT INTO mandate_purge_count VALUES (0);

-- From this time on, the page's own dates keep it from being built.
ALTER TABLE mandate_cards ADD COLUMN expires_at BIGINT;

-- What the project provides or refers to outside its content, by the addresses of the search index.
CREATE TABLE mandate_project_addresses (
    address mandate_text NOT NULL,
    relation TEXT NOT NULL,
    file mandate_text NOT NULL,
    PRIMARY KEY (address, relation, file)
);


-- What colleagues have left unsaved in the Panel of a Kirby site that is synced, as JSON.
CREATE TABLE mandate_unsaved_versions (
    item TEXT PRIMARY KEY,
    versions TEXT NOT NULL
);


-- It has a row while a publish needs a passed build: the project's files, as JSON.
CREATE TABLE mandate_build_project (tree TEXT NOT NULL);

-- A change set's last build, and whether it waits for another.
CREATE TABLE mandate_builds (
    change_set TEXT PRIMARY KEY,
    queued_at BIGINT,
    -- What was built, and the outcome, as JSON.
    finished TEXT
);

-- Whether it was approved for as soon as it builds, and through which agent's connection.
ALTER TABLE mandate_schedules ADD COLUMN is_immediate BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE mandate_schedules ADD COLUMN connection TEXT;

-- The git commit that a revision from the synced directory came with.
CREATE TABLE mandate_revision_credits (
    revision mandate_text PRIMARY KEY,
    author TEXT NOT NULL,
    title TEXT NOT NULL
);
