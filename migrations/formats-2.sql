-- Whether a retry cannot help, because the item has no representation in the directory. The webhook
-- waits for every other unwritten item.
ALTER TABLE mandate_folder_unwritten ADD COLUMN is_permanent BOOLEAN NOT NULL DEFAULT FALSE;

-- The newest publication at the time of the choice, which does not apply to later ones.
ALTER TABLE mandate_folder_holds ADD COLUMN reviewed_publication BIGINT NOT NULL DEFAULT 0;
-- Whether sync has seen the choice. It stays while another hold keeps it from taking effect.
ALTER TABLE mandate_folder_holds ADD COLUMN is_acknowledged BOOLEAN NOT NULL DEFAULT FALSE;


-- The publications that become git commits.
CREATE TABLE mandate_commits (
    publication BIGINT PRIMARY KEY,
    is_committed BOOLEAN NOT NULL,
    -- NULL if it changed no file that git tracks.
    commit_id TEXT,
    -- The branch that was checked out for the commit.
    branch TEXT,
    is_pushed BOOLEAN NOT NULL,
    -- Whether it has passed the last step of MANDATE_GIT_MODE.
    is_complete BOOLEAN NOT NULL
);
CREATE INDEX mandate_commits_incomplete ON mandate_commits (is_complete, publication);

-- The items of those publications that are yet to be written.
CREATE TABLE mandate_commit_items (
    item TEXT NOT NULL,
    publication BIGINT NOT NULL,
    PRIMARY KEY (item, publication)
);

-- The files that were written for them, until they are committed. A deletion has no hash, and media no text.
CREATE TABLE mandate_commit_files (
    publication BIGINT NOT NULL,
    name mandate_text NOT NULL,
    hash TEXT,
    size BIGINT NOT NULL,
    text BYTEA,
    -- The text that it replaced.
    old_text BYTEA,
    PRIMARY KEY (publication, name)
);
