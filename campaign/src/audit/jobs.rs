//! Joins purchases, requests, journals and transfers into one story for each job.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    ledger::{Ledger, Transfer},
    payment::Payment,
};
use crate::evidence::{Buyer, Evidence, Exchange, Provider, Purchase};

pub(super) struct Run<'a> {
    pub evidence: &'a Evidence,
    pub ledger: &'a Ledger,
    /// By id. A job whose id was the seller's to choose, and never came out, is under its marker.
    pub jobs: BTreeMap<&'a str, Job<'a>>,
}

#[derive(Default)]
pub(super) struct Job<'a> {
    /// `None` for a job that no buyer asked for, such as one made to replay a payment.
    pub purchase: Option<&'a Purchase>,
    /// What its buyer signed for it.
    pub payments: BTreeSet<Payment>,
    /// Those that landed.
    pub charges: Vec<&'a Transfer>,
    pub refunds: Vec<&'a Transfer>,
    /// Whether it was offered another job's payment.
    pub is_replay: bool,
    /// Views that left the seller, whether or not they arrived.
    pub served: Vec<&'a Value>,
    /// Views that its buyer got.
    pub told: Vec<&'a Value>,
    /// Its entry in the wallet's journal at the end.
    pub journal: Option<&'a Value>,
    /// The answer that holds a token of the seller's own making.
    pub token_answer: Option<&'a Exchange>,
    /// Whether the seller asked a facilitator to settle its payment.
    pub was_offered: bool,
    /// Whether its work reached the API behind the seller.
    pub was_attempted: bool,
}

impl<'a> Run<'a> {
    pub fn piece_together(evidence: &'a Evidence, ledger: &'a Ledger) -> Result<Self> {
        let mut run = Self { evidence, ledger, jobs: BTreeMap::new() };
        run.add_exchanges()?;
        run.add_what_buyers_saw()?;
        run.add_what_sellers_did()?;
        run.add_transfers();
        Ok(run)
    }

    fn add_exchanges(&mut self) -> Result<()> {
        let purchases = self.evidence.purchases.iter();
        let by_input: HashMap<_, _> = purchases.map(|it| ((&it.seller, &it.input), it)).collect();
        let exchanges = &self.evidence.exchanges;
        let with_token = exchanges.iter().filter(|it| it.answer["jobToken"].is_string());
        let chosen_ids: HashMap<_, _> = with_token.map(|it| (&it.input, &it.job_id)).collect();
        for exchange in exchanges {
            let input = serde_json::from_str::<Value>(&exchange.input).unwrap_or_default();
            let purchase = by_input.get(&(&exchange.seller, &input)).copied();
            let id = (exchange.job_id.as_ref())
                .or_else(|| chosen_ids.get(&exchange.input)?.as_ref())
                .or_else(|| exchange.payment.as_ref().and(purchase).map(|it| &it.marker));
            let Some(id) = id else { continue };
            let job = self.jobs.entry(id).or_default();
            if exchange.answer["jobId"].is_string() && exchange.answer["status"].is_string() {
                job.served.push(&exchange.answer);
            }
            if exchange.replayed {
                job.is_replay = true;
                continue;
            }
            if exchange.answer["jobToken"].is_string() {
                job.token_answer = Some(exchange);
            }
            job.purchase = job.purchase.or(purchase);
            if let Some(header) = &exchange.payment {
                let payment = Payment::in_header(header);
                job.payments.insert(payment.with_context(|| format!("job {id}'s payment"))?);
            }
        }
        Ok(())
    }

    fn add_what_buyers_saw(&mut self) -> Result<()> {
        let id_in = |view: &'a Value| view["jobId"].as_str().context("a buyer's job has no jobId");
        for purchase in &self.evidence.purchases {
            for told in &purchase.told {
                let job = self.jobs.entry(id_in(&told.view)?).or_default();
                job.purchase = Some(purchase);
                job.told.push(&told.view);
            }
        }
        for entry in self.evidence.wallets.iter().flat_map(|wallet| &wallet.journal) {
            let job = self.jobs.entry(id_in(entry)?).or_default();
            job.journal = Some(entry);
            job.told.extend(entry.get("view").filter(|view| view.is_object()));
        }
        Ok(())
    }

    fn add_what_sellers_did(&mut self) -> Result<()> {
        let settling = self.evidence.settling.iter().map(|it| Payment::in_envelope(it));
        let settling: HashSet<_> = settling.collect::<Result<_>>().context("a seller's /settle")?;
        let mut by_marker = HashMap::<_, Vec<_>>::new();
        for job in self.jobs.values_mut() {
            job.was_offered = job.payments.iter().any(|payment| settling.contains(payment));
            if let Some(purchase) = job.purchase.filter(|_| !job.payments.is_empty()) {
                by_marker.entry(&purchase.marker).or_default().push(job);
            }
        }
        // The API sees only the marker, which cannot tell two tries at one purchase apart.
        for marker in &self.evidence.attempts {
            if let Some([job]) = by_marker.get_mut(marker).map(Vec::as_mut_slice) {
                job.was_attempted = true;
            }
        }
        Ok(())
    }

    fn add_transfers(&mut self) {
        let mut by_payment = HashMap::<_, Vec<_>>::new();
        let mut by_memo = HashMap::<_, Vec<_>>::new();
        let mut by_receiver = HashMap::<_, Vec<_>>::new();
        for transfer in &self.ledger.transfers {
            by_payment.entry(transfer.payment.as_ref()).or_default().push(transfer);
            by_memo.entry(transfer.memo_hash).or_default().push(transfer);
            by_receiver.entry(&transfer.to).or_default().push(transfer);
        }
        for (id, job) in &mut self.jobs {
            for payment in &job.payments {
                job.charges.extend(by_payment.get(&Some(payment)).into_iter().flatten());
            }
            let refunds = match job.purchase.map(|purchase| &purchase.buyer) {
                Some(Buyer::Plain(address)) if job.served.is_empty() => by_receiver.remove(address),
                _ => by_memo.remove(&Some(refund_memo(id))),
            };
            job.refunds = refunds.unwrap_or_default();
        }
    }

    pub fn payouts_to(&self, provider: &Provider) -> impl Iterator<Item = &Transfer> {
        self.ledger.transfers.iter().filter(|transfer| transfer.to == provider.payout_address)
    }
}

impl<'a> Job<'a> {
    pub fn is_paid(&self) -> bool {
        !self.charges.is_empty()
    }

    pub fn uses_credits(&self) -> bool {
        self.purchase.is_some_and(|purchase| matches!(purchase.buyer, Buyer::Credits(_)))
    }

    pub fn is_plain(&self) -> bool {
        self.purchase.is_some_and(|purchase| matches!(purchase.buyer, Buyer::Plain(_)))
    }

    /// Whether the seller wrote its answer to a plain buyer, and that never arrived.
    pub fn token_was_lost_on_the_way(&self) -> bool {
        self.is_plain() && self.token_answer.is_some() && self.told.is_empty()
    }

    /// Whether all that was charged went back to whoever paid it.
    pub fn is_refunded(&self) -> bool {
        let is_returned = |charge: &&Transfer| {
            self.refunds.iter().any(|it| (&it.to, it.amount) == (&charge.from, charge.amount))
        };
        self.is_paid() && self.charges.iter().all(is_returned)
    }

    pub fn views(&self) -> impl Iterator<Item = &'a Value> {
        self.served.iter().chain(&self.told).copied()
    }

    pub fn succeeded(&self) -> bool {
        self.views().any(|view| view["status"] == "succeeded")
    }
}

pub(super) fn refund_memo(job_id: &str) -> [u8; 32] {
    Sha256::digest(format!("refund:{job_id}")).into()
}
