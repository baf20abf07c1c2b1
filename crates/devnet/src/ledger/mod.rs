//! The ledger and its rules. Nothing here does I/O or reads a clock.

pub mod accounts;
mod classic;
pub mod close;
pub mod events;
pub mod genesis;
pub mod host;
pub mod queue;
pub mod registries;
mod resources;
pub mod rules;
pub mod simulate;
pub mod state;
pub mod transaction;
