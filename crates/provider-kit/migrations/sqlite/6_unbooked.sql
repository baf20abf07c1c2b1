-- Jobs that changed in a process without their bookkeeper, until one that has it catches up.
CREATE TABLE job_unbooked (
    job       INTEGER PRIMARY KEY,
    -- 1 if the bookkeeper has yet to hear that the job finished
    is_finish INTEGER NOT NULL CHECK (is_finish IN (0, 1))
) STRICT;
