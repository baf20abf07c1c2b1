//! Getting an owner's signature on the approval page.

mod access;
mod answers;
pub mod browser;
mod words;

use std::time::Duration;

use serde_json::Value;
use stellar_agent_chain::convert::usdc_asset;
use stellar_agent_chain::xdr::{Operation, TransactionEnvelope};
use stellar_agent_chain::{Keypair, SignedTransaction, TransactionBuilder, operation};
use stellar_agent_protocol::{AccountId, Network, Timestamp};
use stellar_agent_provider_cli::approval::{ApprovalError, Approver, Step};
use stellar_agent_transport::http::{Request, Response};
use stellar_agent_transport::{Bytes, HttpClient, Limits};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

const NETWORK: Network = Network::Testnet;

type Links = UnboundedReceiver<String>;

fn approver(network: Network, owner: Option<AccountId>) -> (Approver, Links) {
    let (sender, links) = unbounded_channel();
    (Approver::on_page(network, owner, move |link| _ = sender.send(link.to_owned())), links)
}

fn step() -> Step {
    Step::new("Accept USDC", "Buyers pay in USDC, which your account must agree to hold.")
}

fn trustline() -> Operation {
    operation::change_trust(usdc_asset(NETWORK), i64::MAX)
}

fn transaction(source: AccountId, sequence: i64, operation: Operation) -> TransactionBuilder {
    let valid_until = Timestamp::now().checked_add(Duration::from_secs(600)).unwrap();
    TransactionBuilder::new(source, sequence, valid_until).operation(operation)
}

fn unsigned(transaction: &TransactionBuilder) -> TransactionEnvelope {
    transaction.build().unwrap().into()
}

async fn signed(transaction: &TransactionBuilder, network: Network, key: &Keypair) -> String {
    transaction.sign(network, &[key]).await.unwrap().to_base64()
}

/// Asks for a signature while `owner` is at the page.
async fn ask(
    network: Network,
    transaction: &TransactionBuilder,
    signer: AccountId,
    owner: impl AsyncFnOnce(Tab),
) -> Result<SignedTransaction, ApprovalError> {
    let (approver, mut links) = approver(network, Some(signer));
    let (step, unsigned) = (step(), unsigned(transaction));
    let at_page = async { owner(Tab::open(&links.recv().await.unwrap()).await).await };
    tokio::join!(approver.sign(&step, &unsigned, signer), at_page).0
}

async fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Response<String> {
    let request = Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |it, &(name, value)| it.header(name, value));
    let request = request.body(Bytes::from(body.to_owned())).unwrap();
    let limits = Limits { deadline: Duration::from_secs(60), max_body: 1 << 20 };
    let response = HttpClient::trusted().send(request, limits).await.unwrap();
    response.map(|body| String::from_utf8(body.into()).unwrap())
}

async fn trade(link: &str) -> Response<String> {
    let (origin, token) = link.split_once("/#").unwrap();
    send("POST", &format!("{origin}/api/session"), &[("origin", origin)], token).await
}

/// Makes the requests that the page's script makes.
struct Tab {
    origin: String,
    authorization: String,
}

impl Tab {
    async fn open(link: &str) -> Self {
        let session = trade(link).await;
        assert_eq!(session.status(), 200);
        let origin = link.split_once("/#").unwrap().0.to_owned();
        Self { origin, authorization: format!("Bearer {}", session.body()) }
    }

    async fn post(&self, path: &str, body: &str) -> Response<String> {
        let headers = [("origin", &*self.origin), ("authorization", &*self.authorization)];
        send("POST", &format!("{}/api/{path}", self.origin), &headers, body).await
    }

    async fn board_when(&self, is_ready: impl Fn(&Value) -> bool) -> Value {
        let mut seen = 0;
        loop {
            let response = self.post(&format!("board/{seen}"), "").await;
            let board: Value = serde_json::from_str(response.body()).unwrap();
            if is_ready(&board) {
                return board;
            }
            seen = board["version"].as_u64().unwrap();
        }
    }

    async fn card(&self, place: usize) -> Value {
        self.board_when(|board| board["cards"][place].is_object()).await["cards"][place].take()
    }
}

/// The callback URL in a card's SEP-7 link.
fn callback(card: &Value) -> String {
    let link: url::Url = card["link"].as_str().unwrap().parse().unwrap();
    let (_, callback) = link.query_pairs().find(|(name, _)| name == "callback").unwrap();
    callback.strip_prefix("url:").unwrap().to_owned()
}

fn form(xdr: &str) -> String {
    url::form_urlencoded::Serializer::new(String::new()).append_pair("xdr", xdr).finish()
}
