//! The journal's tables.

use stellar_agent_database::Migrations;

pub(super) const MIGRATIONS: Migrations =
    Migrations { component: "journal", sqlite: &[PURCHASES, WALLET, REFUNDS], postgres: &[] };

/// The large and the secret columns come last, so that listing jobs does not read past them.
const PURCHASES: &str = "
    CREATE TABLE purchases (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        created_at_ms INTEGER NOT NULL,
        terms TEXT NOT NULL,
        authorization TEXT NOT NULL,
        since_ledger INTEGER NOT NULL,
        payment TEXT NOT NULL DEFAULT 'pending'
            CHECK (payment IN ('pending', 'paid', 'not_charged')),
        settlement TEXT CHECK ((settlement IS NOT NULL) = (payment = 'paid')),
        ending TEXT CHECK (ending IN ('finished', 'refused', 'lapsed')),
        ending_detail TEXT
            CHECK ((ending_detail IS NOT NULL) = (ending IS 'finished' OR ending IS 'refused')),
        signed_payment TEXT,
        request TEXT NOT NULL
    ) STRICT;
    CREATE INDEX unfinished_purchases ON purchases (number)
        WHERE payment = 'pending' OR ending IS NULL
            OR (payment = 'paid' AND ending = 'refused');
    CREATE TRIGGER one_signature BEFORE UPDATE OF signed_payment ON purchases
        WHEN old.signed_payment IS NOT NULL
        BEGIN SELECT raise(ABORT, 'a job is signed once'); END;
";

/// The policy lives beside the jobs, so that one transaction reads it and reserves the budget.
///
/// - `wallet` has one row, in which `NULL` stands for the default.
/// - `holds` are the payments that may yet land or be found, and `held` is their sum.
/// - `spending` is by the minute, so a day is 1,441 rows however many jobs it had.
/// - `undelivered` names the job that an identical call rejoins.
const WALLET: &str = "
    CREATE TABLE wallet (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        policy TEXT,
        config TEXT,
        passphrase_hash TEXT
    ) STRICT;
    INSERT INTO wallet (id) VALUES (1);

    CREATE TABLE holds (
        job TEXT PRIMARY KEY,
        network TEXT NOT NULL,
        units INTEGER NOT NULL CHECK (units >= 0),
        reserved_at_ms INTEGER NOT NULL,
        expiration_ledger INTEGER NOT NULL
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX holds_by_expiry ON holds (network, expiration_ledger);
    CREATE TABLE held (
        network TEXT PRIMARY KEY,
        units INTEGER NOT NULL CHECK (units >= 0)
    ) STRICT, WITHOUT ROWID;
    CREATE TRIGGER hold_placed AFTER INSERT ON holds BEGIN
        INSERT INTO held VALUES (new.network, new.units)
            ON CONFLICT DO UPDATE SET units = units + excluded.units;
    END;
    CREATE TRIGGER hold_removed AFTER DELETE ON holds BEGIN
        UPDATE held SET units = units - old.units WHERE network = old.network;
    END;
    CREATE TABLE spending (
        network TEXT NOT NULL,
        minute INTEGER NOT NULL,
        units INTEGER NOT NULL CHECK (units >= 0),
        PRIMARY KEY (network, minute)
    ) STRICT, WITHOUT ROWID;

    INSERT INTO holds
        SELECT id, terms ->> 'network', CAST(terms ->> 'price' AS INTEGER), created_at_ms,
            authorization ->> 'expirationLedger'
        FROM purchases WHERE payment = 'pending';
    INSERT INTO spending
        SELECT terms ->> 'network', unixepoch(settlement ->> 'closedAt') / 60,
            sum(CAST(terms ->> 'price' AS INTEGER))
        FROM purchases WHERE payment = 'paid' GROUP BY 1, 2;

    CREATE TABLE undelivered (
        call BLOB NOT NULL,
        network TEXT NOT NULL,
        job TEXT NOT NULL UNIQUE,
        PRIMARY KEY (call, network)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE approvals (
        id TEXT PRIMARY KEY,
        purchase BLOB NOT NULL UNIQUE,
        requested_at_ms INTEGER NOT NULL,
        expires_at_ms INTEGER NOT NULL,
        is_granted INTEGER NOT NULL DEFAULT 0,
        terms TEXT NOT NULL,
        input TEXT NOT NULL
    ) STRICT;
";

/// One transaction refunds one job.
const REFUNDS: &str = "
    CREATE TABLE refunds (
        job TEXT PRIMARY KEY,
        hash BLOB NOT NULL UNIQUE,
        landed TEXT NOT NULL
    ) STRICT, WITHOUT ROWID;
";
