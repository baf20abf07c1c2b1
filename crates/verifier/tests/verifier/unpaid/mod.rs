//! The checks that need no payment: C1, C2, C3, C6 and C7's burst.

mod cases;
mod guard;
mod report;
mod rules;
mod runs;

use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::{Registration, Registries};
use stellar_agent_verifier::{CheckStatus, Options, Report, Rule, Verifier};

use crate::world::{Site, World};

/// Whether a case here breaks `rule`.
pub fn breaks(rule: Rule) -> bool {
    !cases::cases(rule).is_empty()
}

/// The example over TLS, registered as agent 0.
struct Registered {
    world: World,
    site: Site,
    owner: Keypair,
}

impl Registered {
    async fn start() -> Self {
        let world = World::start().await;
        let owner = world.account("0").await;
        let site = world.provider().tls().agent_id(0).pay_to(owner.account()).start().await;
        let registered = Self { world, site, owner };
        let uri = registered.registration().data_uri();
        assert_eq!(registered.register(&registered.owner, &uri).await, 0);
        registered
    }

    fn registration(&self) -> Registration {
        Registration::new("Example", &self.site.manifest_url, &self.site.url)
    }

    async fn register(&self, owner: &Keypair, uri: &str) -> u32 {
        let identity = Registries::new(self.world.rpc()).identity();
        identity.register(owner.account(), uri).send(owner).await.unwrap()
    }

    /// Makes the manifest name a new agent.
    async fn become_agent(&self, owner: &Keypair, uri: &str) {
        let id = self.register(owner, uri).await;
        self.site.edit_manifest(move |manifest| manifest["provider"]["agentId"] = id.into());
    }

    async fn check(&self) -> Report {
        check(&self.site, self.world.tls_options()).await
    }
}

async fn check(site: &Site, options: Options) -> Report {
    Verifier::new(options).run(&site.manifest_url).await
}

/// C1 to C7 as `P`assed, `F`ailed or `-` for skipped.
#[track_caller]
fn assert_statuses(report: &Report, expected: &str) {
    let statuses = report.checks.iter().map(|outcome| match outcome.status {
        CheckStatus::Passed => 'P',
        CheckStatus::Failed => 'F',
        CheckStatus::Skipped => '-',
    });
    assert_eq!(statuses.collect::<String>(), expected, "{:#}", report.to_json());
}
