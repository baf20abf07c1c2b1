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
