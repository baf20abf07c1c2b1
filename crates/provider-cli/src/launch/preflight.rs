//! What must work before anything is signed.

use anyhow::{Result, anyhow, bail, ensure};
use stellar_agent_chain::Rpc;
use stellar_agent_payment_client::Holdings;
use stellar_agent_protocol::{AccountId, Amount, Mode, Network};
use stellar_agent_provider_kit::{StartError, check_facilitator};

use super::command::Order;
use super::plan::{Goal, funding_advice};
use crate::flags::config_flag;
use crate::project::{Project, has_example};

/// Checks the RPC, HTTPS, the facilitator and the example, and names every problem at once.
pub(super) async fn check(project: &Project, order: &Order) -> Result<Rpc> {
    let facilitator =
        async { if order.goal == Goal::Launch { facilitator(project).await } else { Ok(()) } };
    let (rpc, facilitator) = tokio::join!(project.rpc(), facilitator);
    let problems = [
        ("HTTPS", https(project, order)),
        ("facilitator", facilitator),
        ("example", example(project, order)),
    ];
    let mut problems: Vec<_> = problems
        .into_iter()
        .filter_map(|(name, check)| check.err().map(|error| format!("{name}: {error:#}")))
        .collect();
    if problems.is_empty() {
        return rpc;
    }
    problems.extend(rpc.err().map(|error| format!("RPC: {error:#}")));
    bail!("the provider is not ready, and nothing was signed\n{}", problems.join("\n"))
}

fn example(project: &Project, order: &Order) -> Result<()> {
    match project.config() {
        Some(file) if order.validator.is_some() && !has_example(file) => bail!(
            "no service has an example for the verifier to pay for; run `provider-kit try \
             --save-example{}`",
            config_flag(file.path())
        ),
        _ => Ok(()),
    }
}

fn https(project: &Project, order: &Order) -> Result<()> {
    let is_rehearsal = project.mode == Mode::Development
        && project.network == Network::Testnet
        && order.validator.is_none();
    let mode = if is_rehearsal { Mode::Development } else { Mode::Production };
    ensure!(
        order.goal == Goal::Trustline || mode.check_manifest_url(&project.manifest_url).is_ok(),
        "buyers and verifiers cannot use {}; set baseUrl to the public https:// address that you \
         deploy to",
        project.base_url
    );
    Ok(())
}

/// The public facilitator is for testnet alone.
fn may_settle_on(network: Network, facilitator_url: &str) -> bool {
    network == Network::Testnet
        || Some(facilitator_url.trim_end_matches('/')) != Network::Testnet.default_facilitator_url()
}

async fn facilitator(project: &Project) -> Result<()> {
    // A provider without a config is running, and has checked its own.
    let Some((url, headers)) = project.facilitator()? else { return Ok(()) };
    let network = project.network;
    let choose = "set facilitator to one that does, with its API key in facilitatorHeaders, or run \
                  your own stellar-facilitator";
    ensure!(may_settle_on(network, &url), "it does not settle on mainnet; {choose}");

    check_facilitator(&url, &headers, network).await.map_err(|error| {
        let problem = match error {
            StartError::Facilitator(problem) => problem,
            error => error.to_string(),
        };
        anyhow!("{problem}. In the config, check facilitator and facilitatorHeaders")
    })
}

/// Fails unless `account` exists and has `stroops` beyond its reserve.
pub(super) async fn xlm(rpc: &Rpc, account: AccountId, stroops: u64) -> Result<()> {
    let (network, needed) = (rpc.network(), Amount::from_units(stroops));
    let Some(holdings) = Holdings::of(rpc, account).await? else {
        bail!("XLM: {account} does not exist on {network}; {}", funding_advice(account, network));
    };
    ensure!(
        holdings.spendable_xlm >= needed,
        "XLM: {account} needs about {} XLM beyond its reserve, and has {}; send it more",
        needed.usdc(),
        holdings.spendable_xlm.usdc()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mainnet_does_not_take_testnets_facilitator() {
        let public = format!("{}/", Network::Testnet.default_facilitator_url().unwrap());
        assert!(may_settle_on(Network::Testnet, &public));
        assert!(!may_settle_on(Network::Pubnet, &public));
        assert!(may_settle_on(Network::Pubnet, "https://facilitator.example"));
    }
}
