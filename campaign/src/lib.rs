//! A fault campaign: the real binaries trade on the devnet while a seeded schedule breaks things,
//! and an auditor then checks the money promises against the ledger.

pub mod audit;
pub mod evidence;
