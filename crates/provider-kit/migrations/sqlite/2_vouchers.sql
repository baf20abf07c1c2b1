-- The worker that has yet to send the buyer its token, and has promised to.
ALTER TABLE jobs ADD COLUMN vouched_by INTEGER;
CREATE INDEX jobs_vouched ON jobs (vouched_by) WHERE vouched_by IS NOT NULL;
