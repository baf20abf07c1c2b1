//! A wallet, and the buyer who runs `stellar-pay` on it.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::bridge::Bridge;
use super::{Bought, PATIENCE};
use crate::evidence;
use crate::process::{Finished, Program};
use crate::run::Run;
use crate::schedule::Blow;
use crate::workload::{CENT, FIRST_AGENT_WALLET, Order, TIGHT_WALLET, usdc};

pub struct Wallet {
    pub address: String,
    pub bridge: Bridge,
    /// Whether its results have to arrive through the bridge.
    pub is_agents: bool,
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
        let program = |binary| {
            Program::new(run, binary, &name)
                .args(["--dev"])
                .env("STELLAR_PAY_HOME", &home)
                .env("STELLAR_PAY_SECRET", secret)
                .env("STELLAR_PAY_STORE", "file")
                .env("STELLAR_RPC_URL", rpc)
        };
        let command = program("stellar-pay").args(["--json"]);
        let bridge = Bridge(program("stellar-mcp-bridge"));
        let setup = command.clone().args(["setup", "--yes", "--no-fund", "--rpc", rpc]);
        let most = usdc(max_per_payment);
        let setup = setup.args(["--max-per-payment", &most, "--auto-approve", &most]);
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
        Ok(Self { address, bridge, is_agents: number >= FIRST_AGENT_WALLET, command })
    }

    /// Gives the job's view, if it got as far as printing one.
    pub async fn pay(&self, run: &Run, order: &Order<'_>, input: &Value) -> Result<Option<Value>> {
        let (ware, input) = (order.ware, input.to_string());
        let pay = ["pay", &ware.manifest_url, &ware.service, &input, "--yes"];
        self.wait_for(run, &pay, order.harm).await
    }

    pub async fn recover(&self, run: &Run, job: &str, bought: &Bought) -> Result<()> {
        let view = match self.is_agents {
            true => self.bridge.collect(run, job).await?,
            false => self.wait_for(run, &["recover", job], None).await?,
        };
        view.iter().for_each(|view| bought.hear(run, view));
        Ok(())
    }

    /// With `stellar-pay`, and even those jobs that another process is paying for.
    pub async fn recover_unfinished(
        &self,
        run: &Run,
        harm: Option<(Duration, Blow)>,
        bought: &Bought,
    ) -> Result<()> {
        let views = self.wait_for(run, &["recover"], harm).await?.unwrap_or_default();
        views.as_array().into_iter().flatten().for_each(|view| bought.hear(run, view));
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
        let patience = PATIENCE.as_secs().to_string();
        let command = self.command.clone().args(arguments).args(["--wait", &patience]);
        let Finished { was_killed, json, .. } = command.finish(harm).await?;
        if was_killed {
            run.count("kills of wallets");
        }
        Ok(json)
    }
}
