//! The chain crate against the devnet.

#![allow(clippy::unwrap_used)]

mod clock;
mod decode;
mod failover;
mod fate;
mod registry;
mod rpc;
mod submit;
mod support;
