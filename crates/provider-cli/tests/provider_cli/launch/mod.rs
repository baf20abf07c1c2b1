//! `trustline`, `register`, `request-validation` and `launch`.

mod checks;
mod deploys;
mod kills;
mod signers;
mod steps;

use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::Registries;
use stellar_agent_protocol::AccountId;

use crate::world::{ClosedPort, Kit, Ran, World};

const CONFIG: &str = "provider.config.json";

/// A config whose payTo is its owner: an account with XLM and no trustline.
struct Rig {
    world: World,
    owner: Keypair,
    validator: String,
    /// A provider may launch before it is deployed.
    host: ClosedPort,
}

impl Rig {
    async fn start() -> Self {
        Self::in_world(World::start().await).await
    }

    async fn in_world(world: World) -> Self {
        let (owner, validator) = (Keypair::random(), Keypair::random().account().to_string());
        world.devnet.create_account(owner.account()).await.unwrap();
        let (host, object) = (ClosedPort::new(), json!({ "type": "object" }));
        let config = json!({
            "baseUrl": host.url("https"),
            "network": world.devnet.network(),
            "payTo": owner.account(),
            "facilitator": world.devnet.facilitator_url(),
            "provider": { "name": "Words", "description": "Counts words." },
            "services": [{
                "name": "count", "description": "Counts words.", "price": "0.01",
                "inputSchema": object, "outputSchema": object,
                "examples": [{ "input": {}, "output": {} }],
                "upstream": { "url": host.url("http") },
            }],
        });
        world.write(CONFIG, format!("{config:#}"));
        Self { world, owner, validator, host }
    }

    fn base_url(&self) -> String {
        self.host.url("https")
    }

    fn manifest_url(&self) -> String {
        self.base_url() + "/.well-known/stellar-agent-services.json"
    }

    fn config(&self) -> Value {
        serde_json::from_str(&self.world.read(CONFIG)).unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Value)) {
        let mut config = self.config();
        change(&mut config);
        self.world.write(CONFIG, format!("{config:#}"));
    }

    /// A command that the owner's key signs.
    fn kit(&self, command: &str) -> Kit {
        let kit = self.world.kit(&[command, "--source", "env:OWNER", "--json"]);
        kit.env("OWNER", &*self.owner.expose_secret())
    }

    fn asking(&self, command: &str) -> Kit {
        self.kit(command).and(&["--validator", &self.validator])
    }

    fn registries(&self) -> Registries {
        Registries::new(self.world.rpc())
    }

    async fn agents(&self) -> u32 {
        self.registries().identity().total_agents().await.unwrap()
    }

    async fn requests(&self) -> usize {
        self.registries().validation().requests_of_agent(0, 0, 10).await.unwrap().len()
    }

    async fn sequence(&self, account: AccountId) -> i64 {
        self.world.rpc().account(account).await.unwrap().unwrap().sequence
    }
}

fn actions(ran: &Ran) -> Vec<String> {
    let report = ran.json();
    let steps = report["steps"].as_array().unwrap();
    steps.iter().map(|step| step["action"].as_str().unwrap().to_owned()).collect()
}
