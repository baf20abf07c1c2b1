//! The items that name a tool, at `/mcp`.
//!
//! A name stands for one item: the operator's if there is one, or else the offer of the oldest
//! registration. Every replica comes to the same answer without asking the others.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use axum::Router;
use parking_lot::Mutex;
use stellar_agent_mcp_bridge::{
    Catalog, Location, Passthrough,
    http::{self, Access},
};
use stellar_agent_protocol::{Manifest, Mode};
use stellar_agent_transport::HttpClient;
use url::Url;

use super::{Item, LISTINGS_PATH, item::service_name};
use crate::{Config, StartError, providers::Registration};

/// Orders the claims to a name. The operator's have no registration, and so come first.
type Rank = (Option<Registration>, String);
type Claims = BTreeMap<Rank, Arc<Manifest>>;

pub(super) struct Tools {
    catalog: Catalog,
    claims: Mutex<HashMap<String, Claims>>,
    public_url: String,
    listings_path: String,
    passthrough: Passthrough,
    access: Access,
}

impl Tools {
    pub async fn new(config: &Config, public_url: &str) -> Result<Self, StartError> {
        let refuse = |problem: &dyn std::fmt::Display| {
            StartError::Setting(format!("the public URL {public_url:?} is not usable: {problem}"))
        };
        let url = Url::parse(public_url).map_err(|error| refuse(&error))?;
        let access = Access::anyone()
            .allow_host(url.host_str().unwrap_or_default())
            .and_then(|access| access.allow_origin(&url.origin().ascii_serialization()))
            .map_err(|error| refuse(&error))?;

        // Manifests are placed and calls stay in the process, so the client is never used.
        let catalog =
            Catalog::open(HttpClient::trusted(), Mode::for_url(public_url), Location::Memory).await;
        let catalog = catalog.map_err(|error| StartError::Setting(error.to_string()))?;
        let mut own: Vec<_> = config.catalog.iter().filter_map(|it| it.tool_name.clone()).collect();
        own.sort();
        own.dedup();
        Ok(Self {
            passthrough: Passthrough::new(catalog.clone()).leading_with(own),
            catalog,
            claims: Mutex::default(),
            public_url: public_url.to_owned(),
            listings_path: format!("{}{LISTINGS_PATH}", url.path().trim_end_matches('/')),
            access,
        })
    }

    pub fn router(&self, listings: Router) -> Router {
        let passthrough =
            self.passthrough.clone().in_process(&self.listings_path, listings, service_name);
        http::router(passthrough, self.access.clone())
    }

    pub fn publish(&self, item: &Item, manifest: &Manifest) {
        let Some((name, rank)) = self.claim_of(item) else { return };
        let (mut all, manifest) = (self.claims.lock(), Arc::new(manifest.clone()));
        let claims = all.entry(name.to_owned()).or_default();
        let holds_name = claims.keys().next().is_none_or(|holder| rank <= *holder);
        if let Some((holder, manifest)) = claims.first_key_value()
            && rank < *holder
        {
            self.place(holder, manifest, None);
        }
        self.place(&rank, &manifest, holds_name.then_some(name));
        claims.insert(rank, manifest);
    }

    /// Its tickets can still be collected.
    pub fn withdraw(&self, item: &Item) {
        let Some((name, rank)) = self.claim_of(item) else { return };
        let mut all = self.claims.lock();
        let Some(claims) = all.get_mut(name) else { return };
        if let Some(manifest) = claims.remove(&rank) {
            self.place(&rank, &manifest, None);
        }
        match claims.first_key_value() {
            Some((heir, manifest)) if rank < *heir => self.place(heir, manifest, Some(name)),
            Some(_) => {}
            None => drop(all.remove(name)),
        }
    }

    fn claim_of<'a>(&self, item: &'a Item) -> Option<(&'a str, Rank)> {
        let name = item.capability.tool_name.as_deref()?;
        let registration = item.seller.as_ref().map(|seller| seller.registration);
        (name != Passthrough::COLLECT_TOOL)
            .then(|| (name, (registration, item.manifest_url(&self.public_url))))
    }

    fn place(&self, (_, url): &Rank, manifest: &Arc<Manifest>, name: Option<&str>) {
        if let Err(error) = self.catalog.place(url, manifest.clone(), name.map(str::to_owned)) {
            tracing::error!(url, %error, "cannot list a tool");
        }
    }
}
