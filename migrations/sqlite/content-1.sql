-- FTS5 knows its rows by number, and takes rising numbers fastest.
CREATE TABLE mandate_search_rows (
    number INTEGER PRIMARY KEY,
    revision TEXT NOT NULL UNIQUE
);
CREATE VIRTUAL TABLE mandate_search USING fts5 (title, text, drafts, content = '', contentless_delete = 1, tokenize = 'ascii');
