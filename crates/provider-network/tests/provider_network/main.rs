//! The network as its users meet it: over HTTP, with signed payments, on the devnet.
//!
//! With `TEST_DATABASE_URL` set, it runs on PostgreSQL.
#![allow(clippy::unwrap_used)]

mod access;
mod activation;
mod commands;
mod credits;
mod ledger;
mod pages;
mod payouts;
mod registration;
mod routing;
mod serve;
mod shop;
mod story;
mod terms;
mod trust;
pub mod world;
