-- Text that sorts and compares by its bytes, as all text does in SQLite, which reads this type's
-- name as TEXT.
CREATE DOMAIN mandate_text AS TEXT COLLATE "C";
