//! A buyer who calls the network with prepaid credits, over plain HTTP.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

use super::{Bought, RETRY_PAUSE, is_settled, new_job};
use crate::evidence::CreditAccount;
use crate::run::Run;

/// A buyer gives up early, and looks again in the ending.
const PATIENCE: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub struct CreditKey {
    secret: String,
    pub hash: String,
}

impl CreditKey {
    pub fn new(run: &Run) -> Self {
        let secret = run.secret();
        Self { hash: hex::encode(Sha256::digest(&secret)), secret }
    }

    pub async fn account(&self, run: &Run, network: &str) -> Result<CreditAccount> {
        let request = run.http.get(format!("{network}/v1/credits/balance"));
        let response = request.bearer_auth(&self.secret).send().await?;
        let key_hash = self.hash.clone();
        if response.status() == StatusCode::UNAUTHORIZED {
            return Ok(CreditAccount { key_hash, balance: 0, reserved: 0 });
        }
        let funds: Value = response.error_for_status()?.json().await?;
        let units = |key: &str| anyhow::Ok(funds[key].as_str().context("no balance")?.parse()?);
        Ok(CreditAccount {
            key_hash,
            balance: units("balance_atomic")?,
            reserved: units("reserved_atomic")?,
        })
    }
}

#[derive(Clone)]
pub struct CreditCall {
    pub job: String,
    token: String,
    key: CreditKey,
    create_url: String,
    result_url: String,
    input: Value,
}

impl CreditCall {
    pub fn new(key: CreditKey, create_url: &str, base_url: &str, input: Value) -> Self {
        let (job, token) = new_job();
        let result_url = format!("{base_url}/jobs/{job}/result");
        Self { job, token, key, create_url: create_url.to_owned(), result_url, input }
    }

    /// Sends the same request until the job ends or is refused, and gives whether it did.
    pub async fn make(&self, run: &Run, bought: &Bought) -> bool {
        let create = || {
            let request = run.http.post(&self.create_url).bearer_auth(&self.key.secret);
            request.header("idempotency-key", &self.job).json(&self.input)
        };
        let retries = async {
            while !self.ask(run, create(), bought).await.unwrap_or(false) {
                sleep(RETRY_PAUSE).await;
            }
        };
        timeout(PATIENCE, retries).await.is_ok()
    }

    /// Reads the job, and gives whether it has ended or was never accepted.
    pub async fn recover(&self, run: &Run, bought: &Bought) -> Result<bool> {
        self.ask(run, run.http.get(&self.result_url), bought).await
    }

    async fn ask(&self, run: &Run, request: RequestBuilder, bought: &Bought) -> Result<bool> {
        let response = request.header("job-token", &self.token).send().await?;
        let (status, view): (_, Value) = (response.status(), response.json().await?);
        if view["status"].is_string() {
            bought.hear(run, &view);
            return Ok(is_settled(&view));
        }
        Ok(matches!(status.as_u16(), 401 | 402 | 404))
    }
}
