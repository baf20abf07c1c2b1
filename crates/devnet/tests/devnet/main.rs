//! The devnet as its users see it: raw JSON-RPC, and XDR built without this workspace's help.
#![allow(clippy::unwrap_used)]

mod admission;
mod classic;
#[cfg(feature = "cli")]
mod command;
mod contracts;
mod facilitator;
mod faults;
mod fees;
mod funding;
mod history;
mod lifecycle;
mod payments;
mod registries;
mod support;
