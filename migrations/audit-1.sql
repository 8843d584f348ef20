-- Names are copied in, so that an entry outlives its account and its connection.
CREATE TABLE mandate_audit (
    id mandate_text PRIMARY KEY,
    at BIGINT NOT NULL,
    user_id TEXT NOT NULL,
    account mandate_text NOT NULL,
    agent TEXT,
    action mandate_text NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX mandate_audit_by_account ON mandate_audit (account, id);
CREATE INDEX mandate_audit_by_action ON mandate_audit (action, id);
