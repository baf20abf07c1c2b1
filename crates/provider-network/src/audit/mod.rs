//! Proves that the ledger balances, that it agrees with the chain, and that the network holds what
//! it owes. It writes nothing, and can run beside servers and sweeps.

mod books;
mod outgoing;
mod sales;
mod solvency;

use serde::Serialize;
use stellar_agent_chain::{Rpc, RpcError, Statement, StatementError};
use stellar_agent_database::{Database, DatabaseError};
use stellar_agent_protocol::{Address, Digest};
use stellar_agent_provider_kit::Books;

pub use self::solvency::{Holding, Solvency};
use crate::payouts;

/// Rows read at a time.
const PAGE: u32 = 1000;
/// Problems that are listed. The rest are only counted.
const MAX_PROBLEMS: usize = 1000;

/// What an audit reads.
#[derive(Debug)]
pub struct Audit<'a> {
    /// The network's database.
    pub database: &'a Database,
    /// The engine's sales in it.
    pub books: &'a Books,
    /// The chain.
    pub rpc: &'a Rpc,
    /// Where buyers pay.
    pub pay_to: Address,
    /// Other addresses whose USDC is the network's.
    pub reserves: &'a [Address],
    /// Transactions from the network to a provider's address that are not payouts.
    pub unrelated: &'a [Digest],
}

/// The audit could not be finished, so it proves nothing.
#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    /// The database failed.
    #[error(transparent)]
    Database(#[from] DatabaseError),
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// An account's history could not be read.
    #[error(transparent)]
    Statement(#[from] StatementError),
}

/// What an audit found.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Whether nothing is wrong.
    pub ok: bool,
    /// The ledger's entries, all of which were checked.
    pub entries: u64,
    /// The engine's sales, all of which were compared with their entries.
    pub sales: u64,
    /// Buyers' payments that the chain shows.
    pub payments_confirmed: u64,
    /// Payouts that the chain shows.
    pub payouts_confirmed: u64,
    /// Payments and payouts that are older than the node's history, and so are not proved.
    pub too_old_to_check: u64,
    /// What is held against what is owed.
    pub solvency: Solvency,
    /// How many things are wrong.
    pub problem_count: u64,
    /// The first thousand.
    pub problems: Vec<Problem>,
}

/// Something that is wrong.
#[derive(Debug, Serialize)]
pub struct Problem {
    /// Stable.
    pub code: &'static str,
    /// For people.
    pub message: String,
}

impl Report {
    fn problem(&mut self, code: &'static str, message: String) {
        self.problem_count += 1;
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(Problem { code, message });
        }
    }
}

impl Audit<'_> {
    /// Runs every check.
    pub async fn run(&self) -> Result<Report, AuditError> {
        let pay_to = self.pay_to;
        let mut accounts = self.database.read(move |tx| payouts::accounts(tx, pay_to)).await?;
        for reserve in self.reserves {
            if !accounts.contains(reserve) {
                accounts.push(*reserve);
            }
        }
        // The chain is read before the books, so each transfer on a statement already has its row.
        let received = Statement::read(self.rpc, self.pay_to, 0).await?;
        let mut sent = Vec::new();
        for account in &accounts {
            sent.extend(Statement::sent(self.rpc, *account, 0).await?.rest());
        }
        sent.retain(|(_, transfer)| !accounts.contains(&transfer.to));

        let mut report = Report::default();
        let sales = self.check_sales(&mut report, received).await?;
        self.check_books(&mut report, &sales.numbers).await?;
        let unrelated = [self.unrelated, &self.database.read(payouts::unrelated).await?].concat();
        sent.retain(|(hash, _)| !sales.refunds.contains(hash) && !unrelated.contains(hash));
        self.check_outgoing(&mut report, sent).await?;
        self.check_solvency(&mut report, &accounts).await?;
        report.ok = report.problem_count == 0;
        Ok(report)
    }
}

/// Base units as USDC, for a message.
fn usdc(units: i64) -> String {
    format!("{} USDC", crate::ledger::signed_usdc(units))
}
