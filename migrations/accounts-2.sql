-- When the provider last vouched for this person.
ALTER TABLE mandate_identities ADD COLUMN confirmed_at BIGINT NOT NULL DEFAULT 0;


-- For the copy of a Kirby account: the name of its directory.
ALTER TABLE mandate_users ADD COLUMN kirby_id TEXT;
CREATE UNIQUE INDEX mandate_users_by_kirby_id ON mandate_users (kirby_id);
-- Whether that account cannot be read now. Its user is refused, and keeps their connections.
ALTER TABLE mandate_users ADD COLUMN is_suspended BOOLEAN NOT NULL DEFAULT FALSE;

-- Why Kirby accounts cannot sign in.
CREATE TABLE mandate_account_issues (
    number BIGINT PRIMARY KEY,
    message TEXT NOT NULL
);
