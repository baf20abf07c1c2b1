//! The provider as buyers meet it: over HTTP, with signed payments, on the devnet.
#![allow(clippy::unwrap_used)]

mod jobs;
mod payments;
mod requests;
mod settlement;
mod starting;
mod world;
