//! The facilitator on a devnet, with really signed payments and ledgers closed by hand.
#![allow(clippy::unwrap_used)]

#[cfg(all(unix, feature = "cli"))]
mod command;
mod contract_accounts;
mod faults;
mod fees;
mod http;
mod load;
mod restart;
mod settle;
mod support;
mod verify;
