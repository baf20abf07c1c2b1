//! The verifier against real providers on the devnet.

#![allow(clippy::unwrap_used)]

#[cfg(feature = "cli")]
mod command;
mod evidence;
mod paid;
mod unpaid;
#[cfg(all(unix, feature = "cli"))]
mod watch;
mod world;
