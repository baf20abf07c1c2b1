//! Asking the person behind a host to approve one payment, in either protocol era.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationSchema, InputRequest, InputRequiredResult, ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde::Deserialize;
use stellar_agent_payment_client::{Quote, Terms};
use stellar_agent_protocol::{Digest, JobId, printable};
use tokio::time::Instant;

use crate::catalog::tool::when_charged;

/// How long a question can be answered.
const QUESTION_LIFE: Duration = Duration::from_secs(10 * 60);
/// Past this, the oldest open question is forgotten, and would be asked again.
const MAX_OPEN_QUESTIONS: usize = 1000;
const INPUT_CHARS_SHOWN: usize = 500;
/// The key of the question, and of its one field.
const APPROVE: &str = "approve";

pub(super) enum Consent {
    Given,
    /// The person may have taken minutes, so the quote is to be checked again.
    GivenAfterWait,
    Withheld,
    /// The client is to put this question, and call again with the answer.
    Wanted(InputRequiredResult),
    /// The host cannot show a form.
    Unobtainable,
}

/// The questions that 2026-07-28 clients have been handed. A client holds only a random key, so it
/// can neither alter a question nor answer one twice.
#[derive(Default)]
pub(super) struct Questions(Mutex<VecDeque<Question>>);

struct Question {
    key: String,
    terms: Terms,
    input: Digest,
    asked_at: Instant,
}

impl Questions {
    /// `remark` is shown above the terms.
    pub(super) async fn ask(
        &self,
        quote: &Quote,
        remark: &str,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Consent {
        let elicitation = context.client_capabilities().and_then(|declared| declared.elicitation);
        if !elicitation.is_some_and(|elicitation| elicitation.supports_form()) {
            return Consent::Unobtainable;
        }
        let form = form(quote, remark);
        if context.protocol_version().is_none_or(|version| version < ProtocolVersion::V_2026_07_28)
        {
            let answer = context.peer.create_elicitation_with_timeout(form, Some(QUESTION_LIFE));
            return match answer.await {
                Ok(answer) if is_yes(&answer) => Consent::GivenAfterWait,
                Ok(_) => Consent::Withheld,
                Err(_) => Consent::Unobtainable,
            };
        }
        if self.take(request).is_some_and(|question| question.is_about(quote))
            && answer_in(request).is_some_and(|answer| is_yes(&answer))
        {
            return Consent::Given;
        }
        let questions = [(APPROVE.to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)))];
        Consent::Wanted(InputRequiredResult::new(Some(questions.into()), Some(self.open(quote))))
    }

    /// Whether `request` brings a no, which stands whatever has changed since the question.
    pub(super) fn take_refusal(&self, request: &CallToolRequestParams) -> bool {
        let is_refusal = answer_in(request).is_some_and(|answer| !is_yes(&answer));
        if is_refusal {
            self.take(request);
        }
        is_refusal
    }

    fn open(&self, quote: &Quote) -> String {
        let key = JobId::random().to_string();
        let mut open = self.0.lock();
        if open.len() == MAX_OPEN_QUESTIONS {
            open.pop_front();
        }
        let (terms, input) = (quote.terms().clone(), Digest::of(quote.input()));
        open.push_back(Question { key: key.clone(), terms, input, asked_at: Instant::now() });
        key
    }

    fn take(&self, request: &CallToolRequestParams) -> Option<Question> {
        let key = request.request_state.as_ref()?;
        let mut open = self.0.lock();
        let position = open.iter().position(|question| question.key == *key)?;
        open.remove(position)
    }
}

impl Question {
    fn is_about(&self, quote: &Quote) -> bool {
        self.terms == *quote.terms()
            && self.input == Digest::of(quote.input())
            && self.asked_at.elapsed() < QUESTION_LIFE
    }
}

fn answer_in(request: &CallToolRequestParams) -> Option<ElicitResult> {
    ElicitResult::deserialize(request.input_responses.as_ref()?.get(APPROVE)?).ok()
}

fn is_yes(answer: &ElicitResult) -> bool {
    answer.action == ElicitationAction::Accept
        && answer.content.as_ref().is_some_and(|content| content[APPROVE] == true)
}

/// The form has a field because some hosts accept an empty one without showing it.
fn form(quote: &Quote, remark: &str) -> ElicitRequestParams {
    let terms = quote.terms();
    let input: String = quote.input().chars().take(INPUT_CHARS_SHOWN).collect();
    let rest = match quote.input().len() - input.len() {
        0 => String::new(),
        bytes => format!("… and {bytes} more bytes"),
    };
    let message = format!(
        "{remark}Pay {} USDC for one call of {}?\nPayee: {}\nNetwork: {}\nCharge: {}\n\
         Provider: {}, which calls itself {:?}\nInput: {}{rest}",
        terms.price.usdc(),
        terms.service,
        terms.pay_to,
        terms.network,
        when_charged(terms.charge),
        printable(&terms.manifest_url),
        terms.provider,
        printable(&input),
    );
    let title = format!("Pay {} USDC", terms.price.usdc());
    let schema =
        ElicitationSchema::builder().required_bool_with(APPROVE, |field| field.title(title));
    let requested_schema = schema.build_unchecked();
    ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema }
}
