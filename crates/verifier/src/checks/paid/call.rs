//! C4: one job is paid for, followed to its end, and found on the chain (§4, §5).

use stellar_agent_chain::LedgerClock;

use super::Purchase;
use super::follow::{Buyer, Trial};
use super::order::{Order, challenge_in};
use super::patience::Patience;
use super::verdict::Verdict;
use crate::checks::challenge;
use crate::client::{Exchange, JobKey};
use crate::context::{Context, Target};
use crate::notes::{Notes, Stop};
use crate::payer::Purse;
use crate::{Finding, Outcome, Rule, Severity};

pub(super) const NO_PAYER: &str = "it needs a payment; run verifier verify --pay";

pub(crate) async fn run(cx: &Context, notes: &Notes, c3: &Outcome) -> Result<Purchase, Stop> {
    let mut purse = Purse::new(cx.options.payer.clone().ok_or_else(|| Stop::skip(NO_PAYER))?);
    let target = cx.paid_target()?;
    let (service, terms) = (target.service, cx.manifest.terms(target.service));
    notes.evidence("service", &service.name);
    notes.evidence("input", target.source);
    notes.evidence("amount", terms.amount);
    purse.admit(&terms, 1)?;
    Patience::admit(service, 1, cx.options.longest_job()).map_err(Stop::Skip)?;
    let clock = LedgerClock::start(cx.rpc().await?.clone()).await?;

    let key = JobKey::random();
    let asked = cx.client.send_patiently(&cx.create_job(service, &key, target.input)).await;
    let asked = asked.map_err(|silence| silence.breaks(Rule::P7))?;
    approve(cx, target, &asked, c3)?;

    notes.step(format!("paying {} USDC for {}", terms.amount.usdc(), service.name));
    let signed = purse.sign(&clock, &terms, 1).await?.remove(0);
    let order = Order::new(cx, target, key, challenge_in(&asked), signed);
    notes.evidence("jobId", order.key.id);

    let patience = Patience::new(service, terms.max_timeout_seconds, 1, cx.options.longest_job());
    let buyer = Buyer { cx, notes, clock: &clock, target, trial: Trial::Alone, patience };
    let (ending, course) = buyer.follow(&order).await;
    notes.evidence("paidStatus", course.paid_status);
    notes.evidence("status", course.status);
    let Verdict::Bought(bought) = buyer.judge(&order, ending, &course).await? else {
        return Err(Stop::skip(
            "the provider stayed busy while the payment was valid, and did not take it",
        ));
    };
    notes.evidence("transaction", bought.settlement.transaction);
    notes.evidence("ledger", bought.settlement.ledger);
    Ok(Purchase { order, bought: *bought, purse, clock })
}

/// P7. A fault that C3 has reported is not counted twice.
fn approve(cx: &Context, target: Target<'_>, asked: &Exchange, c3: &Outcome) -> Result<(), Stop> {
    let findings = challenge::judge(asked, &cx.manifest, target.service);
    let Some(fault) = findings.into_iter().find(|found| found.severity == Severity::Fail) else {
        return Ok(());
    };
    if c3.findings.iter().any(|known| known.rule == fault.rule) {
        return Err(Stop::skip(
            "the challenge does not match the manifest, so nothing is paid; see C3",
        ));
    }
    let message = format!("nothing was signed: {}", fault.message);
    Err(Finding { rule: Rule::P7, message, ..fault }.into())
}
