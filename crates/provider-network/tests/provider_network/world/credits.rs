//! A buyer who pays with credits.

use http::request::Builder;
use serde_json::{Value, json};
use stellar_agent_payment_client::Job;
use stellar_agent_protocol::{Digest, JobId, JobToken};

use super::{Answer, Node, World, send};

/// A credit key, as a buyer makes one.
#[derive(Clone)]
pub struct CreditKey(pub String);

/// A call that can be repeated.
pub struct CreditCall {
    pub id: JobId,
    pub token: JobToken,
    path: String,
    input: Value,
}

impl CreditKey {
    pub fn random() -> Self {
        Self(JobToken::random().expose().to_owned())
    }

    /// The body that names it in a purchase or a rotation.
    pub fn named(&self) -> Value {
        json!({ "key_hash": Digest::of(&self.0) })
    }

    /// Buys the first pack on offer.
    pub async fn top_up(&self, world: &World, node: &Node) -> Job {
        let terms = node.get("/v1/credits", None).await.ok();
        let (manifest, service) = (&terms["manifest_url"], &terms["packs"][0]["service"]);
        world.buy(manifest.as_str().unwrap(), service.as_str().unwrap(), self.named()).await
    }

    pub async fn balance(&self, node: &Node) -> Answer {
        node.get("/v1/credits/balance", Some(&self.0)).await
    }
}

impl CreditCall {
    /// A call of `offer`, a row of the catalog.
    pub fn new(offer: &Value, input: Value) -> Self {
        let url: http::Uri = offer["credit_call_url"].as_str().unwrap().parse().unwrap();
        Self { id: JobId::random(), token: JobToken::random(), path: url.path().into(), input }
    }

    /// The request without `Idempotency-Key` and `Job-Token`.
    pub fn bare(&self, node: &Node, key: &CreditKey) -> Builder {
        node.request("POST", &self.path, Some(&key.0)).header("content-type", "application/json")
    }

    pub async fn send(&self, node: &Node, key: &CreditKey) -> Answer {
        let request = self
            .bare(node, key)
            .header("idempotency-key", self.id.to_string())
            .header("job-token", self.token.expose());
        send(request, self.input.to_string()).await
    }
}
