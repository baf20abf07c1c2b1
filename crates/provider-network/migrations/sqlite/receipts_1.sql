-- Rows are never deleted, so that old receipts keep verifying.
CREATE TABLE receipt_keys (
    seq INTEGER PRIMARY KEY,
    key_id TEXT NOT NULL UNIQUE,
    public_key BLOB NOT NULL,
    sealed_secret BLOB,
    created_at INTEGER NOT NULL,
    retired_at INTEGER,
    revoked INTEGER NOT NULL DEFAULT 0 CHECK (revoked IN (0, 1)),
    CHECK ((sealed_secret IS NULL) = (retired_at IS NOT NULL))
) STRICT;
CREATE UNIQUE INDEX receipt_keys_current ON receipt_keys ((retired_at IS NULL))
    WHERE retired_at IS NULL;
