-- Rows are never deleted, so a registration's number (seq) is never used again.
CREATE TABLE network_providers (
    seq BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    provider_id TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('pending', 'active', 'suspended', 'removed')),
    -- Rises with every write, in the order of commits. Replicas follow it.
    change_number BIGINT NOT NULL UNIQUE,
    record TEXT NOT NULL
);
CREATE UNIQUE INDEX network_providers_present ON network_providers (provider_id)
    WHERE status <> 'removed';
CREATE INDEX network_providers_by_id ON network_providers (provider_id, seq);
CREATE INDEX network_providers_pending ON network_providers (seq) WHERE status = 'pending';

-- Opens only under the secret that the store was first used with.
CREATE TABLE network_key_check (
    only_row BIGINT PRIMARY KEY CHECK (only_row = 1),
    sealed BYTEA NOT NULL
);
