//! The provider as buyers meet it: over HTTP, with signed payments, on the devnet.
//!
//! This is also the contract of the job store: with `TEST_DATABASE_URL` set, it runs on PostgreSQL.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod capacity;
mod discovery;
mod embedding;
mod files;
mod jobs;
mod payments;
mod recovery;
mod requests;
mod retention;
mod settlement;
mod starting;
mod unclaimed;
mod world;
