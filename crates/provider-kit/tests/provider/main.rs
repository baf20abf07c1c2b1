//! The provider as buyers meet it: over HTTP, with signed payments, on the devnet.
//!
//! This is also the contract of the job store: with `TEST_DATABASE_URL` set, it runs on PostgreSQL.
#![allow(clippy::unwrap_used)]

mod jobs;
mod payments;
mod requests;
mod settlement;
mod starting;
mod world;
