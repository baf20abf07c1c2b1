//! What the page shows, and the answers that change it. No I/O.

use serde::Serialize;
use stellar_agent_chain::SignedTransaction;
use stellar_agent_protocol::{AccountId, Digest, Network, Timestamp, printable};
use subtle::ConstantTimeEq;

use super::check::{Mismatch, Request};
use super::words::{self, Fact};
use super::{Step, sep7};

/// 256 random bits.
#[derive(Clone)]
pub(super) struct Secret(String);

impl Secret {
    pub fn new() -> Self {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the operating system provides randomness");
        Self(hex::encode(bytes))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.as_bytes().ct_eq(text.as_bytes()).into()
    }
}

/// Why an answer changed nothing.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("The command is not waiting for that any more.")]
    NotAsked,
    #[error("That is not an account. Give its public key: 56 characters, starting with G.")]
    NotAnAccount,
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
}

/// The whole state of a page. Its JSON is what the script draws.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Board {
    /// Rises with each change.
    pub version: u64,
    network: &'static str,
    passphrase: &'static str,
    is_real_money: bool,
    pub account: Option<AccountId>,
    pub wants_account: bool,
    pub is_cancelled: bool,
    cards: Vec<Card>,
    pub outcome: Option<Outcome>,
}

#[derive(Serialize)]
pub(super) struct Outcome {
    pub succeeded: bool,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Card {
    title: String,
    words: String,
    effects: Vec<String>,
    facts: Vec<Fact>,
    signer: AccountId,
    valid_until: Timestamp,
    xdr: String,
    link: String,
    status: Status,
    hash: Option<Digest>,
    #[serde(skip)]
    request: Request,
    #[serde(skip)]
    callback: Secret,
    #[serde(skip)]
    signed: Option<SignedTransaction>,
}

#[derive(Serialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
enum Status {
    Waiting,
    Signed,
    Landed,
    Withdrawn,
}

impl Board {
    pub fn new(network: Network, account: Option<AccountId>) -> Self {
        Self {
            version: 1,
            network: words::network(network),
            passphrase: network.passphrase(),
            is_real_money: network == Network::Pubnet,
            account,
            wants_account: false,
            is_cancelled: false,
            cards: Vec::new(),
            outcome: None,
        }
    }

    /// Shows a transaction, and returns its place.
    pub fn ask(&mut self, step: &Step, request: Request, origin: &str) -> usize {
        let callback = Secret::new();
        let callback_url = format!("{origin}/callback/{}", callback.expose());
        let description = words::describe(&request);
        self.cards.push(Card {
            title: printable(&step.title),
            words: printable(&step.words),
            effects: description.effects,
            facts: description.facts,
            signer: request.signer,
            valid_until: request.valid_until,
            xdr: request.base64.clone(),
            link: sep7::link(&request, &step.title, &callback_url),
            status: Status::Waiting,
            hash: None,
            request,
            callback,
            signed: None,
        });
        self.cards.len() - 1
    }

    pub fn connect(&mut self, account: &str) -> Result<(), Refusal> {
        if !self.wants_account {
            return Err(Refusal::NotAsked);
        }
        self.account = Some(account.trim().parse().or(Err(Refusal::NotAnAccount))?);
        self.wants_account = false;
        Ok(())
    }

    pub fn answer(&mut self, place: usize, xdr: &str) -> Result<(), Refusal> {
        let card = self.cards.get_mut(place).filter(|card| card.status == Status::Waiting);
        let card = card.ok_or(Refusal::NotAsked)?;
        card.signed = Some(card.request.accept(xdr)?);
        card.status = Status::Signed;
        Ok(())
    }

    pub fn place_of_callback(&self, secret: &str) -> Option<usize> {
        self.cards.iter().position(|card| card.callback.matches(secret))
    }

    pub fn signed(&self, place: usize) -> Option<&SignedTransaction> {
        self.cards.get(place)?.signed.as_ref()
    }

    pub fn landed(&mut self, step: &Step, hash: Digest) {
        let title = printable(&step.title);
        let is_it = |card: &&mut Card| card.status == Status::Signed && card.title == title;
        if let Some(card) = self.cards.iter_mut().rfind(is_it) {
            (card.status, card.hash) = (Status::Landed, Some(hash));
        }
    }

    /// Takes back every open question.
    pub fn withdraw(&mut self) {
        self.wants_account = false;
        for card in self.cards.iter_mut().filter(|card| card.status == Status::Waiting) {
            card.status = Status::Withdrawn;
        }
    }

    /// Too late once the signature is in: the page must not say "cancelled" of what is being sent.
    pub fn cancel(&mut self) {
        self.is_cancelled |=
            self.wants_account || self.cards.iter().any(|card| card.status == Status::Waiting);
        self.withdraw();
    }
}
