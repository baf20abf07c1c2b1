//! A plain x402 client: it brings no job id or token, and keeps no journal. Each purchase has an
//! account of its own, so that a refund can be told apart even if nobody ever saw the job's id.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Bought, PATIENCE, RETRY_PAUSE, is_settled, signing};
use crate::header;
use crate::run::Run;
use crate::schedule::Blow;
use crate::workload::Order;
use crate::world::{Account, Chain, World};

/// The share of `maxTimeoutSeconds` that a signature lasts, since ledgers can seem slower than they are.
const LIFE_SHARE: f64 = 0.9;

#[derive(Clone)]
pub struct PlainCall {
    pub address: String,
    pub input: String,
    /// The job's id and token, if the seller's answer arrived.
    pub job: Option<(String, String)>,
    base_url: String,
}

impl PlainCall {
    /// Gives whether the buyer saw its job end. One that is killed closes its connection.
    pub async fn make(
        world: &World,
        account: &Account,
        order: &Order<'_>,
        input: &Value,
        bought: &Bought,
    ) -> bool {
        let mut call = Self {
            address: account.address.clone(),
            input: input.to_string(),
            job: None,
            base_url: order.ware.base_url().to_owned(),
        };
        let life = match order.harm {
            Some((after, Blow::Kill)) => after,
            _ => PATIENCE,
        };
        let buying = call.buy(world, account, &order.ware.service, bought);
        let has_ended = matches!(timeout(life, buying).await, Ok(Ok(())));
        bought.plain_calls.lock().push(call);
        has_ended
    }

    async fn buy(
        &mut self,
        world: &World,
        account: &Account,
        service: &str,
        bought: &Bought,
    ) -> Result<()> {
        let (run, url) = (&world.run, format!("{}/services/{service}/jobs", self.base_url));
        let request = run.http.post(url).header("content-type", "application/json");
        let request = request.body(self.input.clone());
        let challenge = insist(&request).await?;
        let payment = pay(&world.chain, account, &challenge).await?;
        let answer = insist(&request.header("payment-signature", payment)).await?;
        let view: Value = answer.error_for_status()?.json().await?;
        let text = |key: &str| view[key].as_str().map(str::to_owned);
        self.job = Some(text("jobId").zip(text("jobToken")).context("no token came")?);
        run.count("tokens handed to plain buyers");
        bought.hear(run, &view);
        let mut has_ended = is_settled(&view);
        while !has_ended {
            sleep(RETRY_PAUSE).await;
            has_ended = self.recover(run, bought).await.unwrap_or(false);
        }
        Ok(())
    }

    /// Reads the job if the buyer has its token. Gives whether there is no more to read.
    pub async fn recover(&self, run: &Run, bought: &Bought) -> Result<bool> {
        let Some((job, token)) = self.job.as_ref().filter(|(job, _)| !bought.is_settled(job))
        else {
            return Ok(true);
        };
        let request = run.http.get(format!("{}/jobs/{job}/result", self.base_url));
        let view: Value = request.header("job-token", token).send().await?.json().await?;
        bought.hear(run, &view);
        Ok(is_settled(&view))
    }
}

/// Sends the same request until it gets an answer that is not a server's error.
async fn insist(request: &RequestBuilder) -> Result<Response> {
    loop {
        match request.try_clone().context("the body is a stream")?.send().await {
            Ok(answer) if !answer.status().is_server_error() => return Ok(answer),
            _ => sleep(RETRY_PAUSE).await,
        }
    }
}

/// The `PAYMENT-SIGNATURE` that answers a challenge.
async fn pay(chain: &Chain, account: &Account, challenge: &Response) -> Result<String> {
    let challenge = challenge.headers().get("payment-required").context("no challenge")?;
    let challenge = header::decode(challenge)?;
    let terms = &challenge["accepts"][0];
    let life = Duration::from_secs(terms["maxTimeoutSeconds"].as_u64().context("no timeout")?);
    let expiry = chain.ledger_after(life.mul_f64(LIFE_SHARE)).await?;
    let payment = json!({
        "x402Version": 2,
        "resource": challenge["resource"],
        "accepted": terms,
        "payload": { "transaction": signing::payment(account, terms, expiry)? },
    });
    Ok(header::encode(&payment))
}
