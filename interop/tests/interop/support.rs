use std::time::Duration;

use serde_json::json;
use stellar_agent_chain::{Keypair, Rpc, xdr};
use stellar_agent_devnet::Devnet;
use stellar_agent_interop::{Answer, Script, ScriptServer};
use stellar_agent_protocol::x402::SettleResponse;
use stellar_agent_protocol::{AccountId, Amount, Network};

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

    /// The price has moved `count` times, the last in the transaction that `receipt` names.
    #[track_caller]
    pub fn assert_paid(&self, count: u64, receipt: &SettleResponse) {
        let (transfers, total) = (self.devnet.transfers(), PRICE.checked_mul(count).unwrap());
        assert_eq!(transfers.len() as u64, count);
        assert_eq!(self.devnet.usdc_balance(self.pay_to), total);
        assert_eq!(self.devnet.usdc_balance(self.buyer.account()), FUNDS.saturating_sub(total));
        assert!(receipt.success, "{receipt:?}");
        assert_eq!(receipt.transaction_hash(), transfers.last().map(|transfer| transfer.hash));
        assert_eq!(receipt.payer, Some(self.buyer.account().to_string()));
    }

    /// The account that sent the receipt's transaction.
    pub async fn sender(&self, receipt: &SettleResponse) -> AccountId {
        let lookup = self.rpc.get_transaction(receipt.transaction_hash().unwrap()).await.unwrap();
        let xdr::TransactionEnvelope::Tx(sent) = lookup.found.unwrap().envelope.decode().unwrap()
        else {
            panic!("the official facilitator was given no fee-bump account");
        };
        stellar_agent_chain::convert::underlying_account(&sent.tx.source_account)
    }
}
