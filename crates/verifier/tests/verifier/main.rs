//! The verifier against real providers on the devnet.

#![allow(clippy::unwrap_used)]

mod paid;
mod unpaid;
#[cfg(all(unix, feature = "cli"))]
mod watch;
mod world;
