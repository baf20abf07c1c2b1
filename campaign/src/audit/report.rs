//! What the auditor found.

use std::{collections::BTreeMap, fmt};

use serde::{Serialize, Serializer};

/// One fault tends to break many jobs in the same way. The JSON has them all.
const SHOWN_PER_VERDICT: usize = 5;

/// A broken promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// A buyer signed or paid more than one price for one purchase.
    DoubleCharge,
    /// A buyer paid, and has neither the right output nor its money back.
    LostResult,
    /// A buyer was told that it was not charged, and it was.
    FalseNotCharged,
    /// An output, upfront work or the word "paid" has no transfer of its own behind it.
    UnpaidOutput,
    /// A wallet went past a limit.
    BudgetOverrun,
    /// More was paid out or refunded than was owed.
    DoublePayout,
    /// The last sweep left a provider a cent or more short.
    ShortPayout,
    /// A log holds a key, a token or a signed payment.
    LoggedSecret,
}

impl Verdict {
    /// Its name in reports, and in the names of the patches in `guards/`.
    pub fn name(self) -> &'static str {
        match self {
            Self::DoubleCharge => "double-charge",
            Self::LostResult => "lost-result",
            Self::FalseNotCharged => "false-not-charged",
            Self::UnpaidOutput => "unpaid-output",
            Self::BudgetOverrun => "budget-overrun",
            Self::DoublePayout => "double-payout",
            Self::ShortPayout => "short-payout",
            Self::LoggedSecret => "logged-secret",
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// One case of a broken promise.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// Which promise.
    pub verdict: Verdict,
    /// The job, wallet, provider or file, and what is wrong with it.
    pub detail: String,
}

/// How much was checked. A clean report of a run that sold nothing proves nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Purchases that were tried.
    pub purchases: usize,
    /// Jobs whose payment is on the ledger.
    pub paid_jobs: usize,
    /// Jobs that were delivered for credits.
    pub credit_jobs: usize,
    /// Jobs whose payment was sent to a seller and never landed.
    pub expired_payments: usize,
    /// Paid jobs whose buyer brought no token.
    pub plain_jobs: usize,
    /// Those of them whose answer was lost after the seller wrote it. No promise covers these.
    pub tokens_lost_on_the_way: usize,
    /// Jobs that another provider delivered than the one whose offer was bought.
    pub failovers: usize,
    /// Jobs whose price went back to the buyer.
    pub refunds: usize,
    /// Transfers to the network's providers.
    pub payouts: usize,
    /// All USDC transfers.
    pub transfers: usize,
}

/// The audit of one run.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// The run's seed.
    pub seed: u64,
    /// How much was checked.
    pub totals: Totals,
    /// Empty if every promise held.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Whether every promise held.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    pub(super) fn find(&mut self, verdict: Verdict, detail: String) {
        self.findings.push(Finding { verdict, detail });
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Totals {
            purchases,
            paid_jobs,
            credit_jobs,
            expired_payments,
            plain_jobs,
            tokens_lost_on_the_way,
            failovers,
            refunds,
            payouts,
            transfers,
        } = self.totals;
        writeln!(
            f,
            "Audited {purchases} purchases against {transfers} transfers: {paid_jobs} paid jobs, \
             {credit_jobs} credit jobs, {expired_payments} expired payments, {refunds} refunds, \
             {payouts} payouts, {failovers} failovers.\n\
             Paid without a token: {plain_jobs}, of which the answer was lost on its way: \
             {tokens_lost_on_the_way}."
        )?;
        let mut by_verdict = BTreeMap::<_, Vec<_>>::new();
        for finding in &self.findings {
            by_verdict.entry(finding.verdict).or_default().push(&finding.detail);
        }
        for (verdict, details) in by_verdict {
            writeln!(f, "{}: {} found", verdict.name(), details.len())?;
            details.iter().take(SHOWN_PER_VERDICT).try_for_each(|it| writeln!(f, "  {it}"))?;
        }
        match self.findings.len() {
            0 => write!(f, "Every promise held."),
            count => write!(f, "{count} findings with seed {}.", self.seed),
        }
    }
}
