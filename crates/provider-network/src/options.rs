//! What differs between deployments of the same terms: addresses, stores and secrets.

use std::sync::Arc;

use stellar_agent_chain::Source;
use stellar_agent_database::Location;
use stellar_agent_protocol::Address;
use stellar_agent_provider_kit::Settings;
use stellar_agent_transport::Resolve;

use crate::{Config, StartError, secrets::Secret};

/// The shortest `NETWORK_SECRET`: it is hashed once, so it must not be guessable.
const MIN_SECRET_CHARS: usize = 32;
/// Nothing limits guesses at the operator token.
const MIN_OPERATOR_TOKEN_CHARS: usize = 16;

/// Everything that [`Network::start`](crate::Network::start) needs.
pub struct Options {
    /// The terms.
    pub config: Config,
    /// The engine's facilitator and leases. Its RPC, store and bookkeeper are set for it.
    pub settings: Settings,
    /// The Stellar RPC. Several, separated by commas, fail over.
    pub rpc_url: String,
    /// The store, which replicas share.
    pub database: Location,
    /// Where buyers reach the network, such as `https://agents.example.com`.
    pub public_url: String,
    /// Whom buyers pay. Payouts come from it.
    pub pay_to: Address,
    /// Seals what is stored: at least 32 random characters, the same on every replica.
    pub secret: Secret,
    /// Without it there are no operator routes.
    pub operator_token: Option<Secret>,
    /// Lets its holder register when registration is not open, and past the limits when it is.
    pub registration_token: Option<Secret>,
    /// Signs payouts. Leave it out to sweep from another process.
    pub source: Option<Source>,
    /// Accepts loopback `http://` endpoints.
    pub dev: bool,
    /// Looks up providers' hosts in place of the system. Its answers are still checked.
    pub resolver: Option<Arc<dyn Resolve>>,
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), StartError> {
        self.config.check()?;
        if self.secret.expose().len() < MIN_SECRET_CHARS {
            return Err(StartError::Setting(format!(
                "NETWORK_SECRET needs {MIN_SECRET_CHARS} random characters or more; \
                 make one with `openssl rand -hex 32`"
            )));
        }
        if matches!(self.database, Location::Memory) {
            let problem = "a network's books must outlast it; use a SQLite file or PostgreSQL";
            return Err(StartError::Setting(problem.into()));
        }
        self.check_operator_token()
    }

    fn check_operator_token(&self) -> Result<(), StartError> {
        let Some(operator) = &self.operator_token else { return Ok(()) };
        let is_shared =
            self.registration_token.as_ref().is_some_and(|it| it.hash() == operator.hash());
        let problem = if is_shared {
            "is also the REGISTRATION_TOKEN, which would make every invited provider an operator"
                .into()
        } else if !self.dev && operator.expose().len() < MIN_OPERATOR_TOKEN_CHARS {
            format!("needs {MIN_OPERATOR_TOKEN_CHARS} random characters or more")
        } else {
            return Ok(());
        };
        let advice = "make one with `openssl rand -hex 32`";
        Err(StartError::Setting(format!("OPERATOR_TOKEN {problem}; {advice}")))
    }
}
