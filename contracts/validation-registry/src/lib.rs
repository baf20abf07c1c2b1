//! The devnet's Stellar 8004 validation registry: requests to be verified, and their answers.
//!
//! As on the real network, a request's and an answer's URI are published in events and not stored.
#![no_std]

use soroban_sdk::{
    Address, BytesN, Env, IntoVal, String, TryFromVal, Val, Vec, contract, contractclient,
    contracterror, contractevent, contractimpl, contracttype,
};

/// An entry that is written with fewer ledgers left than this is extended to twice as many.
const RENEW_UNDER: u32 = 518_400;
const MAX_RESPONSE: u32 = 100;

#[contracterror]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotOwnerOrApproved = 1,
    RequestNotFound = 2,
    InvalidResponse = 3,
    RequestAlreadyExists = 4,
    NotDesignatedValidator = 5,
    AgentNotFound = 7,
}

#[contracttype]
#[derive(Clone)]
pub struct ValidationStatus {
    pub agent_id: u32,
    pub has_response: bool,
    pub last_update: u64,
    pub response: u32,
    pub response_hash: BytesN<32>,
    pub tag: String,
    pub validator_address: Address,
}

#[contracttype]
pub struct ValidationSummary {
    pub average_response: u32,
    pub count: u64,
}

/// A list of request hashes, with one ledger entry for each.
#[contracttype(export = false)]
#[derive(Clone)]
enum List {
    Agent(u32),
    Validator(Address),
}

#[contracttype(export = false)]
enum Key {
    Identity,
    Status(BytesN<32>),
    Length(List),
    Item(List, u32),
}

#[contractevent]
struct ValidationRequest {
    #[topic]
    validator_address: Address,
    #[topic]
    agent_id: u32,
    #[topic]
    request_hash: BytesN<32>,
    request_uri: String,
}

#[contractevent]
struct ValidationResponse {
    #[topic]
    validator_address: Address,
    #[topic]
    agent_id: u32,
    #[topic]
    request_hash: BytesN<32>,
    response: u32,
    response_hash: BytesN<32>,
    response_uri: String,
    tag: String,
}

#[contractclient(name = "IdentityClient")]
pub trait Identity {
    fn agent_exists(env: Env, agent_id: u32) -> bool;
    fn is_authorized_or_owner(env: Env, spender: Address, agent_id: u32) -> bool;
}

#[contract]
pub struct ValidationRegistry;

#[contractimpl]
impl ValidationRegistry {
    // Takes what the deployed registry takes, so that the devnet starts either the same way.
    pub fn __constructor(env: &Env, _owner: Address, identity_registry: Address) {
        env.storage().instance().set(&Key::Identity, &identity_registry);
    }

    pub fn validation_request(
        env: &Env,
        caller: Address,
        validator_address: Address,
        agent_id: u32,
        request_uri: String,
        request_hash: BytesN<32>,
    ) -> Result<(), Error> {
        caller.require_auth();
        let identity = IdentityClient::new(env, &Self::get_identity_registry(env));
        if !identity.is_authorized_or_owner(&caller, &agent_id) {
            let exists = identity.agent_exists(&agent_id);
            return Err(if exists { Error::NotOwnerOrApproved } else { Error::AgentNotFound });
        }
        if Self::request_exists(env, request_hash.clone()) {
            return Err(Error::RequestAlreadyExists);
        }
        let unanswered = ValidationStatus {
            agent_id,
            has_response: false,
            last_update: env.ledger().sequence().into(),
            response: 0,
            response_hash: BytesN::from_array(env, &[0; 32]),
            tag: String::from_str(env, ""),
            validator_address: validator_address.clone(),
        };
        write(env, &Key::Status(request_hash.clone()), &unanswered);
        List::Agent(agent_id).push(env, &request_hash);
        List::Validator(validator_address.clone()).push(env, &request_hash);
        ValidationRequest { validator_address, agent_id, request_hash, request_uri }.publish(env);
        Ok(())
    }

    pub fn validation_response(
        env: &Env,
        caller: Address,
        request_hash: BytesN<32>,
        response: u32,
        response_uri: String,
        response_hash: BytesN<32>,
        tag: String,
    ) -> Result<(), Error> {
        caller.require_auth();
        if response > MAX_RESPONSE {
            return Err(Error::InvalidResponse);
        }
        let ValidationStatus { agent_id, validator_address, .. } =
            Self::get_validation_status(env, request_hash.clone())?;
        if caller != validator_address {
            return Err(Error::NotDesignatedValidator);
        }
        let answered = ValidationStatus {
            agent_id,
            has_response: true,
            last_update: env.ledger().sequence().into(),
            response,
            response_hash: response_hash.clone(),
            tag: tag.clone(),
            validator_address: caller,
        };
        write(env, &Key::Status(request_hash.clone()), &answered);
        ValidationResponse {
            validator_address,
            agent_id,
            request_hash,
            response,
            response_hash,
            response_uri,
            tag,
        }
        .publish(env);
        Ok(())
    }

    pub fn get_validation_status(
        env: &Env,
        request_hash: BytesN<32>,
    ) -> Result<ValidationStatus, Error> {
        read(env, &Key::Status(request_hash)).ok_or(Error::RequestNotFound)
    }

    pub fn request_exists(env: &Env, request_hash: BytesN<32>) -> bool {
        env.storage().persistent().has(&Key::Status(request_hash))
    }

    pub fn get_summary(
        env: &Env,
        agent_id: u32,
        validator_addresses: Vec<Address>,
        tag: String,
    ) -> ValidationSummary {
        let is_wanted = |it: &ValidationStatus| {
            it.has_response
                && (tag.is_empty() || it.tag == tag)
                && (validator_addresses.is_empty()
                    || validator_addresses.contains(&it.validator_address))
        };
        let hashes = List::Agent(agent_id).page(env, 0, u32::MAX);
        let answers = hashes.iter().filter_map(|it| read(env, &Key::Status(it))).filter(is_wanted);
        let (sum, count) = answers.fold((0, 0), |(sum, count), it| (sum + it.response, count + 1));
        let average_response = u32::checked_div(sum, count).unwrap_or(0);
        ValidationSummary { average_response, count: count.into() }
    }

    pub fn get_agent_validations_paginated(
        env: &Env,
        agent_id: u32,
        start: u32,
        limit: u32,
    ) -> Vec<BytesN<32>> {
        List::Agent(agent_id).page(env, start, limit)
    }

    pub fn get_validator_requests_paginated(
        env: &Env,
        validator_address: Address,
        start: u32,
        limit: u32,
    ) -> Vec<BytesN<32>> {
        List::Validator(validator_address).page(env, start, limit)
    }

    pub fn get_identity_registry(env: &Env) -> Address {
        env.storage().instance().get(&Key::Identity).expect("set at construction")
    }
}

impl List {
    fn length(&self, env: &Env) -> u32 {
        read(env, &Key::Length(self.clone())).unwrap_or(0)
    }

    fn push(self, env: &Env, hash: &BytesN<32>) {
        let length = self.length(env);
        write(env, &Key::Item(self.clone(), length), hash);
        write(env, &Key::Length(self), &(length + 1));
    }

    fn page(self, env: &Env, start: u32, limit: u32) -> Vec<BytesN<32>> {
        let positions = start..self.length(env).min(start.saturating_add(limit));
        let mut page = Vec::new(env);
        page.extend(
            positions.filter_map(|at| read::<BytesN<32>>(env, &Key::Item(self.clone(), at))),
        );
        page
    }
}

fn read<T: TryFromVal<Env, Val>>(env: &Env, key: &Key) -> Option<T> {
    env.storage().persistent().get(key)
}

fn write(env: &Env, key: &Key, value: &impl IntoVal<Env, Val>) {
    let storage = env.storage().persistent();
    storage.set(key, value);
    storage.extend_ttl(key, RENEW_UNDER, 2 * RENEW_UNDER);
}
