//! A buyer who runs `stellar-pay`.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::Bought;
use crate::evidence;
use crate::process::{Finished, Program};
use crate::run::Run;
use crate::schedule::Blow;
use crate::workload::{CENT, Order, TIGHT_WALLET, usdc};

/// A buyer gives up early, and leaves the job to `recover`.
const PATIENCE_SECONDS: &str = "10";

pub struct Wallet {
    pub address: String,
    command: Program,
}

impl Wallet {
    pub async fn set_up(
        run: &Run,
        number: usize,
        address: String,
        secret: &str,
        rpc: &str,
    ) -> Result<Self> {
        let name = format!("wallet-{number}");
        let home = run.path(&name);
        let (max_per_payment, max_per_day) = match number {
            // It can afford about half of what it is asked to buy, and no report.
            TIGHT_WALLET => (3 * CENT / 2, (i128::from(run.options.jobs) / 50).max(3) * CENT),
            _ => (10 * CENT, 10_000_000 * CENT),
        };
        let command = Program::new(run, "stellar-pay", &name)
            .args(["--dev", "--json"])
            .env("STELLAR_PAY_HOME", &home)
            .env("STELLAR_PAY_SECRET", secret)
            .env("STELLAR_PAY_STORE", "file")
            .env("STELLAR_RPC_URL", rpc);
        let setup = command.clone().args(["setup", "--yes", "--no-fund", "--rpc", rpc]);
        let setup = setup.args(["--max-per-payment", &usdc(max_per_payment)]);
        setup.args(["--max-per-day", &usdc(max_per_day)]).json().await?;
        let journal = Vec::new();
        let record = evidence::Wallet {
            address: address.clone(),
            home,
            max_per_payment,
            max_per_day,
            journal,
        };
        run.evidence.lock().wallets.push(record);
        Ok(Self { address, command })
    }

    /// Gives the job's view, if it got as far as printing one.
    pub async fn pay(&self, run: &Run, order: &Order<'_>, input: &Value) -> Result<Option<Value>> {
        let (ware, input) = (order.ware, input.to_string());
        let pay = ["pay", &ware.manifest_url, &ware.service, &input, "--yes"];
        self.wait_for(run, &pay, order.harm).await
    }

    /// Recovers one job, or every unfinished one, even those that another process is paying for.
    pub async fn recover(
        &self,
        run: &Run,
        job: Option<&str>,
        harm: Option<(Duration, Blow)>,
        bought: &Bought,
    ) -> Result<()> {
        let recover: Vec<_> = ["recover"].into_iter().chain(job).collect();
        match self.wait_for(run, &recover, harm).await? {
            Some(Value::Array(views)) => views.iter().for_each(|view| bought.hear(run, view)),
            Some(view) => bought.hear(run, &view),
            None => {}
        }
        Ok(())
    }

    /// Every job. With `asks_for_refunds`, the sellers of those that failed are asked first.
    pub async fn journal(&self, asks_for_refunds: bool) -> Result<Vec<Value>> {
        let jobs =
            self.command.clone().args(["jobs"]).args((!asks_for_refunds).then_some("--offline"));
        Ok(serde_json::from_value(jobs.json().await?)?)
    }

    async fn wait_for(
        &self,
        run: &Run,
        arguments: &[&str],
        harm: Option<(Duration, Blow)>,
    ) -> Result<Option<Value>> {
        let command = self.command.clone().args(arguments).args(["--wait", PATIENCE_SECONDS]);
        let Finished { was_killed, json, .. } = command.finish(harm).await?;
        if was_killed {
            run.count("kills of wallets");
        }
        Ok(json)
    }
}
