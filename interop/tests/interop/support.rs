use std::time::Duration;

use serde_json::json;
use stellar_agent_chain::{Authorization, Keypair, LedgerClock, Rpc, Transfer, make_payment, xdr};
use stellar_agent_devnet::Devnet;
use stellar_agent_interop::{Answer, Script, ScriptServer};
use stellar_agent_protocol::header::PAYMENT_REQUIRED;
use stellar_agent_protocol::x402::{
    PaymentPayload, PaymentRequired, SettleResponse, decode_header, encode_header,
};
use stellar_agent_protocol::{AccountId, Amount, Digest, Network};
use stellar_agent_transport::http::{Request, Response};
use stellar_agent_transport::{Bytes, HttpClient, Limits};

/// The official packages count in whole seconds.
pub const LEDGER_SECONDS: u64 = 1;
pub const PRICE: Amount = Amount::from_units(100_000);
const FUNDS: Amount = Amount::from_units(10_000_000);

pub struct World {
    pub devnet: Devnet,
    pub rpc: Rpc,
    pub buyer: Keypair,
    pub pay_to: AccountId,
}

impl World {
    pub async fn new() -> Self {
        let interval = Duration::from_secs(LEDGER_SECONDS);
        let devnet = Devnet::builder().ledger_interval(interval).channels(4).start().await.unwrap();
        let (buyer, pay_to) = (Keypair::random(), Keypair::random().account());
        devnet.fund(buyer.account(), FUNDS).await.unwrap();
        devnet.fund(pay_to, Amount::ZERO).await.unwrap();
        let rpc = Rpc::new(devnet.rpc_url(), Network::Testnet).unwrap();
        Self { devnet, rpc, buyer, pay_to }
    }

    /// The official facilitator and its one signer.
    pub async fn official_facilitator(&self) -> (ScriptServer, AccountId) {
        let signer = Keypair::random();
        let account = signer.account();
        self.devnet.create_account(account).await.unwrap();
        let script = Script::facilitator(&self.devnet.rpc_url(), &[signer]);
        (script.ledger_seconds(LEDGER_SECONDS).serve().await.unwrap(), account)
    }

    /// Has the official client buy the count of three words.
    pub async fn official_client_pays(&self, url: &str) -> Answer {
        let input = json!({ "text": "one two three" });
        let script = Script::client(&self.devnet.rpc_url(), &self.buyer, url, &input);
        script.ledger_seconds(LEDGER_SECONDS).pay().await.unwrap()
    }

    /// Answers the seller's challenge with our own signer, and returns the header that pays.
    pub async fn sign_for(&self, url: &str) -> String {
        let challenge = post(url, &[]).await;
        let challenge: PaymentRequired =
            decode_header(&challenge.headers()[PAYMENT_REQUIRED]).unwrap();
        let terms = challenge.accepts[0].exact().unwrap();
        let from = self.buyer.account().into();
        let transfer =
            Transfer { asset: terms.asset, from, to: terms.pay_to, amount: terms.amount };
        let now = LedgerClock::start(self.rpc.clone()).await.unwrap().latest();
        let authorization = Authorization::new(transfer, &now, terms.max_timeout_seconds);
        let payment = make_payment(&self.rpc, &self.buyer, &authorization).await.unwrap();
        let payload = PaymentPayload::new(challenge.accepts[0].clone(), payment.to_base64());
        encode_header(&payload.echoing(&challenge))
    }

    /// The price has moved `count` times.
    #[track_caller]
    pub fn assert_moved(&self, count: u64) {
        let total = PRICE.checked_mul(count).unwrap();
        assert_eq!(self.devnet.transfers().len() as u64, count);
        assert_eq!(self.devnet.usdc_balance(self.pay_to), total);
        assert_eq!(self.devnet.usdc_balance(self.buyer.account()), FUNDS.saturating_sub(total));
    }

    /// The price has moved `count` times, the last in the transaction that `receipt` names.
    #[track_caller]
    pub fn assert_paid(&self, count: u64, receipt: &SettleResponse) {
        self.assert_moved(count);
        let transfers = self.devnet.transfers();
        assert!(receipt.success, "{receipt:?}");
        assert_eq!(receipt.transaction_hash(), transfers.last().map(|transfer| transfer.hash));
        assert_eq!(receipt.payer, Some(self.buyer.account().to_string()));
    }

    /// The account that sent a transaction.
    pub async fn sender(&self, transaction: Digest) -> AccountId {
        let lookup = self.rpc.get_transaction(transaction).await.unwrap();
        let xdr::TransactionEnvelope::Tx(sent) = lookup.found.unwrap().envelope.decode().unwrap()
        else {
            panic!("the official facilitator was given no fee-bump account");
        };
        stellar_agent_chain::convert::underlying_account(&sent.tx.source_account)
    }
}

/// Asks for the count of three words.
pub async fn post(url: &str, headers: &[(&str, &str)]) -> Response<Bytes> {
    let mut request = Request::post(url).header("content-type", "application/json");
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let request = request.body(r#"{"text":"one two three"}"#.into()).unwrap();
    let limits = Limits { deadline: Duration::from_secs(120), max_body: 1 << 20 };
    HttpClient::trusted().send(request, limits).await.unwrap()
}
