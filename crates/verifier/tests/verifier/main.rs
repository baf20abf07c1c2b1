//! The verifier against real providers on the devnet.

#![allow(clippy::unwrap_used)]

mod paid;
mod unpaid;
mod world;
