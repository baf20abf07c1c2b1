//! From a job's ending to a verdict. Whatever the provider says about money, the chain decides.

use serde_json::Value;
use stellar_agent_chain::{Settlement, check_transfer};
use stellar_agent_protocol::x402::PaymentRequired;
use stellar_agent_protocol::{Charged, FailureCode, JobStatus, PaymentReceipt, Schema};
use stellar_agent_transport::off_runtime;

use super::follow::{Buyer, Course, Ending, Trial};
use super::order::{Order, challenge_in};
use super::proof;
use super::view::View;
use crate::client::Exchange;
use crate::notes::Stop;
use crate::payer::Unpayable;
use crate::text::plain;
use crate::{Finding, Rule};

/// A job that succeeded, and whose own payment is on the chain.
pub(super) struct Bought {
    pub output: Option<Value>,
    pub receipt: PaymentReceipt,
    pub settlement: Settlement,
}

pub(super) enum Verdict {
    Bought(Box<Bought>),
    /// The provider was busy, and the payment expired unspent.
    TurnedAway,
}

impl Buyer<'_> {
    pub async fn judge(
        &self,
        order: &Order,
        ending: Ending,
        course: &Course,
    ) -> Result<Verdict, Stop> {
        match ending {
            Ending::Finished(view, answer) if view.status == JobStatus::Succeeded => {
                Ok(Verdict::Bought(Box::new(self.confirm(order, *view, &answer).await?)))
            }
            Ending::Finished(view, answer) => {
                Err(self.failed(order, &view, &answer, course).await?.into())
            }
            Ending::Busy(answer) => {
                if self.trial == Trial::UnderLoad && answer.retry_after().is_none() {
                    let message = "a paid request was turned away with no Retry-After";
                    self.notes.add(Finding::fail(Rule::Q3, message).during(&answer));
                }
                self.prove_unpaid(order, &answer, course).await?;
                Ok(Verdict::TurnedAway)
            }
            Ending::Refused(answer) => Err(self.refused(order, &answer, course).await?.into()),
            Ending::Abandoned(stop) => {
                excuse_outage(course)?;
                Err(stop)
            }
        }
    }

    /// S1 and J16.
    async fn confirm(&self, order: &Order, view: View, answer: &Exchange) -> Result<Bought, Stop> {
        if let Some(output) = &view.output {
            self.judge_output(output, answer).await;
        }
        let fail = |rule, message: String| Finding::fail(rule, message).during(answer);
        let Some(receipt) = view.receipt else {
            return Err(
                fail(Rule::PaymentReceipt, "the job has no receipt to confirm".into()).into()
            );
        };
        let claimed = receipt.transaction;
        self.notes.step("looking for the payment on the chain");
        let Some(settlement) = proof::settlement(self.clock, order, Some(claimed)).await? else {
            let message = format!("the receipt names {claimed}, but the payment expired unspent");
            return Err(fail(Rule::J16, message).into());
        };
        if !proof::is_named_by(self.clock.rpc(), &settlement, claimed).await? {
            let actual = settlement.transaction;
            let message = format!("the receipt names {claimed}, but the payment is in {actual}");
            return Err(fail(Rule::J16, message).into());
        }
        Ok(Bought { output: view.output, receipt, settlement })
    }

    async fn judge_output(&self, output: &Value, answer: &Exchange) {
        let (schema, output) = (self.target.service.output_schema.clone(), output.clone());
        // C1 has compiled the schema.
        let faults = off_runtime(move || Schema::compile(&schema).ok()?.validate(&output).err());
        if let Some(faults) = faults.await {
            let faults: Vec<_> = faults.iter().map(ToString::to_string).collect();
            let finding = Finding::fail(Rule::S1, "the job's output does not match outputSchema");
            self.notes.add(finding.during(answer).seeing(faults.join("; ")));
        }
    }

    /// The finding against a job that failed, unless something excuses it.
    async fn failed(
        &self,
        order: &Order,
        view: &View,
        answer: &Exchange,
        course: &Course,
    ) -> Result<Finding, Stop> {
        let code = view.failure.map_or("an unknown code", FailureCode::as_str);
        let message = format!("a paid job failed with {code}");
        let finding = Finding::fail(self.rule(course), message).during(answer);
        let may_be_the_payment =
            matches!(view.failure, Some(FailureCode::PaymentFailed | FailureCode::Timeout));
        if view.charged != Charged::No {
            return Ok(finding);
        }
        if !may_be_the_payment {
            // It stands even if the chain cannot be read.
            self.notes.add(finding.clone());
        }
        self.prove_unpaid(order, answer, course).await?;
        self.excuse_payment(order, course).await?;
        Ok(finding)
    }

    /// The finding against a refusal of the payment, unless something excuses it.
    async fn refused(
        &self,
        order: &Order,
        answer: &Exchange,
        course: &Course,
    ) -> Result<Finding, Stop> {
        self.prove_unpaid(order, answer, course).await?;
        self.excuse_payment(order, course).await?;
        let reason = match challenge_in(answer) {
            Some(PaymentRequired { error: Some(reason), .. }) => format!(" ({})", plain(&reason)),
            _ => String::new(),
        };
        let message = format!("a valid payment got {}{reason}", answer.summary());
        Ok(Finding::fail(self.rule(course), message).during(answer))
    }

    /// Holds an answer that means "not charged" to the chain, which takes until the expiry.
    async fn prove_unpaid(
        &self,
        order: &Order,
        answer: &Exchange,
        course: &Course,
    ) -> Result<(), Stop> {
        let seconds = order.life_left(self.clock).as_secs();
        self.notes.step(format!("waiting about {seconds} s to see a payment expire unspent"));
        let Some(settlement) = proof::settlement(self.clock, order, None).await? else {
            return Ok(());
        };
        let (rule, said) = match (course.status, answer.summary()) {
            (Some(_), _) => (Rule::J16, "a failed job is shown as not charged".to_owned()),
            (None, got) => (self.rule(course), format!("a paid request was refused with {got}")),
        };
        let message = format!("{said}, but its payment settled in {}", settlement.transaction);
        Err(Finding::fail(rule, message).during(answer).into())
    }

    /// Skips if an unspent payment may have been no good by the time that the provider tried it.
    async fn excuse_payment(&self, order: &Order, course: &Course) -> Result<(), Stop> {
        excuse_outage(course)?;
        if course.was_offered_late {
            return Err(Stop::skip("the payment was near its expiry before the provider took it"));
        }
        let transfer = &order.authorization.transfer;
        Ok(check_transfer(self.clock.rpc(), transfer).await.map_err(Unpayable::from)?)
    }
}

fn excuse_outage(course: &Course) -> Result<(), Stop> {
    if course.saw_outage {
        return Err(Stop::skip("the RPC node was out while the job was being paid for"));
    }
    Ok(())
}
