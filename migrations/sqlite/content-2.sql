UPDATE mandate_revisions SET is_draft = TRUE WHERE entry ->> 'status' = 'draft';
