//! Runs a Soroban operation against a snapshot, changing nothing.

use std::{fmt::Write, rc::Rc};

use soroban_env_host::{
    HostError, LedgerInfo,
    e2e_invoke::RecordingInvocationAuthMode,
    events::HostEvent,
    storage::{EntryWithLiveUntil, SnapshotSource},
};
use soroban_simulation::simulation::{
    LedgerEntryDiff, SimulationAdjustmentConfig, simulate_invoke_host_function_op,
};
use stellar_xdr::{
    AccountId, DiagnosticEvent, HostFunction, LedgerKey, ScVal, SorobanAuthorizationEntry,
    SorobanTransactionData,
};

use super::{rules::Rules, state::Entries};

/// Events quoted in an error's text, as the host limits them. The reply lists them all.
const QUOTED_EVENTS: usize = 25;

pub struct Simulation<'a> {
    pub ledger: LedgerInfo,
    pub source: &'a AccountId,
    pub function: HostFunction,
    pub auth: RecordingInvocationAuthMode,
    pub instruction_leeway: u32,
    /// Recorded nonces come from this, so it must differ from call to call.
    pub seed: [u8; 32],
}

pub struct Simulated {
    pub return_value: ScVal,
    pub auth: Vec<SorobanAuthorizationEntry>,
    pub data: SorobanTransactionData,
    pub changes: Vec<LedgerEntryDiff>,
    pub events: Vec<DiagnosticEvent>,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SimulationFailure {
    pub message: String,
    pub events: Vec<DiagnosticEvent>,
}

impl From<String> for SimulationFailure {
    fn from(message: String) -> Self {
        Self { message, events: Vec::new() }
    }
}

struct Snapshot(Entries);

impl SnapshotSource for Snapshot {
    fn get(&self, key: &Rc<LedgerKey>) -> Result<Option<EntryWithLiveUntil>, HostError> {
        Ok(self.0.get(&**key).map(|stored| (Rc::new(stored.entry.clone()), stored.live_until)))
    }
}

impl Simulation<'_> {
    pub fn run(self, rules: &Rules, entries: &Entries) -> Result<Simulated, SimulationFailure> {
        let mut margins = SimulationAdjustmentConfig::default_adjustment();
        let instructions = &mut margins.instructions.additive_factor;
        *instructions = self.instruction_leeway.max(*instructions);
        let outcome = simulate_invoke_host_function_op(
            Rc::new(Snapshot(entries.clone())),
            &rules.soroban,
            &margins,
            &self.ledger,
            self.function,
            self.auth,
            self.source,
            self.seed,
            true,
        )
        .map_err(|error| format!("{error:#}"))?;
        let events = outcome.diagnostic_events;
        match outcome.invoke_result {
            Ok(return_value) => Ok(Simulated {
                return_value,
                auth: outcome.auth,
                data: outcome.transaction_data.ok_or("no resources were recorded".to_owned())?,
                changes: outcome.modified_entries,
                events,
            }),
            Err(error) => Err(SimulationFailure { message: describe(&error, &events), events }),
        }
    }
}

/// The text that Stellar RPC gives: the error's code, then the events that explain it.
fn describe(failure: &HostError, events: &[DiagnosticEvent]) -> String {
    let mut text = format!("HostError: {:?}\n\nEvent log (newest first):\n", failure.error);
    for (index, diagnostic) in events.iter().rev().take(QUOTED_EVENTS).enumerate() {
        let failed_call = !diagnostic.in_successful_contract_call;
        let event = HostEvent { event: diagnostic.event.clone(), failed_call };
        // An event that cannot be shown still leaves the others.
        let _ = writeln!(text, "   {index}: {event}");
    }
    text
}
