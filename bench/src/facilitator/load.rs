//! When payments are offered, and the record of what became of them.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::{
    LEDGER, Options,
    figures::{Call, Closes, Figures},
    side::{Answer, Payment, Side},
};

/// The steady load as a share of what the channels can carry, so that a backlog forms.
const STEADY_PERCENT: u32 = 120;
/// Single payments start this long after a close, when the one before has been answered.
const SINGLES_FROM: Duration = Duration::from_millis(1200);
/// Their starts are spread evenly over this, so that they meet every phase of a 1 s poll.
const SINGLES_SPREAD: Duration = Duration::from_secs(3);

/// In the order in which they run, which warms Node's compiler before the burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Load {
    /// One payment at a time
    Single,
    /// Evenly spaced payments, a fifth more than the channels can carry
    Steady,
    /// Every payment at once
    Burst,
}

/// One payment, as its seller saw it.
struct Exchange {
    offered: Instant,
    answered: Instant,
    answer: Answer,
}

impl Load {
    pub fn label(self, options: &Options) -> String {
        match self {
            Self::Single => "One at a time".to_owned(),
            Self::Steady => format!("Steady, {} a ledger", steady_per_ledger(options)),
            Self::Burst => format!("{} at once", options.burst),
        }
    }

    pub async fn put_on(self, side: &Side, options: &Options) -> Result<Figures> {
        self.measure(side, options).await.with_context(|| side.name)
    }

    async fn measure(self, side: &Side, options: &Options) -> Result<Figures> {
        let count = match self {
            Self::Single => options.singles,
            Self::Steady => steady_per_ledger(options) * options.steady_ledgers,
            Self::Burst => options.burst,
        };
        let payments = side.sign(count).await?;
        let devnet = &side.devnet;
        let first = devnet.latest_ledger() + 1;
        devnet.wait_for_ledger(first).await;

        let closes = Mutex::new(Closes::from([(first, Instant::now())]));
        let note_closes = async {
            for sequence in first + 1.. {
                devnet.wait_for_ledger(sequence).await;
                closes.lock().insert(sequence, Instant::now());
            }
        };
        let requests_before = devnet.rpc_requests();
        let offer = async {
            let exchanges = self.offer(side, &payments, options, &closes).await?;
            let rpc_requests = devnet.rpc_requests() - requests_before;
            // A payment that was refused, but sent, must get its chance to land.
            while devnet.pending() > 0 {
                devnet.wait_for_ledger(devnet.latest_ledger() + 1).await;
            }
            anyhow::Ok((exchanges, rpc_requests))
        };
        let (exchanges, rpc_requests) = tokio::select! {
            biased;
            () = note_closes => unreachable!("ledgers go on"),
            offered = offer => offered?,
        };
        let calls = check_against_ledger(side, &payments, exchanges)?;
        Ok(Figures::of(&calls, &closes.lock(), rpc_requests, options.channels as usize))
    }

    async fn offer(
        self,
        side: &Side,
        payments: &[Payment],
        options: &Options,
        closes: &Mutex<Closes>,
    ) -> Result<Vec<Exchange>> {
        let exchange = async |payment: &Payment, at: Instant| {
            sleep_until(at).await;
            let offered = Instant::now();
            let answer = side.pay(payment).await?;
            anyhow::Ok(Exchange { offered, answered: Instant::now(), answer })
        };
        let gap = match self {
            Self::Single => SINGLES_SPREAD / options.singles,
            Self::Steady => LEDGER / steady_per_ledger(options),
            Self::Burst => Duration::ZERO,
        };
        let (start, spaced) = (Instant::now(), payments.iter().zip((0..).map(|n| gap * n)));
        if self != Self::Single {
            return try_join_all(spaced.map(|(payment, delay)| exchange(payment, start + delay)))
                .await;
        }
        let mut exchanges = Vec::new();
        for (payment, delay) in spaced {
            let latest_close = closes.lock().values().next_back().copied().unwrap_or(start);
            exchanges.push(exchange(payment, latest_close + SINGLES_FROM + delay).await?);
        }
        Ok(exchanges)
    }
}

fn steady_per_ledger(options: &Options) -> u32 {
    (options.channels * STEADY_PERCENT).div_ceil(100)
}

/// Every success must name its payer's transfer, and no refused payment may have moved money.
fn check_against_ledger(
    side: &Side,
    payments: &[Payment],
    exchanges: Vec<Exchange>,
) -> Result<Vec<Call>> {
    let transfers = side.devnet.transfers();
    let by_payer: HashMap<_, _> = transfers.iter().map(|made| (made.from, made)).collect();
    let check = |(payment, Exchange { offered, answered, answer }): (&Payment, _)| {
        let made = by_payer.get(&payment.payer);
        let hash = made.map(|made| made.hash);
        ensure!(answer.as_ref().ok() == hash.as_ref(), "answered {answer:?}, but paid by {hash:?}");
        let ledger = made.map(|made| made.ledger);
        Ok(Call { offered, answered, ledger, refusal: answer.err() })
    };
    payments.iter().zip(exchanges).map(check).collect()
}
