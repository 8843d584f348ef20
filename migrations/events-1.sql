-- The event log. Numbers come from a counter, so they are in the order of the commits.
INSERT INTO mandate_counters VALUES ('events', 0);

CREATE TABLE mandate_events (
    number BIGINT PRIMARY KEY,
    site_key TEXT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    payload TEXT NOT NULL
);

-- The number of the last event that each consumer has taken or skipped.
CREATE TABLE mandate_event_cursors (
    site_key TEXT NOT NULL,
    consumer TEXT NOT NULL,
    number BIGINT NOT NULL,
    PRIMARY KEY (site_key, consumer)
);
