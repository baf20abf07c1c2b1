//! Reading the chain for what is missing, and checking that all of it can be done.

use anyhow::{Result, bail, ensure};
use stellar_agent_chain::BASE_RESERVE;
use stellar_agent_protocol::AccountId;

use super::plan::{self, Action, Goal};
use super::preflight;
use super::report::Step;
use super::run::Launch;
use super::signers::Signers;
use super::standing::{latest_request, payee};

impl Launch {
    /// What is missing, once it is known that the signers may do all of it.
    pub(super) async fn plan(&mut self, signers: &mut Signers) -> Result<Vec<Action>> {
        let (goal, pay_to, network) = (self.order.goal, self.subject.pay_to, self.project.network);
        let mut actions = Vec::new();
        if matches!(goal, Goal::Trustline | Goal::Launch) {
            actions.extend(plan::trustline(
                payee(&self.registries, pay_to).await?,
                pay_to,
                network,
            )?);
        }
        if goal != Goal::Trustline {
            actions.extend(self.plan_agent(signers).await?);
        }
        actions.extend(self.plan_request(&actions).await?);

        if let Some(agent) = &self.agent
            && actions.iter().any(|action| *action != Action::Trustline)
        {
            let (id, owner) = (agent.id, agent.owner);
            let asking = signers.connect(owner).await?;
            ensure!(
                self.registries.identity().is_controller(asking, id).await?,
                "{asking} does not control agent {id}; sign as its owner, {owner}, or correct \
                 provider.agentId"
            );
        }
        if let Some(validator) = self.order.validator {
            let owner = match &self.agent {
                Some(agent) => agent.owner,
                None => signers.owner()?.into(),
            };
            plan::check_validator(validator, owner, pay_to)?;
        }
        if actions.contains(&Action::RequestValidation) {
            self.request = None;
            if self.agent.is_some() {
                self.draft_request()?;
            }
        }
        Ok(actions)
    }

    async fn plan_agent(&mut self, signers: &mut Signers) -> Result<Vec<Action>> {
        let (may_register, pay_to) =
            (self.order.goal != Goal::RequestValidation, self.subject.pay_to);
        let register = self.project.command_line("register");
        self.read_agent().await?;
        if self.subject.agent_id.is_none() {
            ensure!(may_register, "provider.agentId is not set [I2]; run `{register}` first");
            let owner = signers.connect(pay_to).await?;
            if !self.adopt_own_agent(owner).await? {
                let wallet = (pay_to != owner.into()).then_some(Action::SetWallet);
                return Ok([Action::Register].into_iter().chain(wallet).collect());
            }
        }
        let Some(agent) = &self.agent else {
            bail!(
                "there is no agent {} on {} [I2]; correct provider.agentId, or remove it to \
                 register anew",
                self.subject.agent_id.unwrap_or_default(),
                self.project.network
            );
        };
        if may_register {
            return plan::repairs(agent, &self.subject, self.order.agent.update);
        }
        match agent.listing_problem(&self.subject.manifest_url).or(agent.wallet_problem(pay_to)) {
            Some(problem) => bail!("{problem}; run `{register}` first"),
            None => Ok(Vec::new()),
        }
    }

    /// `request-validation` always asks. `launch` asks once, and again if it changes the agent.
    async fn plan_request(&mut self, before: &[Action]) -> Result<Option<Action>> {
        let Some(validator) = self.order.validator else { return Ok(None) };
        let changes_agent = before.iter().any(|action| *action != Action::Trustline);
        if let Some(agent) = self.agent.as_ref().filter(|_| !changes_agent) {
            if self.request.as_ref().is_some_and(|resumed| resumed.validator == validator) {
                return Ok(None);
            }
            if self.order.goal == Goal::Launch {
                let latest = latest_request(&self.registries, agent.id, Some(validator.into()));
                self.earlier_request = latest.await?.map(|(hash, _)| hash);
            }
        }
        Ok(self.earlier_request.is_none().then_some(Action::RequestValidation))
    }

    /// Simulates what can be, and checks that each account can sign and pay for its part.
    pub(super) async fn price(&self, actions: &[Action], signers: &Signers) -> Result<Vec<Step>> {
        let (rpc, pay_to) = (self.registries.rpc(), self.subject.pay_to);
        let (mut steps, mut costs, mut fee) = (Vec::new(), Vec::<(AccountId, u64)>::new(), 0);
        for &action in actions {
            let (source, reserve) = match action {
                Action::Trustline => (signers.for_trustline(pay_to)?, BASE_RESERVE.unsigned_abs()),
                // A contract can agree to be the wallet only of an agent that exists.
                Action::SetWallet if pay_to.account().is_none() && self.agent.is_none() => {
                    (signers.owner()?, 0)
                }
                Action::SetWallet => (signers.for_wallet(pay_to)?.0, 0),
                _ => (signers.owner()?, 0),
            };
            preflight::xlm(rpc, source, 0).await?;
            // A step that needs the new agent is taken to cost what the registration does.
            let can_simulate = match action {
                Action::Trustline | Action::Register | Action::UpdateRegistration => true,
                Action::SetWallet => false,
                Action::RequestValidation => self.agent.is_some(),
            };
            if can_simulate {
                fee = self.build(action, signers).await?.max_fee.into();
            } else if let (Action::SetWallet, Some(agent)) = (action, &self.agent) {
                fee = self.wallet_fee_estimate(agent.id, signers).await?.into();
            }
            costs.push((source, fee + reserve));
            let total = costs.iter().filter(|(payer, _)| *payer == source).map(|(_, cost)| cost);
            preflight::xlm(rpc, source, total.sum()).await?;
            let max_fee_stroops = can_simulate.then_some(fee);
            steps.push(Step { action, transaction: None, max_fee_stroops });
        }
        Ok(steps)
    }
}
