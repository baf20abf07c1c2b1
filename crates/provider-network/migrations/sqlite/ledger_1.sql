-- Amounts are USDC base units, and times are milliseconds since the Unix epoch.

-- One row is one whole entry, so no entry can be out of balance: `debit` is debited `amount`,
-- the provider is credited `share`, and `credit` is credited the rest. A reversal repeats an
-- entry with its amounts negated. src/ledger/entry.rs names the accounts and subjects.
CREATE TABLE ledger_entries (
    seq            INTEGER PRIMARY KEY,
    at             INTEGER NOT NULL,
    subject        INTEGER NOT NULL CHECK (subject BETWEEN 0 AND 2),
    -- The number of the sale or the payout.
    reference      INTEGER NOT NULL,
    -- A sale's odd revisions are reversals.
    revision       INTEGER NOT NULL CHECK (revision = 0 OR (revision > 0 AND subject = 0)),
    debit          INTEGER NOT NULL CHECK (debit BETWEEN 0 AND 4),
    credit         INTEGER NOT NULL CHECK (credit BETWEEN 0 AND 4 AND credit <> debit),
    amount         INTEGER NOT NULL CHECK (amount <> 0 AND (amount < 0) = (revision % 2 = 1)),
    -- Whose credits, and which provider, the accounts mean.
    credit_account INTEGER CHECK ((credit_account IS NOT NULL) = (debit = 2 OR credit = 2)),
    registration   INTEGER CHECK (registration IS NOT NULL OR (share = 0 AND debit < 3 AND credit < 3)),
    share          INTEGER NOT NULL CHECK (abs(share) <= abs(gross)),
    -- How the share was worked out.
    gross          INTEGER NOT NULL CHECK (abs(gross) <= abs(amount)),
    share_bps      INTEGER,
    price          INTEGER,
    job_id         BLOB,
    service        TEXT,
    tx_hash        BLOB,
    UNIQUE (subject, reference, revision)
) STRICT;

CREATE INDEX ledger_entries_by_provider ON ledger_entries (registration, seq)
    WHERE registration IS NOT NULL;

CREATE TRIGGER ledger_entries_never_change BEFORE UPDATE ON ledger_entries
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER ledger_entries_never_go BEFORE DELETE ON ledger_entries
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;

-- The tables below are sums of the entries, changed in the same transaction.

CREATE TABLE ledger_balances (
    registration INTEGER PRIMARY KEY,
    accrued      INTEGER NOT NULL,
    pending      INTEGER NOT NULL DEFAULT 0 CHECK (pending >= 0),
    paid         INTEGER NOT NULL DEFAULT 0 CHECK (paid >= 0)
) STRICT;

CREATE TABLE ledger_days (
    registration INTEGER NOT NULL,
    -- Days since the Unix epoch, in UTC.
    day          INTEGER NOT NULL,
    calls        INTEGER NOT NULL,
    gross        INTEGER NOT NULL,
    share        INTEGER NOT NULL,
    PRIMARY KEY (registration, day)
) STRICT, WITHOUT ROWID;

CREATE TABLE credit_accounts (
    seq        INTEGER PRIMARY KEY,
    -- Which of the account's keys may spend.
    key_number INTEGER NOT NULL DEFAULT 0,
    -- Below zero only if a purchase was reversed after it was spent.
    balance    INTEGER NOT NULL DEFAULT 0,
    -- The price of the account's unfinished jobs.
    reserved   INTEGER NOT NULL DEFAULT 0 CHECK (reserved >= 0)
) STRICT;

-- A key's row never changes, so a process may remember it.
CREATE TABLE credit_keys (
    key_hash   BLOB PRIMARY KEY CHECK (length(key_hash) = 32),
    account    INTEGER NOT NULL REFERENCES credit_accounts,
    key_number INTEGER NOT NULL,
    UNIQUE (account, key_number)
) STRICT, WITHOUT ROWID;
