//! Clients and servers against each other and against raw sockets, all on loopback.
#![allow(clippy::unwrap_used)]

mod client;
mod guard;
mod operations;
mod server;
mod support;
