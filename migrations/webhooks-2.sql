-- The event log replaces this cursor. What was published after it is queued here, once.
ALTER TABLE mandate_webhook_deliveries DROP COLUMN body;
INSERT INTO mandate_webhook_deliveries (id, publication, attempts, due)
SELECT 'msg_' || change_set, number, 0, at FROM mandate_publications
WHERE change_set IS NOT NULL AND number > (SELECT publication FROM mandate_webhook_cursor);
INSERT INTO mandate_event_cursors SELECT '', 'webhooks', 0 FROM mandate_webhook_cursor;
DROP TABLE mandate_webhook_cursor;
