-- What Mandate knows of the site's content folder.

-- Each file as it was last read or written: the base of the next merge, and the text that an edit
-- is patched into. A name is relative to the folder, and a folder's ends with `/`.
CREATE TABLE mandate_folder_sources (
    name mandate_text PRIMARY KEY,
    item TEXT NOT NULL,
    role TEXT NOT NULL,
    language TEXT,
    -- In Markdown, the path that the name stood for.
    path TEXT,
    hash TEXT NOT NULL,
    size BIGINT NOT NULL,
    stamp TEXT NOT NULL,
    state TEXT NOT NULL,
    -- Why the site's generator would not publish it, when it was last read.
    withheld TEXT,
    -- Empty for media, whose bytes the content store has.
    text BYTEA NOT NULL
);
CREATE INDEX mandate_folder_sources_by_item ON mandate_folder_sources (item);
CREATE INDEX mandate_folder_sources_by_role ON mandate_folder_sources (role, name);

-- The folder's layout, and how far and where it is synced, each as JSON.
CREATE TABLE mandate_folder_facts (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- Pages and files whose published state is not yet in the folder, and what kept it out.
CREATE TABLE mandate_folder_unwritten (
    item TEXT PRIMARY KEY,
    path mandate_text NOT NULL,
    removed BOOLEAN NOT NULL,
    reason TEXT
);

-- Changes in the folder that wait for a person. The id is a digest of what was seen, so that a
-- choice applies to nothing else.
CREATE TABLE mandate_folder_holds (
    id TEXT PRIMARY KEY,
    name mandate_text NOT NULL,
    hold TEXT NOT NULL,
    choice TEXT
);
