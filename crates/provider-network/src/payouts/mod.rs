//! Pays providers what they have earned, once.
//!
//! A payout holds its amount in the ledger until it ends. One that we sign is stored with its
//! transaction before any node sees it, and only the chain ends it. One that the operator pays by
//! hand ends when the chain shows that payment, or when it is cancelled.

mod due;
mod error;
mod manual;
mod preview;
mod record;
mod routes;
mod schedule;
mod send;
mod sweep;
mod transfer;
mod unbooked;

use stellar_agent_chain::{LedgerClock, Rpc, RpcError};
use stellar_agent_database::{Database, DatabaseError, Migrations};
use stellar_agent_protocol::Address;

pub use self::{
    due::{Request, Skipped, addresses},
    error::PayoutError,
    preview::{Payable, Preview, SignerState},
    record::{Payout, PayoutStatus, Proof, history, page, recent},
    schedule::Schedule,
    sweep::Sweep,
    transfer::accounts,
    unbooked::unrelated,
};
pub(crate) use self::{routes::routes, schedule::run_forever};
pub use crate::usd::from_minor;
use crate::{Network, usd::minor};

/// The tables of payouts and their transactions.
pub const MIGRATIONS: Migrations = Migrations {
    component: "network_payouts",
    sqlite: &[include_str!("../../migrations/sqlite/payouts_1.sql")],
    postgres: &[include_str!("../../migrations/postgres/payouts_1.sql")],
};

/// Makes and ends a network's payouts. Any number may work on one database, in any process.
#[derive(Clone, Debug)]
pub struct Payouts {
    database: Database,
    clock: LedgerClock,
    pay_to: Address,
}

impl Payouts {
    /// It follows the chain for as long as it is kept.
    pub async fn new(database: Database, rpc: Rpc, pay_to: Address) -> Result<Self, RpcError> {
        Ok(Self { database, clock: LedgerClock::start(rpc).await?, pay_to })
    }

    /// Those of a running network.
    pub async fn of(network: &Network) -> Result<Self, RpcError> {
        Self::new(network.database.clone(), network.rpc.clone(), network.pay_to).await
    }
}

fn corrupt(what: &str) -> DatabaseError {
    DatabaseError::Corrupt(format!("a payout's {what}"))
}
