//! `quote` and `pay`.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use stellar_agent_payment_client::{Decision, Job, PaymentClient, Quote, Refusal, Wallet};
use stellar_agent_transport::shutdown_signal;

use super::outcome::{self, Collecting};
use super::output::{log, print, print_json};
use super::progress::Waiting;
use super::{Session, consent, input, services};

const QUOTE_EXAMPLES: &str = r#"Examples:
  stellar-pay quote api.example.com text-stats '{"text": "Hello world."}'
  stellar-pay quote api.example.com text-stats @input.json --json"#;

const PAY_EXAMPLES: &str = r#"Examples:
  stellar-pay pay api.example.com text-stats '{"text": "Hello world."}'
  stellar-pay pay api.example.com draw @prompt.json --out pictures
  echo '{"text": "Hi."}' | stellar-pay pay http://localhost:8787 text-stats --dev --yes --json

It prints the service's output, or with --json the job's view."#;

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Call {
    /// The provider's manifest, or its origin
    #[arg(value_parser = services::provider_url)]
    url: String,
    /// The service's name
    service: String,
    /// JSON, @FILE, or - for standard input [default: standard input]
    input: Option<String>,
}

/// Check an input, and show the terms and what your policy would do. It is free
#[derive(Args)]
#[command(after_help = QUOTE_EXAMPLES)]
pub struct GetQuote {
    #[command(flatten)]
    call: Call,
}

/// Buy one call to a service, and print its output
#[derive(Args)]
#[command(after_help = PAY_EXAMPLES)]
pub struct Pay {
    #[command(flatten)]
    call: Call,
    /// Answer yes to the question. It lifts no limit
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    collecting: Collecting,
}

impl Call {
    async fn quote(&self, session: &Session) -> Result<(Wallet, PaymentClient, Quote)> {
        let input = input::json(self.input.as_deref())?;
        let wallet = session.wallet().await?;
        let client = session.client(&wallet).await?;
        let quote = client.quote(&self.url, self.service.trim(), input).await;
        Ok((wallet, client, quote.map_err(services::explain)?))
    }
}

impl GetQuote {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (_, client, quote) = self.call.quote(session).await?;
        let (decision, meaning) = match client.assess(&quote).await {
            Ok(Decision::Automatic) => ("automatic", "It would be paid without asking.".to_owned()),
            Ok(Decision::Ask) => ("ask", "It is within the policy, and needs approval.".to_owned()),
            Err(error @ Refusal::Unchecked(_)) => return Err(error.into()),
            Err(refusal) => ("refused", format!("It would be refused: {refusal}")),
        };
        if !session.json {
            return print(format!("{}\n\n{meaning}", consent::terms(quote.terms(), quote.input())));
        }
        let mut shown = json!(quote.terms());
        shown["input"] = quote.input().parse::<Value>()?;
        shown["decision"] = decision.into();
        shown["detail"] = meaning.into();
        print_json(&shown)
    }
}

impl Pay {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (wallet, client, quote) = self.call.quote(session).await?;
        let client = self.collecting.prepare(client)?.with_signer(session.signer(&wallet).await?);
        warn_of_repeat(&client, &quote).await?;
        let id = quote.job_id();
        let approved = consent::obtain(session, &wallet, &client, quote, self.yes).await?;
        let buy = async {
            let job = Waiting::new().follow(&client, async |it| it.pay(approved).await).await;
            self.collecting.hand_over(&client, &job.map_err(outcome::explain)?, session.json).await
        };
        tokio::select! {
            result = buy => result,
            () = shutdown_signal() => Err(outcome::interrupted(&client, id).await),
        }
    }
}

/// After a crash, people run the same command again.
pub async fn warn_of_repeat(client: &PaymentClient, quote: &Quote) -> Result<()> {
    let last = client.journal().latest(1).await?.pop();
    let is_open =
        |job: &Job| job.ending.is_none() || (job.output().is_some() && !job.payment.is_final());
    if let Some(job) = last.filter(|job| job.terms == *quote.terms() && is_open(job)) {
        let way = outcome::to_recover(job.id);
        log(format!("warning: this buys a new job, and your last one here is unfinished; {way}"));
    }
    Ok(())
}
