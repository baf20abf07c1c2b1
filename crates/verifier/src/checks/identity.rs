//! C2: the provider's Stellar 8004 registration (§7).

use stellar_agent_chain::registry::{
    FetchError, Registration, RegistrationError, Registries, RegistryError,
};
use stellar_agent_transport::Causes;

use crate::client::own_fault;
use crate::context::Context;
use crate::notes::{Notes, Stop};
use crate::{Finding, Rule};

pub(crate) async fn run(cx: &Context, notes: &Notes) -> Result<(), Stop> {
    let Some(id) = cx.manifest.provider.agent_id else {
        return Err(Stop::skip("the manifest has no provider.agentId, so it is not registered"));
    };
    if cx.options.dev {
        return Err(Stop::skip("a provider in development mode has no registration to check"));
    }
    notes.step(format!("reading agent {id}"));
    let registry = Registries::new(cx.rpc().await?.clone())
        .with_ids(cx.options.identity_registry, cx.options.validation_registry)
        .identity();
    notes.evidence("agentId", id);
    notes.evidence("registry", registry.id());

    if !registry.exists(id).await.map_err(unread)? {
        let message = format!("there is no agent {id} on {}", cx.network());
        return Err(Finding::fail(Rule::I2, message).into());
    }
    let (wallet, uri) =
        tokio::try_join!(registry.wallet(id), registry.agent_uri(id)).map_err(unread)?;

    let pay_to = cx.manifest.payment_option().pay_to;
    notes.evidence("wallet", wallet);
    if wallet != Some(pay_to) {
        let wallet = wallet.map_or("not set".to_owned(), |wallet| wallet.to_string());
        let message = format!("the wallet of agent {id} is {wallet}, but payTo is {pay_to}");
        notes.add(Finding::fail(Rule::I3, message));
    }

    let uri = uri.ok_or_else(|| Finding::fail(Rule::I1, format!("agent {id} has no URI")))?;
    let registration = Registration::fetch(cx.client.http(), &uri).await;
    judge(&registration.map_err(|error| unusable(&error, &uri))?, cx, notes);
    Ok(())
}

fn unread(error: RegistryError) -> Stop {
    Stop::skip(format!("the identity registry could not be read: {error}"))
}

fn unusable(error: &RegistrationError, uri: &str) -> Stop {
    let message = match error {
        RegistrationError::Ipfs => return Stop::skip(error.to_string()),
        RegistrationError::Fetch(FetchError::Http(cause))
            if let Some(reason) = own_fault(cause) =>
        {
            return Stop::skip(format!("the agent's URI {reason}"));
        }
        RegistrationError::Fetch(FetchError::Status(status)) => {
            format!("the agent's URI answered {status}, not 200")
        }
        // Only their causes can quote the provider.
        _ => error.to_string(),
    };
    let finding = Finding::fail(Rule::I1, message);
    finding.seeing(format!("{}; the URI is {uri}", Causes(error))).into()
}

fn judge(registration: &Registration, cx: &Context, notes: &Notes) {
    let services = || format!("its services are {}", registration.document()["services"]);
    if !registration.manifest_urls().contains(&cx.manifest_url.as_str()) {
        let message = "the registration does not list this manifest as stellar-agent-services, \
                       version 1";
        notes.add(Finding::fail(Rule::I1, message).seeing(services()));
    }
    if !registration.lists_web(&cx.manifest.base_url) {
        let message = "the registration does not list baseUrl as web";
        notes.add(Finding::warn(Rule::I1, message).seeing(services()));
    }
    if !registration.accepts_x402() {
        notes.add(Finding::warn(Rule::I1, "the registration does not set x402 to true"));
    }
}
