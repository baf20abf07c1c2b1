-- A payment that a facilitator was shown, until it becomes a job's or has expired.
CREATE TABLE job_presented (
    nonce             INTEGER NOT NULL,
    payer             BLOB NOT NULL,
    expiration_ledger INTEGER NOT NULL,
    since_ledger      INTEGER NOT NULL,
    -- The request that first brought it
    terms             INTEGER NOT NULL,
    id                BLOB NOT NULL,
    token_hash        BLOB NOT NULL,
    binding           BLOB NOT NULL,
    is_keyless        INTEGER NOT NULL CHECK (is_keyless IN (0, 1)),
    PRIMARY KEY (nonce, payer)
) STRICT, WITHOUT ROWID;
CREATE INDEX job_presented_by_expiry ON job_presented (expiration_ledger);
