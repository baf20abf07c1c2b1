-- Amounts are USDC base units, and times are milliseconds since the Unix epoch.

-- A transaction that we signed. It is here before any node sees it.
CREATE TABLE payout_transfers (
    seq          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash         BYTEA NOT NULL UNIQUE,
    source       TEXT NOT NULL,
    envelope     TEXT NOT NULL,
    since_ledger BIGINT NOT NULL,
    -- 'forgotten' is past its time bound, but no node has said whether it landed.
    state        TEXT NOT NULL CHECK (state IN ('open', 'forgotten', 'landed', 'void'))
);

-- An account has one next sequence number.
CREATE UNIQUE INDEX payout_transfers_one_open ON payout_transfers (source) WHERE state = 'open';

CREATE TABLE payouts (
    seq             BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    registration    BIGINT NOT NULL,
    provider_id     TEXT NOT NULL,
    payee           TEXT NOT NULL,
    amount          BIGINT NOT NULL CHECK (amount > 0 AND amount % 100000 = 0),
    status          TEXT NOT NULL,
    -- Null if the operator pays by hand.
    transfer        BIGINT REFERENCES payout_transfers,
    idempotency_key TEXT,
    created_at      BIGINT NOT NULL,
    since_ledger    BIGINT NOT NULL,
    closed_at       BIGINT CHECK ((closed_at IS NULL) = (status IN ('pending', 'sending'))),
    failure         TEXT CHECK ((failure IS NOT NULL) = (status = 'failed')),
    -- The payment: its transaction, that transaction's hash under any fee bump, and its place there.
    tx_hash         BYTEA CHECK ((tx_hash IS NOT NULL) = (status = 'paid')),
    inner_hash      BYTEA CHECK ((inner_hash IS NOT NULL) = (status = 'paid')),
    place           BIGINT CHECK ((place IS NOT NULL) = (status = 'paid')),
    ledger          BIGINT CHECK ((ledger IS NOT NULL) = (status = 'paid')),
    CHECK (status = 'paid'
        OR (transfer IS NULL AND status IN ('pending', 'cancelled'))
        OR (transfer IS NOT NULL AND status IN ('sending', 'failed'))),
    UNIQUE (inner_hash, place)
);

CREATE INDEX payouts_by_registration ON payouts (registration, seq);
CREATE INDEX payouts_by_transfer ON payouts (transfer);
CREATE UNIQUE INDEX payouts_by_key ON payouts (registration, idempotency_key)
    WHERE status <> 'failed';

-- Transactions to a provider's address that the operator says were no payouts.
CREATE TABLE payout_unrelated (
    tx_hash BYTEA PRIMARY KEY
);

-- When the schedule last swept, so that neither a restart nor a replica changes its pace.
CREATE TABLE payout_schedule (
    id         BIGINT PRIMARY KEY CHECK (id = 1),
    started_at BIGINT NOT NULL
);
