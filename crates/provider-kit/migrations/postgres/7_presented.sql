-- A payment that a facilitator was shown, until it becomes a job's or has expired.
CREATE TABLE job_presented (
    nonce             BIGINT NOT NULL,
    payer             BYTEA NOT NULL,
    expiration_ledger BIGINT NOT NULL,
    since_ledger      BIGINT NOT NULL,
    -- The request that first brought it
    terms             BIGINT NOT NULL,
    id                BYTEA NOT NULL,
    token_hash        BYTEA NOT NULL,
    binding           BYTEA NOT NULL,
    is_keyless        BIGINT NOT NULL CHECK (is_keyless IN (0, 1)),
    PRIMARY KEY (nonce, payer)
);
CREATE INDEX job_presented_by_expiry ON job_presented (expiration_ledger);
