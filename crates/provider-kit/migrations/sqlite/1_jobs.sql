-- Times are milliseconds since the Unix epoch. Amounts are base units.

-- One row: a payment's identity includes its network, so a store serves one.
CREATE TABLE job_network (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    network  TEXT NOT NULL
) STRICT;

-- What jobs were sold under. A row never changes.
CREATE TABLE job_terms (
    seq    INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    terms  TEXT NOT NULL
) STRICT;

-- Counts of jobs by stage, changed in the same transaction as the jobs.
CREATE TABLE job_pools (
    seq         INTEGER PRIMARY KEY,
    name        TEXT NOT NULL UNIQUE,
    reserved    INTEGER NOT NULL DEFAULT 0 CHECK (reserved >= 0),
    queued      INTEGER NOT NULL DEFAULT 0 CHECK (queued >= 0),
    running     INTEGER NOT NULL DEFAULT 0 CHECK (running >= 0),
    mean_run_us INTEGER NOT NULL
) STRICT;

-- What each payer has signed for and not yet paid.
CREATE TABLE job_payers (
    payer     BLOB PRIMARY KEY,
    unsettled INTEGER NOT NULL CHECK (unsettled >= 0)
) STRICT, WITHOUT ROWID;

CREATE TABLE job_workers (
    id          INTEGER PRIMARY KEY,
    alive_until INTEGER NOT NULL
) STRICT;

-- A row outlives its job: it is the seller's book entry, and it keeps id and payment claimed.
CREATE TABLE jobs (
    seq               INTEGER PRIMARY KEY,
    id                BLOB NOT NULL,
    token_hash        BLOB NOT NULL,
    binding           BLOB,
    terms             INTEGER NOT NULL,
    pool              INTEGER NOT NULL,
    payer             BLOB NOT NULL,
    nonce             INTEGER,
    expiration_ledger INTEGER,
    since_ledger      INTEGER,
    start_by_ledger   INTEGER,
    created_at        INTEGER NOT NULL,
    updated_at        INTEGER NOT NULL,
    -- 0 settling, 1 queued, 2 running, 3 uncertain, 4 failed and watched, 5 succeeded, 6 failed
    stage             INTEGER NOT NULL CHECK (stage BETWEEN 0 AND 6),
    -- Who has the token: 0 the buyer made it, 1 the buyer awaits it, 2 it was handed over, 3 nobody
    holder            INTEGER NOT NULL CHECK (holder BETWEEN 0 AND 3),
    worker            INTEGER,
    attempt           INTEGER NOT NULL,
    runs              INTEGER NOT NULL,
    tx_hash           BLOB,
    settled_at        INTEGER,
    failure           TEXT,
    failure_detail    TEXT,
    refund_owed       INTEGER NOT NULL DEFAULT 0,
    refund_tx_hash    BLOB,
    erase_at          INTEGER,
    note              TEXT,
    output            BLOB,
    CHECK ((worker IS NOT NULL) = (stage = 0 OR stage = 2)),
    CHECK ((failure IS NOT NULL) = (stage = 4 OR stage = 6)),
    CHECK (stage <> 5 OR nonce IS NULL OR tx_hash IS NOT NULL)
) STRICT;
CREATE UNIQUE INDEX jobs_by_id ON jobs (id);
CREATE UNIQUE INDEX jobs_by_payment ON jobs (nonce, payer) WHERE nonce IS NOT NULL;
CREATE INDEX jobs_open ON jobs (stage, pool, seq) WHERE stage < 5;
CREATE INDEX jobs_to_start ON jobs (start_by_ledger) WHERE stage = 1;
CREATE INDEX jobs_to_erase ON jobs (erase_at) WHERE erase_at IS NOT NULL;
CREATE INDEX jobs_to_refund ON jobs (seq) WHERE refund_owed = 1;

-- What an unfinished job needs. It stands apart so that the rows of `jobs` stay small.
CREATE TABLE job_work (
    seq     INTEGER PRIMARY KEY,
    payment TEXT,
    input   BLOB NOT NULL
) STRICT;

-- Files that a job returned. The key is the hash of the secret in the file's URL.
CREATE TABLE job_files (
    key_hash     BLOB PRIMARY KEY,
    job          INTEGER NOT NULL,
    content_type TEXT NOT NULL,
    expired      INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX job_files_by_job ON job_files (expired, job);
