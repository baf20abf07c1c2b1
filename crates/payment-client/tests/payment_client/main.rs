//! The payment client against a real provider on the devnet, with faults between them.

#![allow(clippy::unwrap_used)]

mod lies;
mod pay;
mod proxy;
mod quote;
mod recover;
mod world;
