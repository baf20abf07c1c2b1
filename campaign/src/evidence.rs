//! What a run leaves for the auditor: observations, and no judgement.
//!
//! Amounts are USDC base units. Times are milliseconds since the run began, on one clock.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

/// One run, taken after its calm ending: every payment has landed or expired, every buyer has
/// recovered what it could, refunds are sent, and a last sweep has paid every whole cent.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Evidence {
    /// Chose the workload and the faults.
    pub seed: u64,
    /// The devnet's RPC with no proxy before it. It still has the whole run's history.
    pub rpc_url: String,
    /// The `C…` id of USDC.
    pub usdc: String,
    /// The ledger in which the run began. Starting balances come from the faucet, with no event.
    pub first_ledger: u32,
    /// Every wallet, whether `stellar-pay` or the MCP bridge spends from it.
    pub wallets: Vec<Wallet>,
    /// Everything that sells, the provider network included.
    pub sellers: Vec<Seller>,
    /// The provider network's payouts and credits.
    pub network: Network,
    /// Every purchase that was tried, credit packs included.
    pub purchases: Vec<Purchase>,
    /// Every request for a job that reached the proxy before a seller.
    pub exchanges: Vec<Exchange>,
    /// Every call that an API behind the gateway or the network answered with an output.
    pub deliveries: Vec<Delivery>,
    /// The marker of every call that reached such an API, even if it then failed or declined.
    pub attempts: BTreeSet<String>,
    /// The base64 envelope of every payment that a seller itself asked a facilitator to settle.
    pub settling: BTreeSet<String>,
    /// Whatever struck a seller's servers, or may have held up its store.
    pub mishaps: Vec<Mishap>,
    /// What each program wrote to stderr, and each server to stdout.
    pub logs: Vec<PathBuf>,
    /// Keys and bearer tokens. Job tokens and signed payments are in `exchanges`.
    pub secrets: Vec<String>,
}

/// A wallet, which several processes use at once. A run lasts less than a day.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Wallet {
    /// Its `G…` address.
    pub address: String,
    /// Its `STELLAR_PAY_HOME`.
    pub home: PathBuf,
    /// Its limit for one payment.
    pub max_per_payment: i128,
    /// Its limit for the whole run. It holds more USDC than this.
    pub max_per_day: i128,
    /// What `stellar-pay jobs --json` printed at the end.
    pub journal: Vec<Value>,
}

/// One or more processes on one store.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Seller {
    /// Such as `sqlite`, `postgres`, `gateway` or `network`.
    pub name: String,
    /// The `G…` address that buyers pay, and that refunds come from.
    pub pay_to: String,
    /// Its SQLite file or `postgres://` URL.
    pub store: String,
}

/// The provider network's side of the money.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Network {
    /// The `G…` address whose key the sweeps hold. It sends payouts, and nothing else.
    pub treasury: String,
    /// Those who earn a share.
    pub providers: Vec<Provider>,
    /// Those who buy with credits.
    pub credit_accounts: Vec<CreditAccount>,
}

/// A provider on the network. All offer the same tool, so any may take over another's call.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Provider {
    /// Its id there.
    pub id: String,
    /// The `G…` address of its payouts, which gets nothing else.
    pub payout_address: String,
    /// Its own price, which is also what a call costs in credits.
    pub price: i128,
    /// Its share of that price, in basis points.
    pub share_bps: i128,
}

/// A credit key. Its packs are the purchases that name it in [`Purchase::credits_for`].
#[derive(Debug, Clone, Default, Serialize)]
pub struct CreditAccount {
    /// The key's SHA-256, in hex.
    pub key_hash: String,
    /// The `balance_atomic` that the network told it at the end.
    pub balance: i128,
    /// The `reserved_atomic` that the network told it at the end.
    pub reserved: i128,
}

/// Who pays for a purchase.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Buyer {
    /// The wallet with this address, in one run of `stellar-pay pay` or one repeated call to a bridge.
    Wallet(String),
    /// A plain x402 client, which brings no job token. This address makes no other purchase.
    Plain(String),
    /// The credit account with this key hash, over plain HTTP.
    Credits(String),
}

/// One wish to buy one job, once.
#[derive(Debug, Clone, Serialize)]
pub struct Purchase {
    /// Text that is in this purchase's input, and in no other's.
    pub marker: String,
    /// Who pays.
    pub buyer: Buyer,
    /// The [`Seller::name`].
    pub seller: String,
    /// The service's name.
    pub service: String,
    /// The [`Provider::id`] whose offer it is, on the network.
    pub provider: Option<String>,
    /// For a credit pack, the key hash that gains its price. That hash is also its marker.
    pub credits_for: Option<String>,
    /// What it should cost.
    pub price: i128,
    /// Whether failed work is charged, and then refunded.
    pub upfront: bool,
    /// The job's input.
    pub input: Value,
    /// Members that the right output has. `None` if the work is meant to fail.
    pub expected_output: Option<Value>,
    /// What the buyer was told, in order. Empty if it was refused or killed, and never had a job.
    pub told: Vec<Told>,
    /// Whether a bridge's last word on it was "Nothing was paid".
    pub was_called_free: bool,
}

/// A job view that reached a buyer: from `pay` or `recover`, in a bridge's words, or over HTTP.
#[derive(Debug, Clone, Serialize)]
pub struct Told {
    /// When.
    pub at_ms: u64,
    /// It has `jobId`, `status` and `charged`, and may have `output`, `payment` and `refund`.
    pub view: Value,
}

/// A request to create or read a job, as a proxy saw it. One that it repeated is here twice.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Exchange {
    /// When it ended.
    pub at_ms: u64,
    /// The [`Seller::name`].
    pub seller: String,
    /// `POST` or `GET`.
    pub method: String,
    /// Its path.
    pub path: String,
    /// The `Idempotency-Key`, or else the job id in the path, or else that in the answer.
    pub job_id: Option<String>,
    /// The `Job-Token`.
    pub job_token: Option<String>,
    /// The `PAYMENT-SIGNATURE`: base64 of JSON, with the envelope at `payload.transaction`.
    pub payment: Option<String>,
    /// The request's body, which holds a purchase's marker. Empty for a `GET`.
    pub input: String,
    /// Whether the campaign itself sent it, to offer another job's payment under a new job id.
    pub replayed: bool,
    /// Noted only for a payment that came without a token.
    pub sent: Option<Sent>,
    /// The seller's status, even if the proxy then dropped the answer. `None` if there was none;
    /// for a payment that came without a token, that means that the seller wrote none.
    pub status: Option<u16>,
    /// The seller's JSON answer, or null. Left out of a 402.
    pub answer: Value,
}

/// How a request left the proxy.
#[derive(Debug, Clone, Serialize)]
pub struct Sent {
    /// When.
    pub at_ms: u64,
    /// The URL of the replica that got it. Each start of a replica has a new one.
    pub server: String,
}

/// Work that an API did.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Delivery {
    /// When.
    pub at_ms: u64,
    /// The purchase's marker.
    pub marker: String,
    /// The [`Provider::id`], or `None` behind the gateway.
    pub provider: Option<String>,
}

/// Something that befell a seller.
#[derive(Debug, Clone, Serialize)]
pub struct Mishap {
    /// When it began.
    pub at_ms: u64,
    /// Zero for a kill or a broken connection.
    pub lasts_ms: u64,
    /// The [`Seller::name`].
    pub seller: String,
    /// The [`Sent::server`] that was struck. `None` for a refund, a sweep or the database's link.
    pub server: Option<String>,
    /// What happened.
    pub harm: Harm,
}

/// A kind of [`Mishap`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    /// A server was killed.
    Kill,
    /// A process that uses the store was paused.
    Pause,
    /// A connection to PostgreSQL was held or broken.
    DatabaseLink,
}
