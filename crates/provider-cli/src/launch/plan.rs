//! What is left to do, and whether it may be done. No I/O.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use stellar_agent_chain::registry::Registration;
use stellar_agent_protocol::{AccountId, Address, Network};

use super::agent::Agent;
use super::standing::{Payee, Subject};

/// The command that is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Trustline,
    Register,
    RequestValidation,
    Launch,
}

/// One transaction of a launch, in the order that they are sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Action {
    Trustline,
    Register,
    UpdateRegistration,
    SetWallet,
    RequestValidation,
}

impl Action {
    pub fn title(self) -> &'static str {
        match self {
            Self::Trustline => "Add a USDC trustline",
            Self::Register => "Register the provider",
            Self::UpdateRegistration => "Update the registration",
            Self::SetWallet => "Set the agent's wallet",
            Self::RequestValidation => "Ask to be verified",
        }
    }
}

/// How an account comes to exist, or gets more XLM.
pub(super) fn funding_advice(account: impl std::fmt::Display, network: Network) -> String {
    match network {
        Network::Testnet => format!(
            "open https://friendbot.stellar.org/?addr={account} (on a devnet, its /friendbot)"
        ),
        Network::Pubnet => "send it 5 XLM from a wallet or an exchange".to_owned(),
    }
}

pub(super) fn trustline(payee: Payee, pay_to: Address, network: Network) -> Result<Option<Action>> {
    match payee {
        Payee::Ready => Ok(None),
        Payee::NoTrustline => Ok(Some(Action::Trustline)),
        Payee::NoAccount => {
            bail!("payTo {pay_to} does not exist on {network}; {}", funding_advice(pay_to, network))
        }
        Payee::Frozen => bail!("the USDC issuer has frozen payTo {pay_to}; choose another account"),
    }
}

/// What makes `agent` pass I1 and I3. A registration is replaced only if `may_update`, since a
/// mistyped id would otherwise overwrite another of the owner's agents.
pub(super) fn repairs(agent: &Agent, subject: &Subject, may_update: bool) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    if let Some(problem) = agent.listing_problem(&subject.manifest_url) {
        if !may_update {
            bail!(
                "{problem}; correct or remove provider.agentId, or add --update if this provider \
                 has moved"
            );
        }
        actions.push(Action::UpdateRegistration);
    }
    actions.extend(agent.wallet_problem(subject.pay_to).map(|_| Action::SetWallet));
    Ok(actions)
}

/// `wanted`, with whatever else the owner had put into `current`.
pub(super) fn updated(
    current: Option<&Registration>,
    wanted: &Registration,
) -> Result<Registration> {
    let Some(current) = current else { return Ok(wanted.clone()) };
    let mut file = current.document().clone();
    for (name, value) in wanted.document().as_object().into_iter().flatten() {
        file[name] = value.clone();
    }
    let others = current.document()["services"].as_array().into_iter().flatten();
    let others = others.filter(|it| wanted.services().all(|ours| it["name"] != ours.name));
    if let Some(services) = file["services"].as_array_mut() {
        services.extend(others.cloned());
    }
    Ok(Registration::read(file.to_string().as_bytes())?)
}

/// An answer by the provider itself would prove nothing.
pub(super) fn check_validator(validator: AccountId, owner: Address, wallet: Address) -> Result<()> {
    for (role, address) in [("owner", owner), ("wallet", wallet)] {
        if address == validator.into() {
            bail!(
                "{validator} is the agent's own {role}; give --validator an independent verifier"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_update_keeps_the_owners_other_fields_and_services() {
        let mcp = json!({ "name": "MCP", "endpoint": "https://mcp.example" });
        let old = json!({ "name": "stellar-agent-services", "endpoint": "https://a.example/m", "version": "1" });
        let current = json!({ "name": "Old", "image": "logo.png", "services": [old, mcp] });
        let current = Registration::read(current.to_string().as_bytes()).unwrap();
        let wanted = Registration::new("New", "https://b.example/m", "https://b.example");

        let file = updated(Some(&current), &wanted).unwrap();
        assert_eq!(file.manifest_urls(), ["https://b.example/m"]);
        assert_eq!((file.name(), &file.document()["image"]), (Some("New"), &json!("logo.png")));
        assert_eq!(file.document()["services"][2], mcp);
    }
}
