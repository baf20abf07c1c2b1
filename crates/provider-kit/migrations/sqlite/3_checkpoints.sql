-- How far a repeatable job has come, in the words of its handler.
ALTER TABLE job_work ADD COLUMN checkpoint TEXT;
