//! Judges a run's [evidence](crate::evidence) against the devnet's ledger.
