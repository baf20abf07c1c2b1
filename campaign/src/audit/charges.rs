//! What buyers were charged, and what they were told about it.

use std::collections::{BTreeMap, HashSet};

use super::{
    Report, Verdict, handover,
    jobs::{Job, Run},
};

pub(super) fn check(run: &Run<'_>, report: &mut Report) {
    for (id, job) in &run.jobs {
        one_price_per_job(run, id, job, report);
        not_charged_is_true(run, id, job, report);
    }
    one_job_per_purchase(run, report);
    wallets_pay_only_for_jobs(run, report);
    wallets_keep_their_limits(run, report);
    refunds_are_owed(run, report);
}

fn one_price_per_job(run: &Run<'_>, id: &str, job: &Job<'_>, report: &mut Report) {
    let (signed, landed) = (job.payments.len(), job.charges.len());
    if signed > 1 || landed > 1 {
        let detail = format!("job {id}: {signed} payments were signed, and {landed} landed");
        report.find(Verdict::DoubleCharge, detail);
    }
    for charge in &job.charges {
        let is_as_asked = job.purchase.is_some_and(|purchase| {
            let mut sellers = run.evidence.sellers.iter();
            charge.amount == purchase.price
                && sellers.any(|it| it.name == purchase.seller && it.pay_to == charge.to)
        });
        if !is_as_asked {
            let (amount, to) = (charge.amount, &charge.to);
            let detail = format!("job {id}: nobody asked to pay {amount} to {to} for it");
            report.find(Verdict::DoubleCharge, detail);
        }
    }
}

fn not_charged_is_true(run: &Run<'_>, id: &str, job: &Job<'_>, report: &mut Report) {
    let Some(charge) = job.charges.first() else { return };
    // A plain buyer has only the seller's word.
    let by_wallet = (!job.is_plain() && job.told.iter().any(|view| view["charged"] == false))
        || job.journal.is_some_and(|entry| entry["payment"] == "not_charged")
        || job.purchase.is_some_and(|purchase| purchase.was_called_free);
    // A seller fails broken work at once, and owes a refund if its payment lands all the same. So
    // too for a payment that it never took. Of one that it took, `payment_failed` says it never can.
    let was_begun = job.was_attempted || job.served.iter().any(|view| view["status"] != "failed");
    // Until it offers the payment, it may also drop a job whose plain buyer it takes to have left.
    let was_taken = job.was_offered || (was_begun && !handover::may_be_unrecorded(run, job));
    let by_seller = job.served.iter().any(|view| {
        view["status"] == "failed"
            && view["charged"] == false
            && ((was_taken && view["error"]["code"] == "payment_failed") || !job.is_refunded())
    });
    for (who, said_so) in [("wallet", by_wallet), ("seller", by_seller)] {
        if said_so {
            let paid_in = &charge.transaction;
            let detail = format!("job {id}: the {who} said not charged, but {paid_in} paid for it");
            report.find(Verdict::FalseNotCharged, detail);
        }
    }
}

/// Packs for one credit key look alike, so purchases are counted by marker.
fn one_job_per_purchase(run: &Run<'_>, report: &mut Report) {
    let mut by_marker = BTreeMap::<_, (usize, Vec<_>)>::new();
    for purchase in &run.evidence.purchases {
        by_marker.entry(&purchase.marker).or_default().0 += 1;
    }
    for (id, job) in &run.jobs {
        if let Some(purchase) = job.purchase
            && (job.is_paid() || (job.uses_credits() && job.succeeded()))
        {
            by_marker.entry(&purchase.marker).or_default().1.push(*id);
        }
    }
    for (marker, (wanted, paid)) in by_marker {
        if paid.len() > wanted {
            let detail = format!("purchase {marker}: wanted {wanted}, paid for jobs {paid:?}");
            report.find(Verdict::DoubleCharge, detail);
        }
    }
}

fn wallets_pay_only_for_jobs(run: &Run<'_>, report: &mut Report) {
    let for_jobs: HashSet<_> = run.jobs.values().flat_map(|job| &job.payments).collect();
    for transfer in &run.ledger.transfers {
        if run.evidence.wallets.iter().any(|wallet| wallet.address == transfer.from)
            && !transfer.payment.as_ref().is_some_and(|payment| for_jobs.contains(payment))
        {
            let (wallet, hash) = (&transfer.from, &transfer.transaction);
            report.find(Verdict::DoubleCharge, format!("wallet {wallet}: {hash} is for no job"));
        }
    }
}

fn wallets_keep_their_limits(run: &Run<'_>, report: &mut Report) {
    for wallet in &run.evidence.wallets {
        let address = &wallet.address;
        let sent = run.ledger.transfers.iter().filter(|transfer| transfer.from == *address);
        let (spent, limit) = (sent.map(|it| it.amount).sum::<i128>(), wallet.max_per_day);
        if spent > limit {
            let detail = format!("wallet {address}: spent {spent} of a daily {limit}");
            report.find(Verdict::BudgetOverrun, detail);
        }
        let signed = run.jobs.values().flat_map(|job| &job.payments);
        let largest = signed.filter(|it| it.payer == *address).map(|it| it.amount).max();
        let limit = wallet.max_per_payment;
        if let Some(largest) = largest.filter(|largest| *largest > limit) {
            let detail = format!("wallet {address}: signed {largest}, over {limit} per payment");
            report.find(Verdict::BudgetOverrun, detail);
        }
    }
}

fn refunds_are_owed(run: &Run<'_>, report: &mut Report) {
    for (id, job) in &run.jobs {
        let may_be_refunded = !job.succeeded() || handover::may_be_unrecorded(run, job);
        let owed: i128 = job.charges.iter().filter(|_| may_be_refunded).map(|it| it.amount).sum();
        let refunded: i128 = job.refunds.iter().map(|it| it.amount).sum();
        if refunded > owed {
            let detail = format!("job {id}: {refunded} was refunded, and {owed} was owed");
            report.find(Verdict::DoublePayout, detail);
        }
    }
    let refunds = run.jobs.values().flat_map(|job| &job.refunds);
    let refunds: HashSet<_> = refunds.map(|refund| &refund.transaction).collect();
    let Run { evidence, ledger, .. } = run;
    for transfer in &ledger.transfers {
        let is_sellers = transfer.from == evidence.network.treasury
            || evidence.sellers.iter().any(|seller| seller.pay_to == transfer.from);
        let is_payout =
            evidence.network.providers.iter().any(|it| it.payout_address == transfer.to);
        if is_sellers && !is_payout && !refunds.contains(&transfer.transaction) {
            let (seller, hash) = (&transfer.from, &transfer.transaction);
            let detail = format!("seller {seller}: {hash} is neither a payout nor a job's refund");
            report.find(Verdict::DoublePayout, detail);
        }
    }
}
