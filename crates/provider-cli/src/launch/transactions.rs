//! Each step as an unsigned transaction, with the words that go beside it.

use anyhow::{Context, Result};
use stellar_agent_chain::convert::usdc_asset;
use stellar_agent_chain::registry::{Call, Registration};
use stellar_agent_chain::{TransactionBuilder, bid, operation, time_bound, xdr};
use stellar_agent_protocol::AccountId;

use super::plan::{self, Action};
use super::run::Launch;
use super::signers::Signers;

pub(super) struct Unsigned {
    pub envelope: xdr::TransactionEnvelope,
    pub source: AccountId,
    pub max_fee: u32,
    pub words: String,
}

impl Launch {
    /// Builds and simulates `action` against the chain as it is now.
    pub(super) async fn build(&self, action: Action, signers: &Signers) -> Result<Unsigned> {
        let built = self.unsigned(action, signers).await;
        built.with_context(|| format!("cannot {}", action.title().to_lowercase()))
    }

    async fn unsigned(&self, action: Action, signers: &Signers) -> Result<Unsigned> {
        let (identity, pay_to) = (self.registries.identity(), self.subject.pay_to);
        let url = &self.subject.manifest_url;
        let agent = || self.agent.as_ref().context("the provider is not registered");
        match action {
            Action::Trustline => self.trustline(signers).await,
            Action::Register => {
                let owner = signers.owner()?;
                let call = identity.register(owner, &self.registration().data_uri());
                let words = format!("Lists {url} in the public registry, with you as its owner.");
                prepare(call, owner, words, signers).await
            }
            Action::UpdateRegistration => {
                let (owner, agent) = (signers.owner()?, agent()?);
                let file = plan::updated(agent.file.as_ref().ok(), &self.registration())?;
                let call = identity.set_agent_uri(owner, agent.id, &file.data_uri());
                prepare(call, owner, format!("Points agent {} at {url}.", agent.id), signers).await
            }
            Action::SetWallet => {
                let (id, (source, cosigner)) = (agent()?.id, signers.for_wallet(pay_to)?);
                let mut call = identity.set_agent_wallet(signers.owner()?, id, pay_to);
                if let Some(cosigner) = cosigner {
                    call = call.cosigned_by(cosigner.clone());
                }
                prepare(call, source, format!("Says that agent {id} is paid at {pay_to}."), signers)
                    .await
            }
            Action::RequestValidation => {
                let request = self.request.as_ref().context("there is no request to send")?;
                let (owner, validator, id) =
                    (signers.owner()?, request.validator, request.agent_id);
                let (uri, hash) = (request.data_uri(), request.hash());
                let call = self.registries.validation().request(owner, validator, id, &uri, hash);
                prepare(call, owner, format!("Asks {validator} to check {url}."), signers).await
            }
        }
    }

    /// The fee of making the owner the wallet, which unlike the real call is simulated unsigned.
    pub(super) async fn wallet_fee_estimate(&self, id: u32, signers: &Signers) -> Result<u32> {
        let owner = signers.owner()?;
        let call = self.registries.identity().set_agent_wallet(owner, id, owner);
        Ok(call.prepare(owner).await.context("cannot estimate the wallet's fee")?.max_fee)
    }

    fn registration(&self) -> Registration {
        let project = &self.project;
        Registration::for_provider(&project.provider, &project.manifest_url, &project.base_url)
    }

    async fn trustline(&self, signers: &Signers) -> Result<Unsigned> {
        let rpc = self.registries.rpc();
        let source = self.subject.pay_to.account().context("a contract needs no trustline")?;
        let (account, history, bid) =
            tokio::try_join!(rpc.account(source), rpc.history(), bid(rpc, false))?;
        let sequence = account.context("payTo does not exist")?.next_sequence();
        let valid_until = time_bound(history.latest_ledger_close_time, signers.lifetime());
        let tx = TransactionBuilder::new(source, sequence, valid_until)
            .inclusion_fee(bid)
            .operation(operation::change_trust(usdc_asset(rpc.network()), i64::MAX))
            .build()?;
        let words = format!("Lets {source} receive USDC. It sets 0.5 XLM aside while it exists.");
        Ok(Unsigned { max_fee: tx.fee, envelope: tx.into(), source, words })
    }
}

async fn prepare<T>(
    call: Call<T>,
    source: AccountId,
    words: String,
    signers: &Signers,
) -> Result<Unsigned> {
    let prepared = call.valid_for(signers.lifetime()).prepare(source).await?;
    Ok(Unsigned { envelope: prepared.envelope().clone(), source, max_fee: prepared.max_fee, words })
}
