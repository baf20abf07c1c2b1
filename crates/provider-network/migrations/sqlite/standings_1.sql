CREATE TABLE network_standings (
    registration INTEGER PRIMARY KEY,
    successes INTEGER NOT NULL CHECK (successes >= 0),
    failures INTEGER NOT NULL CHECK (failures >= consecutive_failures),
    success_weight INTEGER NOT NULL,
    failure_weight INTEGER NOT NULL,
    consecutive_failures INTEGER NOT NULL CHECK (consecutive_failures >= 0),
    last_success_ms INTEGER,
    last_failure_ms INTEGER,
    trial_until_ms INTEGER NOT NULL,
    change_number INTEGER NOT NULL
) STRICT;
CREATE INDEX network_standings_changes ON network_standings (change_number);
