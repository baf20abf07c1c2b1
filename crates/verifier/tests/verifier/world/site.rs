use std::future::pending;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stellar_agent_database::Location;
use stellar_agent_protocol::Address;
use stellar_agent_provider_kit::{Listing, Provider, Service, Settings};
use stellar_agent_transport::Server;
use tokio_util::task::AbortOnDropHandle;

use super::World;
use super::proxy::{Endpoint, Proxy, Reply, Seen, relay};

type MakeListing = Box<dyn FnOnce(&str, Address) -> Listing + Send + Sync>;

#[must_use]
pub struct SiteBuilder<'a> {
    world: &'a World,
    has_tls: bool,
    agent_id: Option<u32>,
    pay_to: Option<Address>,
    listing: MakeListing,
    settings: Settings,
}

impl<'a> SiteBuilder<'a> {
    pub(super) fn new(world: &'a World) -> Self {
        let settings = Settings::new(world.devnet.network())
            .rpc_url(world.devnet.rpc_url())
            .facilitator_url(world.devnet.facilitator_url())
            .database(Location::Memory);
        let listing: MakeListing =
            Box::new(|url, pay_to| paid_service::listing(url, pay_to, Duration::from_secs(1)));
        Self { world, has_tls: false, agent_id: None, pay_to: None, listing, settings }
    }

    /// Serves `https://127.0.0.1`, under the world's authority.
    pub fn tls(self) -> Self {
        Self { has_tls: true, ..self }
    }

    pub fn agent_id(self, agent_id: u32) -> Self {
        Self { agent_id: Some(agent_id), ..self }
    }

    /// An account that can already hold USDC.
    pub fn pay_to(self, pay_to: impl Into<Address>) -> Self {
        Self { pay_to: Some(pay_to.into()), ..self }
    }

    /// Sells what `listing` makes of the base URL and the payee, instead of the example.
    pub fn listing(
        self,
        listing: impl FnOnce(&str, Address) -> Listing + Send + Sync + 'static,
    ) -> Self {
        Self { listing: Box::new(listing), ..self }
    }

    /// Sells this alone, and its payments live as briefly as the standard allows.
    pub fn service(self, service: Service) -> Self {
        self.listing(|url, pay_to| {
            let listing = Listing::new("Test provider", url, pay_to);
            listing.payment_life(Duration::from_secs(30)).service(service)
        })
    }

    pub async fn start(self) -> Site {
        let server = match self.has_tls {
            true => self.world.authority.bind().await,
            false => Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await.unwrap(),
        };
        let pay_to = match self.pay_to {
            Some(pay_to) => pay_to,
            None => self.world.account("0").await.account().into(),
        };
        let url = server.url();
        let listing =
            self.agent_id.into_iter().fold((self.listing)(&url, pay_to), Listing::agent_id);
        let provider = Provider::start(self.settings, listing).await.unwrap();

        let proxy = Arc::<Proxy>::default();
        let app = provider.site().layer(axum::middleware::from_fn_with_state(proxy.clone(), relay));
        let _server = AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())));
        let manifest_url = provider.manifest_url().to_owned();
        Site { url, manifest_url, pay_to, provider, proxy, _server }
    }
}

/// A kit provider behind a proxy. Dropping it stops it.
pub struct Site {
    /// The origin, which is also the base URL.
    pub url: String,
    pub manifest_url: String,
    pub pay_to: Address,
    pub provider: Provider,
    proxy: Arc<Proxy>,
    _server: AbortOnDropHandle<()>,
}

impl Site {
    /// Sees each request first: it may answer in the provider's place, or change the headers and
    /// body that the provider gets.
    pub fn intercept(&self, hook: impl FnMut(&mut Seen) -> Option<Reply> + Send + 'static) {
        self.proxy.intercepts.lock().push(Box::new(hook));
    }

    /// Changes the provider's answers.
    pub fn tamper(&self, hook: impl FnMut(&Seen, &mut Reply) + Send + 'static) {
        self.proxy.tampers.lock().push(Box::new(hook));
    }

    pub fn edit_manifest(&self, edit: impl Fn(&mut Value) + Send + 'static) {
        self.tamper(move |seen, reply| {
            if seen.endpoint == Endpoint::Manifest {
                reply.edit_json(&edit);
            }
        });
    }

    pub fn edit_challenge(&self, edit: impl Fn(&mut Value) + Send + 'static) {
        self.tamper(move |_, reply| reply.edit_challenge(&edit));
    }

    /// Every request since the start or the last [`reset`](Self::reset).
    pub fn requests(&self) -> Vec<Seen> {
        self.proxy.requests.lock().clone()
    }

    /// Ends every fault, and forgets the requests.
    pub fn reset(&self) {
        self.proxy.intercepts.lock().clear();
        self.proxy.tampers.lock().clear();
        self.proxy.requests.lock().clear();
    }
}
