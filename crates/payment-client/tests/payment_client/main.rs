//! The payment client against a real provider on the devnet, with faults between them.

#![allow(clippy::unwrap_used)]

#[cfg(feature = "cli")]
mod binary;
#[cfg(feature = "cli")]
mod command;
mod field;
mod lies;
mod pay;
mod proxy;
mod purse;
mod quote;
mod recover;
mod resource;
mod search;
mod spending;
mod world;
