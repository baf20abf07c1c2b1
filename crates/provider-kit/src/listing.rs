use std::time::Duration;

use stellar_agent_protocol::{
    Address, Network,
    manifest::{DataUse, Manifest, ProviderInfo},
};

use crate::{Service, StartError, catalog::Draft};

/// What one manifest offers: who sells, where, and which services.
#[derive(Clone, Debug)]
#[must_use]
pub struct Listing {
    pub(crate) id: String,
    pub(crate) provider: ProviderInfo,
    pub(crate) base_url: String,
    pub(crate) pay_to: Address,
    pub(crate) services: Vec<Service>,
    pub(crate) payment_life: Duration,
    pub(crate) retention: Duration,
    pub(crate) manifest_path: Option<String>,
    pub(crate) discovery_documents: bool,
}

impl Listing {
    /// A provider called `name`, which buyers reach at `base_url` and pay at `pay_to`.
    ///
    /// `base_url` is the public HTTPS address, whatever proxy stands in front. A loopback
    /// `http://` address is accepted for development.
    pub fn new(
        name: impl Into<String>,
        base_url: impl Into<String>,
        pay_to: impl Into<Address>,
    ) -> Self {
        let name = name.into();
        Self {
            id: name.clone(),
            provider: ProviderInfo::new(name),
            base_url: base_url.into().trim_end_matches('/').to_owned(),
            pay_to: pay_to.into(),
            services: Vec::new(),
            payment_life: Duration::from_secs(60),
            retention: Duration::from_secs(24 * 60 * 60),
            manifest_path: None,
            discovery_documents: true,
        }
    }

    /// Adds a service; up to 25.
    pub fn service(mut self, service: Service) -> Self {
        self.services.push(service);
        self
    }

    /// Tells this listing from others in the store. Default: the provider's name, so set it to
    /// the old name when you rename a provider that has jobs queued.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// What the provider does, in up to 500 characters.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.provider.description = Some(description.into());
        self
    }

    /// The provider's web site.
    pub fn homepage(mut self, url: impl Into<String>) -> Self {
        self.provider.homepage = Some(url.into());
        self
    }

    /// The provider's terms of service.
    pub fn terms_url(mut self, url: impl Into<String>) -> Self {
        self.provider.terms_url = Some(url.into());
        self
    }

    /// The provider's id in the Stellar 8004 identity registry.
    pub fn agent_id(mut self, agent_id: u32) -> Self {
        self.provider.agent_id = Some(agent_id);
        self
    }

    /// Declares what happens to inputs. Unless `stores_inputs` is declared, an input is erased
    /// when its job finishes.
    pub fn data_use(mut self, data_use: DataUse) -> Self {
        self.provider.data_use = Some(data_use);
        self
    }

    /// How long a signed payment stays valid (`maxTimeoutSeconds`): 30 to 300 s. Default 60 s.
    pub fn payment_life(self, payment_life: Duration) -> Self {
        Self { payment_life, ..self }
    }

    /// How long a finished job stays readable: an hour or more. Default one day.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// Serves the manifest at this path of the origin instead of the well-known one.
    pub fn manifest_path(self, path: impl Into<String>) -> Self {
        Self { manifest_path: Some(path.into()), ..self }
    }

    /// Whether to serve `/openapi.json` and `/llms.txt`. Default true; turn it off if an app that
    /// merges the router has its own.
    pub fn discovery_documents(self, serve: bool) -> Self {
        Self { discovery_documents: serve, ..self }
    }

    /// Checks the listing as starting would, without opening or calling anything. Returns the
    /// manifest's URL and the manifest.
    pub fn check(&self, network: Network) -> Result<(String, Manifest), StartError> {
        Draft::new(self.clone(), network).map(|draft| (draft.manifest_url, draft.manifest))
    }
}
