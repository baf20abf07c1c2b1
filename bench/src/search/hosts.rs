//! The servers of the registered agents, alive and dead.

use std::{future::pending, net::Ipv4Addr};

use anyhow::Result;
use axum::{
    Json, Router,
    http::{Uri, header::CONTENT_TYPE},
};
use serde_json::json;
use stellar_agent_protocol::{
    Address, Amount, Manifest, Network,
    manifest::{PaymentOption, ProviderInfo, Service},
};
use tokio::net::{TcpListener, TcpSocket};

/// Each live agent sells each of these, so a search for one matches every manifest.
pub const VERBS: [&str; 4] = ["translate", "summarize", "classify", "transcribe"];

/// The origins of the agents' manifests.
pub struct Hosts {
    live: String,
    refusing: String,
    pub hanging: String,
    garbage: String,
    /// Bound, so that nobody else gets the port, but not listening.
    _closed: TcpSocket,
}

impl Hosts {
    pub async fn start(pay_to: Address) -> Result<Self> {
        let live = serve(|origin| {
            Router::new().fallback(async move |uri: Uri| {
                Json(manifest(&origin, uri.path()[1..].parse().unwrap_or_default(), pay_to))
            })
        });
        let hanging = serve(|_| Router::new().fallback(pending::<()>));
        let garbage = serve(|_| {
            Router::new().fallback(async || ([(CONTENT_TYPE, "application/json")], "<html>Parked"))
        });
        let closed = TcpSocket::new_v4()?;
        closed.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self {
            live: live.await?,
            refusing: format!("http://{}", closed.local_addr()?),
            hanging: hanging.await?,
            garbage: garbage.await?,
            _closed: closed,
        })
    }

    pub fn of(&self, id: u32) -> &str {
        match id % 6 {
            1 => &self.refusing,
            3 => &self.hanging,
            5 => &self.garbage,
            _ => &self.live,
        }
    }
}

async fn serve(router: impl FnOnce(String) -> Router) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let origin = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router(origin.clone())).into_future());
    Ok(origin)
}

fn manifest(origin: &str, id: u32, pay_to: Address) -> Manifest {
    let service = |verb: &str| {
        let text =
            format!("Will {verb} documents of kind {id}, in any of forty languages, at once.");
        let (price, schema) = (Amount::from_units(1000 + u64::from(id)), json!({"type": "object"}));
        Service::new(verb, text, price, schema.clone(), schema)
    };
    let provider = ProviderInfo { agent_id: Some(id), ..ProviderInfo::new(format!("Agent {id}")) };
    let payment = PaymentOption::new(Network::Testnet, pay_to, 60);
    Manifest::new(provider, format!("{origin}/{id}"), payment, VERBS.map(service).into())
}
