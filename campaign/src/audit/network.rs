//! The provider network's books, worked out again from the jobs that it delivered.

use super::{Report, Verdict, jobs::Run};
use crate::evidence::{Buyer, CreditAccount, Provider, Purchase};

const CENT: i128 = 100_000;
const WHOLE_BPS: i128 = 10_000;

pub(super) fn check(run: &Run<'_>, report: &mut Report) {
    let delivered = run.jobs.values().filter(|job| job.succeeded());
    let sold: Vec<_> = (delivered.filter(|job| job.is_paid() || job.uses_credits()))
        .filter_map(|job| job.purchase)
        .collect();
    for provider in &run.evidence.network.providers {
        payouts_match_earnings(run, provider, &sold, report);
    }
    for account in &run.evidence.network.credit_accounts {
        credits_add_up(account, &sold, report);
    }
}

fn payouts_match_earnings(
    run: &Run<'_>,
    provider: &Provider,
    sold: &[&Purchase],
    report: &mut Report,
) {
    let sales = sold.iter().filter(|sale| sale.provider.as_ref() == Some(&provider.id));
    let share = |sale: &&Purchase| provider.price.min(sale.price) * provider.share_bps / WHOLE_BPS;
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
