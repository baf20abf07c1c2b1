//! The provider network's books, worked out again from the jobs that it delivered.

use std::collections::HashMap;

use super::{
    Report, Verdict,
    jobs::{Job, Run},
};
use crate::evidence::{Buyer, CreditAccount, Provider, Purchase};

const CENT: i128 = 100_000;
const WHOLE_BPS: i128 = 10_000;

/// A job whose price the seller keeps.
pub(super) struct Sale<'a> {
    pub purchase: &'a Purchase,
    /// The provider that did the work, whoever's offer was bought.
    pub delivered_by: Option<&'a String>,
}

pub(super) fn sales<'a>(run: &Run<'a>) -> Vec<Sale<'a>> {
    let deliveries = run.evidence.deliveries.iter();
    let providers: HashMap<_, _> =
        deliveries.filter_map(|it| Some((&it.marker, it.provider.as_ref()?))).collect();
    let is_sold = |job: &&Job<'_>| {
        (job.succeeded() || job.token_was_lost_on_the_way())
            && (job.uses_credits() || (job.is_paid() && !job.is_refunded()))
    };
    let sold = run.jobs.values().filter(is_sold).filter_map(|job| job.purchase);
    sold.map(|purchase| Sale { purchase, delivered_by: providers.get(&purchase.marker).copied() })
        .collect()
}

pub(super) fn check(run: &Run<'_>, report: &mut Report) {
    let sales = sales(run);
    for provider in &run.evidence.network.providers {
        let own = sales.iter().filter(|sale| sale.delivered_by == Some(&provider.id));
        payouts_match_earnings(run, provider, own.map(|sale| sale.purchase), report);
    }
    let sold: Vec<_> = sales.iter().map(|sale| sale.purchase).collect();
    for account in &run.evidence.network.credit_accounts {
        credits_add_up(account, &sold, report);
    }
}

fn payouts_match_earnings<'a>(
    run: &Run<'_>,
    provider: &Provider,
    sales: impl Iterator<Item = &'a Purchase>,
    report: &mut Report,
) {
    let share = |sale: &Purchase| provider.price.min(sale.price) * provider.share_bps / WHOLE_BPS;
    let earned: i128 = sales.map(share).sum();
    let paid: i128 = run.payouts_to(provider).map(|payout| payout.amount).sum();
    let detail = format!("provider {}: earned {earned}, and was paid {paid}", provider.id);
    if paid > earned {
        report.find(Verdict::DoublePayout, detail);
    } else if earned - paid >= CENT {
        report.find(Verdict::ShortPayout, detail);
    }
}

fn credits_add_up(account: &CreditAccount, sold: &[&Purchase], report: &mut Report) {
    let CreditAccount { key_hash, balance, reserved } = account;
    let change = |sale: &&Purchase| match (&sale.credits_for, &sale.buyer) {
        (Some(gainer), _) if gainer == key_hash => sale.price,
        (_, Buyer::Credits(spender)) if spender == key_hash => -sale.price,
        _ => 0,
    };
    let due: i128 = sold.iter().map(change).sum();
    let detail = format!("credits {key_hash}: the balance is {balance}, and should be {due}");
    if *balance < due {
        report.find(Verdict::DoubleCharge, detail);
    } else if *balance > due || due < 0 {
        report.find(Verdict::UnpaidOutput, detail);
    }
    if *reserved != 0 {
        let detail = format!("credits {key_hash}: {reserved} is still reserved");
        report.find(Verdict::LostResult, detail);
    }
}
