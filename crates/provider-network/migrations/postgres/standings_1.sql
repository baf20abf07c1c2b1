CREATE TABLE network_standings (
    registration BIGINT PRIMARY KEY,
    successes BIGINT NOT NULL CHECK (successes >= 0),
    failures BIGINT NOT NULL CHECK (failures >= consecutive_failures),
    success_weight BIGINT NOT NULL,
    failure_weight BIGINT NOT NULL,
    consecutive_failures BIGINT NOT NULL CHECK (consecutive_failures >= 0),
    last_success_ms BIGINT,
    last_failure_ms BIGINT,
    trial_until_ms BIGINT NOT NULL,
    change_number BIGINT NOT NULL
);
CREATE INDEX network_standings_changes ON network_standings (change_number);
