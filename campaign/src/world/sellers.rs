//! The example provider's replicas, and the gateway's.

use anyhow::Result;
use serde_json::json;

use super::market::{LEASE_SECONDS, Market, Stall};
use crate::process::Program;
use crate::workload::{CENT, Ware, Work, usdc};

const MANIFEST_PATH: &str = "/.well-known/stellar-agent-services.json";

impl Stall {
    fn ware(&self, service: &str, work: Work, price: i128, upfront: bool, weight: usize) -> Ware {
        let (seller, service) = (self.name, service.to_owned());
        let manifest_url = self.manifest_url();
        Ware { seller, manifest_url, service, work, price, upfront, offer: None, weight }
    }

    fn manifest_url(&self) -> String {
        format!("{}{MANIFEST_PATH}", self.front.url)
    }
}

impl Market<'_> {
    pub async fn open_provider(
        &mut self,
        name: &'static str,
        database: Option<String>,
    ) -> Result<()> {
        let stall = self.stall(name).await?;
        let (variable, store) = match database {
            Some(url) => ("DATABASE_URL", url),
            None => ("JOB_DB_PATH", self.file("provider.sqlite")),
        };
        let program = Program::new(self.run, "paid-service", name)
            .args(["--json"])
            .env("PUBLIC_ORIGIN", &stall.front.url)
            .env("REPORT_DELAY_SECONDS", "0.1")
            .env(variable, &store);
        self.staff(&stall, program).await?;
        self.enrol(&stall, &stall.manifest_url(), &store);
        self.wares.push(stall.ware("text-stats", Work::TextStats, CENT, false, 5));
        self.wares.push(stall.ware("delayed-report", Work::Report, 2 * CENT, true, 1));
        Ok(())
    }

    pub async fn open_gateway(&mut self, api: &str) -> Result<()> {
        let (stall, store) = (self.stall("gateway").await?, self.file("gateway.sqlite"));
        let wares = [
            stall.ware("echo", Work::Echo, CENT, false, 4),
            stall.ware("echo-upfront", Work::Echo, CENT, true, 3),
        ];
        let services = wares.each_ref().map(|ware| {
            json!({
                "name": ware.service,
                "description": "Repeats a marker.",
                "price": usdc(ware.price),
                "charge": if ware.upfront { "upfront" } else { "on-success" },
                "expectedDurationSeconds": 2,
                "capacity": { "concurrency": 64 },
                "inputSchema": { "type": "object" },
                "outputSchema": { "type": "object" },
                "upstream": {
                    "url": format!("{api}/echo"),
                    "headers": { "Authorization": "env:API_TOKEN" },
                    // Upfront work is not repeated after a crash, and so ends in refunds.
                    "idempotent": !ware.upfront,
                },
            })
        });
        let config = json!({
            "baseUrl": stall.front.url,
            "network": "stellar:testnet",
            "payTo": stall.account.address,
            "facilitator": stall.facilitator,
            "rpcUrl": stall.rpc,
            "store": store,
            "listen": { "host": "127.0.0.1" },
            "leaseSeconds": LEASE_SECONDS,
            "provider": { "name": "Echoes" },
            "services": services,
        });
        std::fs::write(self.run.path("gateway.json"), config.to_string())?;
        let program = Program::new(self.run, "stellar-gateway", "gateway")
            .args(["serve", "--json", "--config", "gateway.json"])
            .env("API_TOKEN", self.run.secret());
        self.staff(&stall, program).await?;
        self.enrol(&stall, &stall.manifest_url(), &store);
        self.wares.extend(wares);
        Ok(())
    }
}
