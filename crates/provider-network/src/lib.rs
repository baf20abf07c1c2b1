//! One paid endpoint, many providers, exact revenue share.
//!
//! A provider registers a plain `/execute` URL. The [`Network`] sells its tools, routes calls to
//! it with failover, and pays it its share in USDC on Stellar.

pub mod api;
pub mod audit;
#[cfg(feature = "cli")]
pub mod cli;
pub mod config;
mod contract;
pub mod credits;
pub mod directory;
pub mod ens;
pub mod ledger;
mod network;
mod options;
mod pages;
pub mod payouts;
pub mod providers;
pub mod receipts;
mod report;
pub mod routing;
pub mod secrets;
pub mod shop;
pub mod usd;

pub use crate::{
    config::Config,
    directory::Directory,
    network::{Network, Parts, StartError},
    options::Options,
};
