//! The `provider-kit` binary, run as a user runs it.
#![allow(clippy::unwrap_used)]

mod approval;
mod books;
mod dev;
mod init;
mod launch;
mod status;
mod story;
mod usage;
pub mod world;
