//! The real `paid-service` process: killed, stopped, crowded and replicated.
//!
//! The store is SQLite, or PostgreSQL if `TEST_DATABASE_URL` is set.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod crashes;
mod interruptions;
mod operation;
mod replicas;
mod world;
