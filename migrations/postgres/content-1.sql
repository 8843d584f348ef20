-- Ranking reads the words of every match, which takes four times as long if they are stored apart.
CREATE TABLE mandate_search (
    revision mandate_text PRIMARY KEY,
    words TSVECTOR NOT NULL
) WITH (toast_tuple_target = 8160);
-- Every search reads the whole list of entries that wait to be merged in, which by default is 4 MB.
CREATE INDEX mandate_search_by_word ON mandate_search USING GIN (words) WITH (gin_pending_list_limit = 1024);
