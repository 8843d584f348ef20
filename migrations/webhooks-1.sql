-- One row: the last publication that has been queued.
CREATE TABLE mandate_webhook_cursor (
    publication BIGINT PRIMARY KEY
);

-- Requests that have not yet been answered with success.
CREATE TABLE mandate_webhook_deliveries (
    id TEXT PRIMARY KEY,
    publication BIGINT NOT NULL,
    body TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due BIGINT NOT NULL
);
CREATE INDEX mandate_webhook_deliveries_by_due ON mandate_webhook_deliveries (due, publication);
