-- The entry's own status is the first in it. A cast to `json` would fail on an escaped NUL.
UPDATE mandate_revisions SET is_draft = TRUE WHERE substring(entry FROM ',"status":"([a-z]+)"') = 'draft';
