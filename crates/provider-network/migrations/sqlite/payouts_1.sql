-- Amounts are USDC base units, and times are milliseconds since the Unix epoch.

-- A transaction that we signed. It is here before any node sees it.
CREATE TABLE payout_transfers (
    seq          INTEGER PRIMARY KEY,
    hash         BLOB NOT NULL UNIQUE,
    source       TEXT NOT NULL,
    envelope     TEXT NOT NULL,
    since_ledger INTEGER NOT NULL,
    -- 'forgotten' is past its time bound, but no node has said whether it landed.
    state        TEXT NOT NULL CHECK (state IN ('open', 'forgotten', 'landed', 'void'))
) STRICT;

-- An account has one next sequence number.
CREATE UNIQUE INDEX payout_transfers_one_open ON payout_transfers (source) WHERE state = 'open';

CREATE TABLE payouts (
    seq             INTEGER PRIMARY KEY,
    registration    INTEGER NOT NULL,
    provider_id     TEXT NOT NULL,
    payee           TEXT NOT NULL,
    amount          INTEGER NOT NULL CHECK (amount > 0 AND amount % 100000 = 0),
    status          TEXT NOT NULL,
    -- Null if the operator pays by hand.
    transfer        INTEGER REFERENCES payout_transfers,
    idempotency_key TEXT,
    created_at      INTEGER NOT NULL,
    since_ledger    INTEGER NOT NULL,
    closed_at       INTEGER CHECK ((closed_at IS NULL) = (status IN ('pending', 'sending'))),
    failure         TEXT CHECK ((failure IS NOT NULL) = (status = 'failed')),
    -- The payment: its transaction, that transaction's hash under any fee bump, and its place there.
    tx_hash         BLOB CHECK ((tx_hash IS NOT NULL) = (status = 'paid')),
    inner_hash      BLOB CHECK ((inner_hash IS NOT NULL) = (status = 'paid')),
    place           INTEGER CHECK ((place IS NOT NULL) = (status = 'paid')),
    ledger          INTEGER CHECK ((ledger IS NOT NULL) = (status = 'paid')),
    CHECK (status = 'paid'
        OR (transfer IS NULL AND status IN ('pending', 'cancelled'))
        OR (transfer IS NOT NULL AND status IN ('sending', 'failed'))),
    UNIQUE (inner_hash, place)
) STRICT;

CREATE INDEX payouts_by_registration ON payouts (registration, seq);
CREATE INDEX payouts_by_transfer ON payouts (transfer);
CREATE UNIQUE INDEX payouts_by_key ON payouts (registration, idempotency_key)
    WHERE status <> 'failed';

-- Transactions to a provider's address that the operator says were no payouts.
CREATE TABLE payout_unrelated (
    tx_hash BLOB PRIMARY KEY
) STRICT;

-- When the schedule last swept, so that neither a restart nor a replica changes its pace.
CREATE TABLE payout_schedule (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    started_at INTEGER NOT NULL
) STRICT;
