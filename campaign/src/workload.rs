//! What is bought: a pure function of the seed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::schedule::{Blow, dice, up_to};

/// In base units.
pub const CENT: i128 = 100_000;
/// The wallet whose limits are meant to be reached. The others' are not.
pub const TIGHT_WALLET: usize = 0;
pub const WALLETS: usize = 8;
/// From this one on, wallets are agents': they buy and recover only through the MCP bridge.
pub const FIRST_AGENT_WALLET: usize = 6;
/// Credits in a pack: ten calls' worth, so that keys run dry.
pub const PACK_CREDITS: i128 = 40;
/// A pack is bought this often, and credit calls use the latest key.
const PACK_EVERY: u64 = 50;
/// These are packs too, since a short run whose first pack is lost would spend no credits.
const SPARE_PACKS: [u64; 2] = [12, 16];
/// The first purchases all race for the tight wallet's budget.
const OPENING_RUSH: u64 = 8;
/// About as long as a purchase takes, so that a buyer is struck at any of its steps.
const LATEST_BLOW: Duration = Duration::from_secs(3);

/// The input that a service takes, and the output that it gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    TextStats,
    Report,
    /// Done by the campaign's own API.
    Echo,
    CreditPack,
}

/// One service of one seller.
#[derive(Debug, Clone)]
pub struct Ware {
    pub seller: &'static str,
    pub manifest_url: String,
    pub service: String,
    pub work: Work,
    pub price: i128,
    pub upfront: bool,
    /// On the network: the provider, and how to call it with credits.
    pub offer: Option<Offer>,
    /// How often it is chosen, beside the others.
    pub weight: usize,
}

impl Ware {
    pub fn base_url(&self) -> &str {
        self.manifest_url.split("/.well-known/").next().unwrap_or_default()
    }
}

#[derive(Debug, Clone)]
pub struct Offer {
    pub provider: String,
    pub credit_call_url: String,
    pub credit_price: i128,
}

/// The program that buys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Client {
    StellarPay,
    Bridge,
    /// It uses no wallet.
    PlainX402,
}

/// The `number`th purchase.
#[derive(Debug)]
pub struct Order<'a> {
    pub ware: &'a Ware,
    pub wallet: usize,
    pub client: Client,
    pub prefers_credits: bool,
    pub is_doomed: bool,
    /// What happens to the buyer's process, and after how long.
    pub harm: Option<(Duration, Blow)>,
}

impl<'a> Order<'a> {
    pub fn new(seed: u64, number: u64, wares: &'a [Ware]) -> Option<Self> {
        let mut dice = dice(seed, "purchase", number);
        let is_pack = number % PACK_EVERY == OPENING_RUSH || SPARE_PACKS.contains(&number);
        let choices = wares.iter().filter(|ware| (ware.work == Work::CreditPack) == is_pack);
        let choices = choices.flat_map(|ware| std::iter::repeat_n(ware, ware.weight));
        let ware = dice.choice(choices.collect::<Vec<_>>())?;
        let is_tight = number < OPENING_RUSH || (!is_pack && dice.u8(..100) < 4);
        let wallet = if is_tight { TIGHT_WALLET } else { dice.usize(TIGHT_WALLET + 1..WALLETS) };
        let client = match dice.u8(..100) {
            0..25 if is_tight => Client::Bridge,
            0..20 if !is_pack => Client::PlainX402,
            _ if wallet >= FIRST_AGENT_WALLET => Client::Bridge,
            _ => Client::StellarPay,
        };
        let harm_percent = if client == Client::StellarPay { 12 } else { 30 };
        Some(Self {
            ware,
            wallet,
            client,
            prefers_credits: dice.bool(),
            is_doomed: ware.work == Work::Echo && dice.u8(..100) < 8,
            harm: (!is_pack && dice.u8(..100) < harm_percent)
                .then(|| (up_to(&mut dice, LATEST_BLOW), Blow::roll(&mut dice))),
        })
    }

    /// The input, and what the right output holds unless the work is meant to fail.
    pub fn work(&self, marker: &str, number: u64) -> (Value, Option<Value>) {
        let (input, output) = match self.ware.work {
            Work::TextStats => {
                let words = number % 997 + 1;
                let text = format!("{marker}{}", " a".repeat(words as usize - 1));
                (json!({ "text": text }), json!({ "words": words, "characters": text.len() }))
            }
            Work::Report => (json!({ "topic": marker }), json!({ "topic": marker })),
            Work::Echo => {
                (json!({ "marker": marker, "fail": self.is_doomed }), json!({ "echo": marker }))
            }
            Work::CreditPack => (
                json!({ "key_hash": marker }),
                json!({ "key_hash": marker, "credits": PACK_CREDITS }),
            ),
        };
        (input, (!self.is_doomed).then_some(output))
    }
}

/// Base units as the product's commands and configs take them.
pub fn usdc(units: i128) -> String {
    format!("{}.{:07}", units / (100 * CENT), units % (100 * CENT))
}
