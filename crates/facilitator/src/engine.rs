//! What all settlements share: its start, its upkeep and its status.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stellar_agent_chain::{Keypair, LedgerClock, Rpc};
use stellar_agent_database::DatabaseError;
use stellar_agent_transport::Causes;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::budget::{Budget, today};
use crate::channels::Channels;
use crate::checks::require;
use crate::claims::{Claims, Identity};
use crate::flight::Flight;
use crate::funds::{Funds, Waiters};
use crate::provision::ACCOUNT_RESERVE;
use crate::rates::PayerRates;
use crate::refusal::Failure;
use crate::status::Vitals;
use crate::store::{Store, Unfinished};
use crate::verify::{Node, Verified};
use crate::watcher::Watcher;
use crate::{Problem, Settings, StartError, Status, settle};

/// How often the fee balance is read, and old records are dropped.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(30);
/// The stroops that a plain transfer takes. It stands in until a payment has been priced.
const TYPICAL_FEE: u32 = 35_000;
/// How far a node may be behind the store and still be on its chain: ten minutes of ledgers.
const MAX_NODE_LAG_LEDGERS: u32 = 120;

pub(crate) struct Engine {
    pub settings: Settings,
    pub fee_payer: Keypair,
    pub node: Node,
    pub store: Store,
    pub channels: Arc<Channels>,
    pub claims: Claims,
    pub verified: Verified,
    pub watcher: Watcher,
    pub budget: Mutex<Budget>,
    pub funds: Mutex<Funds>,
    pub vitals: Mutex<Vitals>,
    pub rates: Mutex<PayerRates>,
    /// Payments that wait for their payer's others.
    pub waiters: Waiters,
    /// Once cancelled, no new transaction is made.
    pub closing: CancellationToken,
    /// Ends every task.
    pub stop: CancellationToken,
    pub settlements: TaskTracker,
}

impl Engine {
    pub async fn start(
        rpc: Rpc,
        fee_payer: Keypair,
        channels: Vec<Keypair>,
        settings: Settings,
    ) -> Result<Arc<Self>, StartError> {
        settings.check()?;
        let channels = Channels::new(channels)?;
        let store = Store::open(&settings.store, rpc.network()).await?;
        rpc.check_network().await?;
        let account = rpc.account(fee_payer.account()).await?;
        let account = account.ok_or(StartError::NoFeePayer(fee_payer.account()))?;
        let (fee_balance, chain) = (account.balance, account.latest_ledger);
        let (day, unfinished) = (today(), store.unfinished().await?);
        let stored = unfinished.iter().map(|it| it.since_ledger).max().unwrap_or(0);
        require(
            stored.saturating_sub(chain) <= MAX_NODE_LAG_LEDGERS,
            StartError::StoreAhead { stored, chain },
        )?;
        let budget = Budget::new(settings.daily_budget, day, store.fees_paid(day).await?);
        let rates = PayerRates::new(settings.payer_rate_limit);
        let node = Node::new(rpc, settings.extra_expiry_ledgers);

        let engine = Arc::new(Self {
            settings,
            fee_payer,
            node,
            store,
            channels,
            claims: Claims::default(),
            verified: Verified::default(),
            watcher: Watcher::default(),
            budget: Mutex::new(budget),
            funds: Mutex::default(),
            vitals: Mutex::new(Vitals { fee_balance, ..Vitals::default() }),
            rates: Mutex::new(rates),
            waiters: Waiters::default(),
            closing: CancellationToken::new(),
            stop: CancellationToken::new(),
            settlements: TaskTracker::new(),
        });
        engine.resume(unfinished);
        engine.publish();
        let shared = Arc::clone(&engine);
        tokio::spawn(engine.stop.clone().run_until_cancelled_owned(async move {
            tokio::join!(shared.watcher.run(&shared.node), shared.keep_up());
        }));
        Ok(engine)
    }

    /// Gives each transaction of an earlier process back what it held.
    fn resume(self: &Arc<Self>, unfinished: Vec<Unfinished>) {
        let mut leases = HashMap::new();
        for Unfinished { payment, transaction, since_ledger } in unfinished {
            let Ok((ticket, Some(duty))) = self.claims.join_or_open(&Identity::of(&payment)) else {
                continue;
            };
            duty.sending(transaction.hash());
            let source = transaction.source();
            let lease =
                leases.entry(source).or_insert_with(|| self.channels.take(source).map(Arc::new));
            let (authorization, lease) = (payment.authorization(), lease.clone());
            let flight = Flight { transaction, authorization, since_ledger, lease };
            self.budget.lock().resume(flight.max_fee());
            self.funds.lock().resume(&authorization.transfer);
            drop(ticket);
            self.spawn(settle::resume(Arc::clone(self), payment, flight, duty));
        }
    }

    pub fn spawn(&self, settlement: impl Future<Output = ()> + Send + 'static) {
        self.settlements.spawn(self.stop.clone().run_until_cancelled_owned(settlement));
    }

    async fn keep_up(&self) {
        loop {
            sleep(UPKEEP_INTERVAL).await;
            let account = self.node.rpc.account(self.fee_payer.account()).await;
            self.vitals.lock().is_rpc_failing = account.is_err();
            if let Ok(account) = account {
                self.vitals.lock().fee_balance = account.map_or(0, |account| account.balance);
            }
            if let Some(clock) = self.node.running_clock() {
                self.funds.lock().prune(clock.latest().sequence);
            }
            self.rates.lock().prune(Instant::now());
            let pruned = self.stored(self.store.prune(today()).await);
            self.vitals.lock().is_store_failing = pruned.is_err();
            self.publish();
        }
    }

    /// Passes on the store's answer. A failure shows in the status until the next upkeep.
    pub fn stored<T>(&self, result: Result<T, DatabaseError>) -> Result<T, DatabaseError> {
        result.inspect_err(|error| {
            tracing::error!(error = %Causes(error), "cannot use the store");
            self.vitals.lock().is_store_failing = true;
        })
    }

    /// Whether the budget and the fee payer's balance have room for a payment that may cost `fee`.
    pub fn can_afford(&self, fee: u64) -> Result<(), Failure> {
        self.vitals.lock().latest_fee = Some(fee);
        self.budget.lock().allows(fee, today())?;
        let spendable = self.vitals.lock().fee_balance.saturating_sub(ACCOUNT_RESERVE);
        require(spendable.saturating_sub_unsigned(fee) >= 0, Failure::FEE_BALANCE_LOW)
    }

    pub fn status(&self) -> Status {
        let Settings { max_fee, daily_budget, .. } = self.settings;
        let (vitals, (free_channels, queued)) = (*self.vitals.lock(), self.channels.census());
        let spent_today = self.budget.lock().spent(today());
        let fee = vitals.latest_fee.unwrap_or(TYPICAL_FEE.min(max_fee).into());
        let is_rpc_down =
            self.node.running_clock().map_or(vitals.is_rpc_failing, LedgerClock::is_stale);
        let problems = [
            (self.closing.is_cancelled(), Problem::ShuttingDown),
            (vitals.is_store_failing, Problem::StoreFailing),
            (is_rpc_down, Problem::RpcDown),
            (vitals.fee_balance < ACCOUNT_RESERVE + i64::from(max_fee), Problem::FeeBalanceLow),
            (daily_budget.saturating_sub(spent_today) < fee, Problem::BudgetSpent),
        ];
        Status {
            channels: self.channels.accounts().len(),
            free_channels,
            queued: queued + self.waiters.count(),
            fee_balance: vitals.fee_balance,
            spent_today,
            daily_budget,
            settle_seconds: vitals.settle_seconds,
            problem: problems.into_iter().find_map(|(holds, problem)| holds.then_some(problem)),
        }
    }

    pub fn publish(&self) {
        self.status().publish();
    }
}
