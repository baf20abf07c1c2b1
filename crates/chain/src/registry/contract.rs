//! What both registries share: simulated calls, and pages of events.

use stellar_agent_protocol::{Address, Timestamp};

use super::value::FromValue;
use super::{Refusal, Registry, RegistryError};
use crate::convert::{list, sc_address, symbol};
use crate::rpc::{AuthMode, EventFilter, EventPage, Simulation, Start, TopicSegment};
use crate::transaction::NOBODY;
use crate::xdr::{self, ScVal};
use crate::{Rpc, RpcError, SimulationFailure, TransactionBuilder, operation};

#[derive(Debug, Clone)]
pub(super) struct Contract {
    pub rpc: Rpc,
    pub registry: Registry,
    pub id: Address,
}

impl Contract {
    pub fn invocation<const N: usize>(
        &self,
        function: &'static str,
        args: [ScVal; N],
    ) -> xdr::InvokeContractArgs {
        let contract_address = sc_address(self.id);
        xdr::InvokeContractArgs {
            contract_address,
            function_name: symbol(function),
            args: list(args),
        }
    }

    pub async fn read<T: FromValue, const N: usize>(
        &self,
        function: &'static str,
        args: [ScVal; N],
    ) -> Result<T, RegistryError> {
        let call = operation::invoke_contract(self.invocation(function, args), list([]));
        let transaction = TransactionBuilder::new(NOBODY, 1, Timestamp::MAX).operation(call);
        let simulation = self.simulate(&transaction, AuthMode::Record).await?;
        T::from_value(&simulation.return_value).ok_or(RegistryError::Unexpected(function))
    }

    pub async fn simulate(
        &self,
        transaction: &TransactionBuilder,
        mode: AuthMode,
    ) -> Result<Simulation, RegistryError> {
        let outcome = self.rpc.simulate_transaction(&transaction.build()?, mode).await?;
        outcome.map_err(|failure| self.explain(failure))
    }

    fn explain(&self, failure: SimulationFailure) -> RegistryError {
        match failure.contract_error() {
            Some(code) => RegistryError::Refused(Refusal::from_code(self.registry, code)),
            None if failure.error.contains("Error(Storage, MissingValue)") => {
                RegistryError::NotDeployed(self.registry, self.id)
            }
            None => RegistryError::Simulation(failure),
        }
    }

    pub async fn events(
        &self,
        start: &Start,
        last_ledger: Option<u32>,
        topics: Vec<Vec<TopicSegment>>,
        limit: u32,
    ) -> Result<EventPage, RegistryError> {
        let filter = EventFilter { contract_ids: vec![self.id], topics };
        let error = match self.rpc.get_events(start, last_ledger, &[filter], limit).await {
            Ok(page) => return Ok(page),
            Err(error @ RpcError::Refused { .. }) if !error.is_outage() => error,
            Err(error) => return Err(error.into()),
        };
        // A node refuses a start outside its history in words that are no part of its interface.
        let health = self.rpc.get_health().await?;
        Err(match start.ledger() {
            Some(ledger) if ledger < health.oldest_ledger => {
                RegistryError::Forgotten { oldest_ledger: health.oldest_ledger }
            }
            // It may have caught up since it refused.
            Some(ledger) if ledger >= health.latest_ledger => RegistryError::Behind(ledger),
            _ => error.into(),
        })
    }
}
