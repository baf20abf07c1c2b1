//! What must hold of each reader of outside input, whatever bytes it gets.
//!
//! `cargo test` tries each [`Target`] on seeded [`mutants`] of valid documents, and
//! `fuzz/run` lets libFuzzer search further.

mod mutate;
pub mod targets;

use std::env;

use fastrand::Rng;

pub use mutate::mutate;

/// A reader and its properties.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// Inputs that it accepts.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Whether it accepts these bytes. Panics if a property does not hold.
    pub check: fn(&[u8]) -> bool,
}

/// Damaged copies of `samples`, each with the seed that makes it again.
///
/// `FUZZ_SEED` sets the first seed, and `FUZZ_CASES` replaces `cases`.
pub fn mutants(samples: &[Vec<u8>], cases: u64) -> impl Iterator<Item = (u64, Vec<u8>)> {
    let setting = |name| env::var(name).ok().map(|text| text.parse().expect("a whole number"));
    let first: u64 = setting("FUZZ_SEED").unwrap_or(0);
    (first..first + setting("FUZZ_CASES").unwrap_or(cases)).map(move |seed| {
        let mut rng = Rng::with_seed(seed);
        (seed, mutate(&samples[rng.usize(..samples.len())], &mut rng))
    })
}
