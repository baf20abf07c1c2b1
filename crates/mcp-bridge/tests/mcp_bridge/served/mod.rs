//! The bridge as it is reached from outside: HTTP, the binary, and other people's clients.

mod access;
#[cfg(feature = "cli")]
mod binary;
mod market;
#[cfg(feature = "cli")]
mod official;
mod passthrough;
