-- Sites that share a database are told apart by their key. The default key is empty.
ALTER TABLE mandate_notices ADD COLUMN site_key TEXT NOT NULL DEFAULT '';
ALTER TABLE mandate_tasks ADD COLUMN site_key TEXT NOT NULL DEFAULT '';
ALTER TABLE mandate_held_calls ADD COLUMN site_key TEXT NOT NULL DEFAULT '';

-- Empty for a caller whom the host identified.
ALTER TABLE mandate_held_calls ADD COLUMN connection_id TEXT NOT NULL DEFAULT '';
-- On a running call, this tells the process that runs it to stop it.
ALTER TABLE mandate_held_calls ADD COLUMN withdrawal_reason TEXT;
CREATE INDEX mandate_held_calls_by_connection ON mandate_held_calls (connection_id, state);

CREATE INDEX mandate_held_calls_by_age ON mandate_held_calls (state, created_at, id);
