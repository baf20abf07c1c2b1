-- A refund is stored before it is sent. Its row goes only if the chain shows that it moved nothing.
CREATE TABLE job_refunds (
    job          BIGINT PRIMARY KEY,
    tx_hash      BYTEA NOT NULL UNIQUE,
    -- The signed transaction, until it has landed.
    envelope     TEXT,
    since_ledger BIGINT
);
