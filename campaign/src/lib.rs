//! A fault campaign: the real binaries trade on the devnet while a seeded schedule breaks things,
//! and an auditor then checks the money promises against the ledger.

pub mod audit;
mod buyers;
mod campaign;
mod ending;
pub mod evidence;
mod header;
mod links;
mod process;
mod run;
mod schedule;
mod storm;
mod supervisor;
mod workload;
mod world;

pub use campaign::{Outcome, run};
pub use run::Options;
