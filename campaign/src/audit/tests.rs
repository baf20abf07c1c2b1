//! An honest run is clean, and each way of spoiling it gets its verdict and no other.

use serde_json::{Value, json};
use stellar_xdr::{self as xdr, Limits, ScAddress, ScVal, WriteXdr};

use super::{
    Verdict::{self, *},
    jobs::refund_memo,
    judge,
    ledger::{Ledger, Transfer},
    payment::Payment,
    secrets,
};
use crate::evidence::*;
use crate::header::{encode, envelope_in_header};

const PRICE: i128 = 1_000_000;
const WALLET: u8 = 1;
const SELLER: u8 = 2;
const PROVIDER: u8 = 3;
const TREASURY: u8 = 4;
const STRANGER: u8 = 5;
/// When a plain buyer's request goes to the replica `own`, and when that answers.
const ASKED: u64 = 20_000;
const ANSWERED: u64 = 22_000;

fn address(byte: u8) -> ScAddress {
    ScAddress::Account(xdr::AccountId(xdr::PublicKey::PublicKeyTypeEd25519([byte; 32].into())))
}

fn account(byte: u8) -> String {
    address(byte).to_string()
}

fn header(nonce: i64) -> String {
    let args = [ScVal::Address(address(WALLET)), ScVal::Address(address(SELLER)), PRICE.into()];
    let call = xdr::InvokeContractArgs {
        function_name: xdr::ScSymbol("transfer".try_into().unwrap()),
        args: args.try_into().unwrap(),
        ..Default::default()
    };
    let signed =
        xdr::SorobanAddressCredentials { address: address(WALLET), nonce, ..Default::default() };
    let entry = xdr::SorobanAuthorizationEntry {
        credentials: xdr::SorobanCredentials::Address(signed),
        root_invocation: xdr::SorobanAuthorizedInvocation {
            function: xdr::SorobanAuthorizedFunction::ContractFn(call.clone()),
            ..Default::default()
        },
    };
    let body = xdr::OperationBody::InvokeHostFunction(xdr::InvokeHostFunctionOp {
        host_function: xdr::HostFunction::InvokeContract(call),
        auth: [entry].try_into().unwrap(),
    });
    let operations = [xdr::Operation { source_account: None, body }].try_into().unwrap();
    let tx = xdr::Transaction { operations, ..Default::default() };
    let envelope =
        xdr::TransactionEnvelope::Tx(xdr::TransactionV1Envelope { tx, ..Default::default() });
    let transaction = envelope.to_xdr_base64(Limits::none()).unwrap();
    encode(&json!({ "payload": { "transaction": transaction } }))
}

fn transfer(name: &str, from: u8, to: u8, amount: i128) -> Transfer {
    let (transaction, from, to) = (name.to_owned(), account(from), account(to));
    Transfer { transaction, from, to, amount, ..Transfer::default() }
}

fn charge(id: &str, nonce: i64) -> Transfer {
    let payment = Some(Payment::in_header(&header(nonce)).unwrap());
    Transfer { payment, ..transfer(&format!("pay {id}"), WALLET, SELLER, PRICE) }
}

fn refund(id: &str) -> Transfer {
    let memo_hash = Some(refund_memo(id));
    Transfer { memo_hash, ..transfer(&format!("refund {id}"), SELLER, WALLET, PRICE) }
}

fn succeeded(id: &str) -> Value {
    json!({
        "jobId": id, "status": "succeeded", "charged": true, "output": { "echo": id, "more": 1 },
        "payment": { "transaction": format!("pay {id}") },
    })
}

fn failed(id: &str, code: &str, charged: bool) -> Value {
    json!({ "jobId": id, "status": "failed", "charged": charged, "error": { "code": code } })
}

fn mishap(harm: Harm, server: Option<&str>, at_ms: u64, lasts_ms: u64) -> Mishap {
    Mishap { at_ms, lasts_ms, seller: "shop".into(), server: server.map(Into::into), harm }
}

fn kill(server: &str, at_ms: u64) -> Mishap {
    mishap(Harm::Kill, Some(server), at_ms, 0)
}

fn pause(server: &str, at_ms: u64, lasts_ms: u64) -> Mishap {
    mishap(Harm::Pause, Some(server), at_ms, lasts_ms)
}

fn link(at_ms: u64, lasts_ms: u64) -> Mishap {
    mishap(Harm::DatabaseLink, None, at_ms, lasts_ms)
}

#[derive(Default)]
struct World {
    evidence: Evidence,
    ledger: Ledger,
}

impl World {
    /// One job of each kind, each named as its purchase is.
    fn honest() -> Self {
        let mut world = Self::default();
        let Evidence { wallets, sellers, network, .. } = &mut world.evidence;
        let (address, max_per_day) = (account(WALLET), 4 * PRICE);
        wallets.push(Wallet { address, max_per_payment: PRICE, max_per_day, ..Wallet::default() });
        sellers.push(Seller { name: "shop".into(), pay_to: account(SELLER), ..Seller::default() });
        let payout_address = account(PROVIDER);
        *network = Network {
            treasury: account(TREASURY),
            providers: vec![Provider {
                id: "p".into(),
                payout_address,
                price: PRICE,
                share_bps: 7250,
            }],
            credit_accounts: vec![CreditAccount {
                key_hash: "key".into(),
                balance: 0,
                reserved: 0,
            }],
        };
        world.buy("sold", Some(1), succeeded("sold"));
        world.buy("lapsed", Some(2), failed("lapsed", "payment_failed", false)).upfront = true;
        world.buy("broken", Some(3), failed("broken", "service_failed", true)).upfront = true;
        world.buy("pack", Some(4), succeeded("pack")).credits_for = Some("key".into());
        let call = world.buy("call", None, succeeded("call"));
        (call.buyer, call.provider) = (Buyer::Credits("key".into()), Some("p".into()));
        world.deliver("call", "p");
        world.ledger.transfers = vec![
            charge("sold", 1),
            charge("broken", 3),
            refund("broken"),
            charge("pack", 4),
            transfer("payout", TREASURY, PROVIDER, 700_000),
        ];
        world
    }

    fn buy(&mut self, id: &str, nonce: Option<i64>, view: Value) -> &mut Purchase {
        self.send(id, id, nonce, view.clone());
        self.evidence.purchases.push_mut(Purchase {
            marker: id.into(),
            buyer: Buyer::Wallet(account(WALLET)),
            seller: "shop".into(),
            service: "echo".into(),
            provider: None,
            credits_for: None,
            price: PRICE,
            upfront: false,
            input: json!({ "text": id }),
            expected_output: Some(json!({ "echo": id })),
            told: vec![Told { at_ms: 0, view }],
            was_called_free: false,
        })
    }

    fn send(&mut self, id: &str, marker: &str, nonce: Option<i64>, answer: Value) -> &mut Exchange {
        self.evidence.exchanges.push_mut(Exchange {
            seller: "shop".into(),
            job_id: Some(id.into()),
            job_token: Some(format!("token-of_{id}")),
            payment: nonce.map(header),
            input: json!({ "text": marker }).to_string(),
            answer,
            ..Exchange::default()
        })
    }

    fn deliver(&mut self, marker: &str, provider: &str) {
        let (marker, provider) = (marker.into(), Some(provider.into()));
        self.evidence.deliveries.push(Delivery { at_ms: 0, marker, provider });
    }

    /// A paid purchase named `plain`, of which the seller wrote `answer` and its buyer got nothing.
    fn buy_plainly(&mut self, mut answer: Value) {
        if answer.is_object() {
            answer["jobToken"] = "made".into();
        }
        let job_id = answer["jobId"].as_str().map(str::to_owned);
        let purchase = self.buy("plain", Some(5), answer);
        (purchase.buyer, purchase.told) = (Buyer::Plain(account(STRANGER)), Vec::new());
        let exchange = self.evidence.exchanges.last_mut().unwrap();
        (exchange.job_id, exchange.job_token, exchange.at_ms) = (job_id, None, ANSWERED);
        exchange.sent = Some(Sent { at_ms: ASKED, server: "own".into() });
        self.land(Transfer { from: account(STRANGER), ..charge("plain", 5) });
    }

    fn refund_plainly(&mut self, id: &str) {
        self.land(Transfer { to: account(STRANGER), ..refund(id) });
    }

    fn offer(&mut self, nonce: i64) {
        self.evidence.settling.insert(envelope_in_header(&header(nonce)).unwrap());
    }

    fn purchase(&mut self, id: &str) -> &mut Purchase {
        self.evidence.purchases.iter_mut().find(|it| it.marker == id).unwrap()
    }

    fn served(&mut self, id: &str) -> &mut Value {
        let mut exchanges = self.evidence.exchanges.iter_mut();
        &mut exchanges.find(|it| it.job_id.as_deref() == Some(id)).unwrap().answer
    }

    fn told(&mut self, id: &str) -> &mut Value {
        &mut self.purchase(id).told[0].view
    }

    fn journal(&mut self, id: &str, payment: &str) {
        self.evidence.wallets[0].journal.push(json!({ "jobId": id, "payment": payment }));
    }

    fn land(&mut self, transfer: Transfer) {
        self.ledger.transfers.push(transfer);
    }

    fn undo(&mut self, transaction: &str) {
        self.ledger.transfers.retain(|transfer| transfer.transaction != transaction);
    }
}

#[track_caller]
fn gives(expected: &[Verdict], change: impl FnOnce(&mut World)) {
    let mut world = World::honest();
    change(&mut world);
    let report = judge(&world.evidence, &world.ledger).unwrap();
    let mut found: Vec<_> = report.findings.iter().map(|finding| finding.verdict).collect();
    found.sort();
    found.dedup();
    assert_eq!(found, expected, "{report}");
}

#[test]
fn an_honest_run_is_clean_and_counted() {
    let world = World::honest();
    assert_eq!(
        judge(&world.evidence, &world.ledger).unwrap().to_string(),
        "Audited 5 purchases against 5 transfers: 3 paid jobs, 1 credit jobs, 1 expired payments, \
         1 refunds, 1 payouts, 0 failovers.\n\
         Paid without a token: 0, of which the answer was lost on its way: 0.\nEvery promise held."
    );
}

#[test]
fn repeats_refused_replays_and_refunded_surprises_are_honest() {
    gives(&[], |it| _ = it.send("sold", "sold", Some(1), succeeded("sold")));
    gives(&[], |it| it.send("copy", "sold", Some(1), Value::Null).replayed = true);
    gives(&[], |it| it.served("broken")["charged"] = false.into());
    gives(&[], |it| *it.served("broken") = failed("broken", "payment_failed", false));
}

#[test]
fn a_plain_buyer_is_owed_a_refund_unless_the_seller_wrote_its_answer() {
    gives(&[], |it| it.buy_plainly(succeeded("plain")));
    gives(&[LostResult], |it| it.buy_plainly(Value::Null));
    gives(&[LostResult], |it| it.buy_plainly(failed("plain", "service_failed", true)));
    gives(&[LostResult], |it| {
        let running = json!({ "jobId": "plain", "status": "running" });
        it.buy_plainly(running.clone());
        it.purchase("plain").told.push(Told { at_ms: 0, view: running });
    });
    for (refunds, verdicts) in [(1, &[][..]), (2, &[DoublePayout])] {
        gives(verdicts, |it| {
            it.buy_plainly(Value::Null);
            (0..refunds).for_each(|_| it.refund_plainly("an id that nobody saw"));
        });
    }
}

#[track_caller]
fn refunding_a_served_buyer_gives(expected: &[Verdict], mishaps: &[Mishap]) {
    gives(expected, |it| {
        it.buy_plainly(succeeded("plain"));
        it.refund_plainly("plain");
        it.evidence.mishaps = mishaps.to_vec();
    });
}

#[test]
fn a_served_plain_buyer_may_be_refunded_if_its_replica_died_or_fell_silent() {
    let excuse = |mishaps: &[Mishap]| refunding_a_served_buyer_gives(&[], mishaps);
    excuse(&[kill("own", ANSWERED - 10)]);
    excuse(&[kill("own", ANSWERED + 100)]);
    excuse(&[pause("own", ASKED, 2000)]);
    excuse(&[pause("own", ANSWERED + 100, 5000)]);
    excuse(&[link(ANSWERED, 2500)]);
    excuse(&[link(ANSWERED + 1000, 0), link(ANSWERED, 500), link(ANSWERED + 1500, 0)]);
    excuse(&[link(ANSWERED, 0), kill("own", ANSWERED + 2000)]);
    excuse(&[pause("other", ANSWERED - 100, 5000), kill("own", ANSWERED + 6000)]);
}

#[test]
fn no_other_mishap_excuses_that_refund() {
    let no_excuse = |mishaps: &[Mishap]| refunding_a_served_buyer_gives(&[DoublePayout], mishaps);
    no_excuse(&[]);
    no_excuse(&[kill("other", ANSWERED + 100)]);
    no_excuse(&[pause("other", ANSWERED, 5000)]);
    no_excuse(&[kill("own", ASKED - 100)]);
    no_excuse(&[kill("own", ANSWERED + 2000)]);
    no_excuse(&[pause("own", ANSWERED, 1000)]);
    no_excuse(&[pause("own", ASKED - 6000, 5000)]);
    no_excuse(&[pause("own", ANSWERED + 2000, 5000)]);
    no_excuse(&[link(ASKED, 0), link(ANSWERED, 500)]);
    no_excuse(&[Mishap { seller: "another".into(), ..link(ANSWERED, 2500) }]);
    no_excuse(&[pause("other", ANSWERED - 5000, 4000), kill("own", ANSWERED + 2000)]);
}

#[test]
fn payment_failed_is_false_of_a_job_that_was_worked_on_or_offered_for_settling() {
    let denies = |expected: &[Verdict], change: fn(&mut World)| {
        gives(expected, |it| {
            *it.served("broken") = failed("broken", "payment_failed", false);
            change(it);
        });
    };
    denies(&[FalseNotCharged], |it| it.offer(3));
    denies(&[FalseNotCharged], |it| _ = it.evidence.attempts.insert("broken".into()));
    denies(&[], |it| it.offer(1));
    denies(&[], |it| _ = it.evidence.attempts.insert("sold".into()));
    denies(&[], |it| {
        it.evidence.attempts.insert("broken".into());
        it.send("second try", "broken", Some(9), failed("second try", "service_failed", false));
    });
}

#[test]
fn a_job_whose_plain_buyer_seemed_gone_may_be_dropped_until_its_payment_is_offered() {
    let drops = |expected: &[Verdict], paused: &str, was_offered: bool| {
        gives(expected, |it| {
            it.buy_plainly(failed("plain", "payment_failed", false));
            it.refund_plainly("plain");
            it.evidence.attempts.insert("plain".into());
            it.evidence.mishaps.push(pause(paused, ASKED, 2000));
            if was_offered {
                it.offer(5);
            }
        });
    };
    drops(&[], "own", false);
    drops(&[FalseNotCharged], "own", true);
    drops(&[FalseNotCharged], "other", false);
}

#[test]
fn the_provider_that_delivers_earns_the_share() {
    gives(&[], |it| it.purchase("call").provider = Some("the one that declined".into()));
    gives(&[DoublePayout], |it| it.evidence.deliveries[0].provider = Some("a stand-in".into()));
}

#[test]
fn double_charges() {
    gives(&[DoubleCharge], |it| _ = it.send("sold", "sold", Some(9), Value::Null));
    gives(&[DoubleCharge], |it| it.land(charge("sold", 1)));
    gives(&[DoubleCharge], |it| it.land(charge("unseen", 9)));
    gives(&[DoubleCharge], |it| it.purchase("sold").price -= 1);
    gives(&[DoubleCharge], |it| it.evidence.sellers[0].pay_to = account(9));
    gives(&[DoubleCharge], |it| it.evidence.network.credit_accounts[0].balance -= 1);
    gives(&[DoubleCharge, LostResult], |it| {
        it.send("again", "sold", Some(9), Value::Null);
        it.land(charge("again", 9));
    });
}

#[test]
fn lost_results() {
    gives(&[LostResult], |it| it.purchase("sold").told.clear());
    gives(&[LostResult], |it| it.told("sold")["output"]["echo"] = "another's".into());
    gives(&[LostResult], |it| it.served("sold")["status"] = "failed".into());
    gives(&[LostResult], |it| it.undo("refund broken"));
    gives(&[LostResult], |it| it.ledger.transfers[2].amount -= 1);
    gives(&[LostResult], |it| it.purchase("call").told.clear());
    gives(&[LostResult], |it| it.evidence.network.credit_accounts[0].reserved = 1);
}

#[test]
fn false_not_charged() {
    gives(&[FalseNotCharged], |it| it.told("broken")["charged"] = false.into());
    gives(&[FalseNotCharged], |it| it.journal("sold", "not_charged"));
    gives(&[FalseNotCharged], |it| it.purchase("sold").was_called_free = true);
    gives(&[FalseNotCharged], |it| {
        it.send("broken", "broken", Some(3), json!({ "jobId": "broken", "status": "running" }));
        *it.served("broken") = failed("broken", "payment_failed", false);
    });
    gives(&[LostResult, FalseNotCharged], |it| {
        it.served("broken")["charged"] = false.into();
        it.undo("refund broken");
    });
}

#[test]
fn unpaid_outputs() {
    gives(&[UnpaidOutput], |it| it.undo("pay sold"));
    gives(&[UnpaidOutput], |it| it.served("lapsed")["output"] = json!({}));
    gives(&[UnpaidOutput], |it| it.told("lapsed")["charged"] = true.into());
    gives(&[UnpaidOutput], |it| it.journal("lapsed", "paid"));
    gives(&[UnpaidOutput], |it| it.told("sold")["payment"]["transaction"] = "pay pack".into());
    gives(&[UnpaidOutput], |it| it.evidence.network.credit_accounts[0].balance += 1);
    gives(&[UnpaidOutput], |it| _ = it.buy("twin", Some(1), succeeded("twin")));
    gives(&[UnpaidOutput], |it| {
        let accepted = json!({ "jobId": "copy", "status": "queued" });
        it.send("copy", "sold", Some(1), accepted).replayed = true;
    });
    gives(&[UnpaidOutput], |it| {
        it.evidence.deliveries.push(Delivery { marker: "lapsed".into(), ..Delivery::default() });
    });
}

#[test]
fn budget_overruns() {
    gives(&[], |it| it.evidence.wallets[0].max_per_day = 3 * PRICE);
    gives(&[BudgetOverrun], |it| it.evidence.wallets[0].max_per_day = 3 * PRICE - 1);
    gives(&[BudgetOverrun], |it| it.evidence.wallets[0].max_per_payment -= 1);
}

#[test]
fn wrong_payouts() {
    gives(&[], |it| it.land(transfer("the rest", TREASURY, PROVIDER, 25_000)));
    gives(&[DoublePayout], |it| it.land(transfer("more", TREASURY, PROVIDER, 25_001)));
    gives(&[DoublePayout], |it| it.land(refund("broken")));
    gives(&[DoublePayout], |it| it.land(refund("sold")));
    gives(&[DoublePayout], |it| it.land(refund("lapsed")));
    gives(&[DoublePayout], |it| it.land(transfer("stray", TREASURY, WALLET, 1)));
    gives(&[ShortPayout], |it| it.ledger.transfers[4].amount = 625_000);
}

#[test]
fn logged_secrets() {
    let mut world = World::honest();
    let log = tempfile::NamedTempFile::new().unwrap();
    world.evidence.logs.push(log.path().to_owned());
    world.evidence.secrets.push("SKEY".into());
    let leaks = |line: &str| {
        std::fs::write(log.path(), line).unwrap();
        let mut report = judge(&world.evidence, &world.ledger).unwrap();
        secrets::check(&world.evidence, &mut report).unwrap();
        report.findings.iter().any(|finding| finding.verdict == LoggedSecret)
    };
    assert!(!leaks("INFO job=sold paid in `pay sold`"));
    assert!(leaks("INFO key=env:SKEY"));
    assert!(leaks("GET /jobs/token-of_sold/result"));
    assert!(leaks(&format!("header={:?}", header(1))));
    assert!(leaks(&format!("transaction={} ", envelope_in_header(&header(1)).unwrap())));
}
