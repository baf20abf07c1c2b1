//! What a provider does with its own record.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use stellar_agent_payment_client::terminal::{self, fields};
use stellar_agent_transport::cli::UsageError;

use super::{
    answer::{present, required},
    client::{Client, Remote, provider_id},
    describe,
    secret_file::{self, Draft},
};
use crate::{cli::site::variable, secrets::Secret};

/// Where a provider keeps its owner secret.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub(super) struct OwnerSecret {
    /// The file that holds the owner secret, and gets a new one [default: read OWNER_SECRET]
    #[arg(long, value_name = "FILE", env = "OWNER_SECRET_FILE")]
    pub secret_file: Option<PathBuf>,
}

impl OwnerSecret {
    pub fn read(&self) -> Result<Option<Secret>> {
        let from_file = |path| secret_file::read(path).map(Some);
        self.secret_file.as_deref().map_or_else(|| Ok(variable("OWNER_SECRET")), from_file)
    }

    pub fn draft(&self) -> Result<Option<Draft>> {
        self.secret_file.as_deref().map(Draft::beside).transpose()
    }

    /// Moves a new secret from `answer` to its file. One that has no file, or cannot be saved,
    /// stays in the answer. Returns what to tell its owner.
    pub fn keep(&self, draft: Option<Draft>, answer: &mut Value) -> Result<String> {
        let secret = required(answer, "owner_secret")?.to_owned();
        if let Some((draft, path)) = draft.zip(self.secret_file.as_ref()) {
            match draft.keep(&secret) {
                Ok(()) => {
                    answer["owner_secret"] = Value::Null;
                    return Ok(format!("The owner secret is in {}.", path.display()));
                }
                Err(error) => terminal::log(format!("cannot save {}: {error}", path.display())),
            }
        }
        let shown = fields([("Owner secret", secret)]);
        Ok(format!("{shown}\nIt is shown only now. Keep it, and give it as OWNER_SECRET."))
    }
}

#[derive(Args)]
pub struct Owner {
    /// The provider's id
    #[arg(env = "PROVIDER_ID", value_parser = provider_id)]
    pub(super) provider: String,
    #[command(flatten)]
    secret: OwnerSecret,
    #[command(flatten)]
    remote: Remote,
}

impl Owner {
    fn credential(&self) -> Result<Option<Secret>> {
        Ok(self.secret.read()?.or_else(|| variable("OPERATOR_TOKEN")))
    }

    /// A client that speaks as the owner, or else as the operator.
    pub(super) fn client(&self) -> Result<Client> {
        Ok(self.remote.with(Some(self.credential()?.ok_or_else(no_secret)?)))
    }

    pub(super) fn path(&self, action: &str) -> String {
        format!("providers/{}{action}", self.provider)
    }

    pub async fn show(self, json: bool) -> Result<()> {
        let answer = self.remote.with(self.credential()?).get(&self.path("")).await?;
        present(json, &answer, || describe::provider(&answer["provider"]))
    }

    pub async fn self_test(self, json: bool) -> Result<()> {
        let answer = self.client()?.post(&self.path("/self-test"), &json!({})).await?;
        let test = &answer["self_test"];
        present(json, &answer, || fields([("Self-test", describe::self_test(test))]))?;
        ensure!(test["ok"] == true, "the endpoint did not deliver; mend it and test again");
        Ok(())
    }

    pub async fn name_check(self, json: bool) -> Result<()> {
        let answer = self.client()?.post(&self.path("/name-check"), &json!({})).await?;
        let binding = &answer["name_binding"];
        let verdict = describe::name_binding(binding).unwrap_or_default();
        present(json, &answer, || fields([("ENS name", verdict)]))?;
        let advice = binding["detail"].as_str().unwrap_or("check its records");
        ensure!(binding["reason"] == "payee-bound", "the name is not shown to be yours: {advice}");
        Ok(())
    }

    pub async fn rotate_secret(self, json: bool) -> Result<()> {
        let client = self.remote.with(Some(self.secret.read()?.ok_or_else(no_secret)?));
        let draft = self.secret.draft()?;
        let mut answer = client.post(&self.path("/rotate-secret"), &json!({})).await?;
        let kept = self.secret.keep(draft, &mut answer)?;
        present(json, &answer, || format!("The old secret no longer works.\n{kept}"))
    }
}

fn no_secret() -> UsageError {
    UsageError::new("give the provider's owner secret in OWNER_SECRET, or with --secret-file")
}
