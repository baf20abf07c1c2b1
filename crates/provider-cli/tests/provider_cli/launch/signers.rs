#[allow(dead_code)]
#[path = "../../../../verifier/tests/verifier/watch/keychain.rs"]
mod keychain;

use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_chain::xdr::{Limits, ReadXdr, TransactionEnvelope, WriteXdr};
use stellar_agent_chain::{EnvelopeSigner, Keypair};
use stellar_agent_protocol::{Address, Network};
use stellar_agent_transport::http::Request;
use stellar_agent_transport::{self as transport, Bytes, HttpClient};

use self::keychain::Keychain;
use super::{Rig, actions};

/// Answers the approval page as its script does.
struct Visitor {
    origin: String,
    session: String,
    seen: u64,
}

impl Visitor {
    async fn open(line: &str) -> Self {
        let (origin, token) = line.rsplit(' ').next().unwrap().split_once("/#").unwrap();
        let mut visitor = Self { origin: origin.to_owned(), session: String::new(), seen: 0 };
        visitor.session = visitor.post("session", token).await;
        visitor
    }

    async fn post(&self, path: &str, body: &str) -> String {
        let request = Request::post(format!("{}/api/{path}", self.origin))
            .header("origin", &self.origin)
            .header("authorization", format!("Bearer {}", self.session))
            .body(Bytes::from(body.to_owned()));
        let limits = transport::Limits { deadline: Duration::from_secs(60), max_body: 1 << 20 };
        let answer = HttpClient::trusted().send(request.unwrap(), limits).await.unwrap();
        assert!(answer.status().is_success(), "{answer:?}");
        String::from_utf8(answer.body().to_vec()).unwrap()
    }

    async fn wait_for(&mut self, is_ready: impl Fn(&Value) -> bool) -> Value {
        loop {
            let board = self.post(&format!("board/{}", self.seen), "").await;
            let board: Value = serde_json::from_str(&board).unwrap();
            self.seen = board["version"].as_u64().unwrap();
            if is_ready(&board) {
                return board;
            }
        }
    }

    async fn approve(&mut self, place: usize, key: &Keypair) {
        let board = self.wait_for(|board| board["cards"][place]["status"] == "waiting").await;
        let unsigned = board["cards"][place]["xdr"].as_str().unwrap();
        let mut envelope = TransactionEnvelope::from_xdr_base64(unsigned, Limits::none()).unwrap();
        let signature = key.sign_envelope(Network::Testnet, &envelope).await.unwrap();
        let TransactionEnvelope::Tx(inner) = &mut envelope else { panic!("not a transaction") };
        inner.signatures = vec![signature].try_into().unwrap();
        let signed = envelope.to_xdr_base64(Limits::none()).unwrap();
        self.post(&format!("signed/{place}"), &signed).await;
    }
}

#[tokio::test]
async fn the_owner_approves_all_three_steps_on_one_page() {
    let (rig, stranger) = (Rig::start().await, Keypair::random());
    let start = |command| {
        rig.world.kit(&[command, "--no-open", "--json", "--validator", &rig.validator]).spawn()
    };
    let mut running = start("launch");
    let mut page = Visitor::open(&running.logs("Approve in your wallet").await).await;
    page.wait_for(|board| board["wantsAccount"] == true).await;
    page.post("account", &rig.owner.account().to_string()).await;
    for place in 0..3 {
        page.approve(place, &rig.owner).await;
    }
    let board = page.wait_for(|board| !board["outcome"].is_null()).await;
    assert_eq!(board["outcome"]["succeeded"], true);
    assert_eq!(actions(&running.exits(0).await), ["trustline", "register", "request-validation"]);

    let mut running = start("request-validation");
    let mut page = Visitor::open(&running.logs("Approve in your wallet").await).await;
    page.wait_for(|board| board["wantsAccount"] == true).await;
    page.post("account", &stranger.account().to_string()).await;
    page.wait_for(|board| !board["outcome"].is_null()).await;
    running.exits(1).await.complains("does not control agent 0");
    assert_eq!(rig.requests().await, 1);
}

#[tokio::test]
async fn a_payee_in_the_keychain_sends_the_call_that_the_owner_cosigns() {
    let rig = Rig::start().await;
    let payee = rig.world.account("0").await;
    rig.edit(|config| config["payTo"] = json!(payee.account()));
    let keychain = Keychain::install(&rig.world.path(""), payee.clone()).await;
    let register = rig.kit("register").and(&["--pay-to-source", "verifier"]);
    register.env("PATH", rig.world.path("")).exits(0).await;

    assert_eq!(keychain.state.lock().signatures, 1);
    assert_eq!(rig.registries().identity().wallet(0).await.unwrap(), Some(payee.account().into()));
}

#[tokio::test]
async fn a_contract_payee_is_registered_once_and_left_to_set_the_wallet() {
    let rig = Rig::start().await;
    rig.edit(|config| config["payTo"] = json!(Address::Contract([7; 32])));
    for _ in 0..2 {
        rig.kit("launch").exits(1).await.complains("payTo is a contract");
    }
    assert_eq!((rig.agents().await, &rig.config()["provider"]["agentId"]), (1, &json!(0)));
}
