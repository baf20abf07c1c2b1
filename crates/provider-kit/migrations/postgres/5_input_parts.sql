-- What follows `job_work.input` in a large input.
CREATE TABLE job_input_parts (
    seq   BIGINT NOT NULL REFERENCES job_work (seq) ON DELETE CASCADE,
    part  BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (seq, part)
);
