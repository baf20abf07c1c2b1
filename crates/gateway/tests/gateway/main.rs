//! The gateway as its operator and its buyers meet it.
#![allow(clippy::unwrap_used)]

#[cfg(all(unix, feature = "cli"))]
mod command;
mod config;
mod reload;
mod saved_files;
mod upstream;
mod world;
