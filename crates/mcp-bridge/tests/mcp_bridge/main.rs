//! The bridge against real providers on the devnet.

#![allow(clippy::unwrap_used)]

mod paying;
mod served;
