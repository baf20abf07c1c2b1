//! `provider-network rotate-keys`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use stellar_agent_payment_client::terminal::fields;

use super::{
    answer::{present, text},
    client::Remote,
};

#[derive(Args)]
pub struct RotateKeys {
    /// Also revoke a key that has leaked. Its receipts no longer verify
    #[arg(long, value_name = "KEY_ID", allow_hyphen_values = true)]
    revoke: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl RotateKeys {
    pub async fn run(self, json: bool) -> Result<()> {
        let body = json!({ "revoke": self.revoke });
        let answer = self.remote.operator()?.post("receipt-keys/rotate", &body).await?;
        let signing = ("Signing key", text(&answer["key_id"]));
        let revoked = self.revoke.map(|key_id| ("Revoked", key_id));
        present(json, &answer, || fields([signing].into_iter().chain(revoked)))
    }
}
