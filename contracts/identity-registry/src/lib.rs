//! The devnet's Stellar 8004 identity registry: agents, with their owners, wallets and URIs.
//!
//! It has the functions, error codes and events that providers, buyers and validators rely on,
//! and no metadata, token standard or upgrades.
#![no_std]

use soroban_sdk::{
    Address, Bytes, Env, IntoVal, String, TryFromVal, Val, contract, contracterror, contractevent,
    contractimpl, contracttype, panic_with_error,
};

/// An entry that is written with fewer ledgers left than this is extended to twice as many.
const RENEW_UNDER: u32 = 518_400;

#[contracterror]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotOwnerOrApproved = 1,
    UriNotSet = 2,
    AgentNotFound = 3,
    EmptyValue = 8,
}

#[contracttype(export = false)]
enum Key {
    Total,
    Owner(u32),
    Uri(u32),
    Wallet(u32),
    /// The approved address, and its last ledger.
    Approved(u32),
    /// The last ledger in which the second address may act for the first.
    Operator(Address, Address),
}

#[contractevent]
struct Registered {
    #[topic]
    agent_id: u32,
    #[topic]
    owner: Address,
    agent_uri: String,
}

#[contractevent]
struct UriUpdated {
    #[topic]
    agent_id: u32,
    #[topic]
    updated_by: Address,
    new_uri: String,
}

#[contractevent]
struct MetadataSet {
    #[topic]
    agent_id: u32,
    #[topic]
    key: String,
    value: Bytes,
}

#[contract]
pub struct IdentityRegistry;

#[contractimpl]
impl IdentityRegistry {
    // Takes what the deployed registry takes, so that the devnet starts either the same way.
    pub fn __constructor(env: &Env, _owner: Address, _name: String, _symbol: String) {
        env.storage().instance().set(&Key::Total, &0_u32);
    }

    pub fn register(env: &Env, caller: Address) -> u32 {
        Self::register_with_uri(env, caller, String::from_str(env, ""))
    }

    pub fn register_with_uri(env: &Env, caller: Address, agent_uri: String) -> u32 {
        caller.require_auth();
        let agent_id = Self::total_agents(env);
        env.storage().instance().set(&Key::Total, &(agent_id + 1));
        write(env, &Key::Owner(agent_id), &caller);
        if !agent_uri.is_empty() {
            write(env, &Key::Uri(agent_id), &agent_uri);
        }
        change_wallet(env, agent_id, Some(&caller));
        Registered { agent_id, owner: caller, agent_uri }.publish(env);
        agent_id
    }

    pub fn set_agent_uri(
        env: &Env,
        caller: Address,
        agent_id: u32,
        new_uri: String,
    ) -> Result<(), Error> {
        require_controller(env, &caller, agent_id)?;
        if new_uri.is_empty() {
            return Err(Error::EmptyValue);
        }
        write(env, &Key::Uri(agent_id), &new_uri);
        UriUpdated { agent_id, updated_by: caller, new_uri }.publish(env);
        Ok(())
    }

    pub fn set_agent_wallet(
        env: &Env,
        caller: Address,
        agent_id: u32,
        new_wallet: Address,
    ) -> Result<(), Error> {
        require_controller(env, &caller, agent_id)?;
        // The host refuses to be asked for one address twice in a call.
        if new_wallet != caller {
            new_wallet.require_auth();
        }
        change_wallet(env, agent_id, Some(&new_wallet));
        Ok(())
    }

    pub fn unset_agent_wallet(env: &Env, caller: Address, agent_id: u32) -> Result<(), Error> {
        require_controller(env, &caller, agent_id)?;
        change_wallet(env, agent_id, None);
        Ok(())
    }

    pub fn approve(
        env: &Env,
        approver: Address,
        approved: Address,
        token_id: u32,
        live_until_ledger: u32,
    ) -> Result<(), Error> {
        approver.require_auth();
        let owner = Self::find_owner(env, token_id).ok_or(Error::AgentNotFound)?;
        if approver != owner && !Self::is_approved_for_all(env, owner, approver) {
            return Err(Error::NotOwnerOrApproved);
        }
        write(env, &Key::Approved(token_id), &(approved, live_until_ledger));
        Ok(())
    }

    pub fn approve_for_all(env: &Env, owner: Address, operator: Address, live_until_ledger: u32) {
        owner.require_auth();
        write(env, &Key::Operator(owner, operator), &live_until_ledger);
    }

    pub fn agent_uri(env: &Env, agent_id: u32) -> Result<String, Error> {
        read(env, &Key::Uri(agent_id)).ok_or(Error::UriNotSet)
    }

    pub fn get_agent_wallet(env: &Env, agent_id: u32) -> Option<Address> {
        read(env, &Key::Wallet(agent_id))
    }

    pub fn find_owner(env: &Env, agent_id: u32) -> Option<Address> {
        read(env, &Key::Owner(agent_id))
    }

    pub fn owner_of(env: &Env, token_id: u32) -> Address {
        Self::find_owner(env, token_id)
            .unwrap_or_else(|| panic_with_error!(env, Error::AgentNotFound))
    }

    pub fn agent_exists(env: &Env, agent_id: u32) -> bool {
        Self::find_owner(env, agent_id).is_some()
    }

    pub fn total_agents(env: &Env) -> u32 {
        env.storage().instance().get(&Key::Total).unwrap_or(0)
    }

    pub fn get_approved(env: &Env, token_id: u32) -> Option<Address> {
        let (approved, last_ledger): (Address, u32) = read(env, &Key::Approved(token_id))?;
        (env.ledger().sequence() <= last_ledger).then_some(approved)
    }

    pub fn is_approved_for_all(env: &Env, owner: Address, operator: Address) -> bool {
        let last_ledger: Option<u32> = read(env, &Key::Operator(owner, operator));
        last_ledger.is_some_and(|last| env.ledger().sequence() <= last)
    }

    pub fn is_authorized_or_owner(env: &Env, spender: Address, agent_id: u32) -> bool {
        Self::find_owner(env, agent_id).is_some_and(|owner| {
            spender == owner
                || Self::get_approved(env, agent_id).as_ref() == Some(&spender)
                || Self::is_approved_for_all(env, owner, spender)
        })
    }
}

fn require_controller(env: &Env, caller: &Address, agent_id: u32) -> Result<(), Error> {
    caller.require_auth();
    if IdentityRegistry::is_authorized_or_owner(env, caller.clone(), agent_id) {
        Ok(())
    } else if IdentityRegistry::agent_exists(env, agent_id) {
        Err(Error::NotOwnerOrApproved)
    } else {
        Err(Error::AgentNotFound)
    }
}

fn change_wallet(env: &Env, agent_id: u32, wallet: Option<&Address>) {
    match wallet {
        Some(wallet) => write(env, &Key::Wallet(agent_id), wallet),
        None => env.storage().persistent().remove(&Key::Wallet(agent_id)),
    }
    let value = wallet.map_or_else(|| Bytes::new(env), |wallet| wallet.to_string().to_bytes());
    MetadataSet { agent_id, key: String::from_str(env, "agentWallet"), value }.publish(env);
}

fn read<T: TryFromVal<Env, Val>>(env: &Env, key: &Key) -> Option<T> {
    env.storage().persistent().get(key)
}

fn write(env: &Env, key: &Key, value: &impl IntoVal<Env, Val>) {
    let storage = env.storage().persistent();
    storage.set(key, value);
    storage.extend_ttl(key, RENEW_UNDER, 2 * RENEW_UNDER);
}
