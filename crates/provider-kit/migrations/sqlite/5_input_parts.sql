-- What follows `job_work.input` in a large input.
CREATE TABLE job_input_parts (
    seq   INTEGER NOT NULL REFERENCES job_work (seq) ON DELETE CASCADE,
    part  INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (seq, part)
) STRICT;
