//! The network's books: double entry, in USDC base units, append-only.
//!
//! ```text
//!                    debit       credit
//! x402 call          Holdings    Earned (the share), Revenue (the rest)
//! credits bought     Holdings    Credits
//! credit call        Credits     Earned (the share), Revenue (the rest)
//! payout held        Earned      Pending
//! payout confirmed   Pending     Holdings
//! payout released    Pending     Earned
//! ```
//!
//! Money that is owed back to a buyer is in no account: the engine's
//! [`Books`](stellar_agent_provider_kit::Books) list it. Every function here runs inside the
//! caller's transaction.

mod balances;
mod earnings;
mod entry;
mod keeper;
mod money;
mod payouts;
mod totals;

use stellar_agent_database::{DatabaseError, Migrations};

pub use self::{
    balances::{Balance, Day, balance, balances, days, top_earners},
    entry::{Account, Booked, Entry, Share, Subject, entries, entries_of_sale, sales_of},
    keeper::{Keeper, is_kept},
    money::{UNITS_PER_CENT, cents, units, whole_cents},
    payouts::{confirm_payout, hold_payout, release_payout},
    totals::{Totals, discrepancies, totals},
};
pub(crate) use self::{
    balances::{DAY_MS, debts},
    earnings::routes,
    money::{at_least_zero, signed_usdc},
};

/// The tables of the ledger and of credit accounts.
pub const MIGRATIONS: Migrations = Migrations {
    component: "network_ledger",
    sqlite: &[include_str!("../../migrations/sqlite/ledger_1.sql")],
    postgres: &[include_str!("../../migrations/postgres/ledger_1.sql")],
};

type Result<T> = std::result::Result<T, DatabaseError>;

fn corrupt(what: &str) -> DatabaseError {
    DatabaseError::Corrupt(format!("the ledger's {what}"))
}
