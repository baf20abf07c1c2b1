//! The chain crate against the devnet.

#![allow(clippy::unwrap_used)]

mod audit;
mod clock;
mod decode;
mod failover;
mod fate;
mod payout;
mod registration;
mod registry;
mod rpc;
mod site;
#[cfg(unix)]
mod source;
mod submit;
mod support;
