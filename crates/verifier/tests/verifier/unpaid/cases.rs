//! For each rule, providers that break it and nothing else.

use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_protocol::{AccountId, Address, ProblemCode, header, x402};
use stellar_agent_verifier::{Check, Rule, Severity};

use self::Fault::{Challenge, Manifest, Set, Tamper};
use crate::world::{Endpoint, Reply, Seen};

pub enum Fault {
    Manifest(fn(&mut Value)),
    /// Sets one member of the manifest, named by its JSON Pointer.
    Set(&'static str, Value),
    Challenge(fn(&mut Value)),
    /// Changes the answers with this status from this endpoint.
    Tamper(Endpoint, u16, fn(&Seen, &mut Reply)),
    /// Changes one answer of C7's burst.
    UnderLoad(fn(&mut Reply)),
    /// Changes the answer to the first payment.
    OnPayment(fn(&Seen, &mut Reply)),
    /// Turns the first create-job away, with no `Retry-After`.
    BusyOnce(ProblemCode),
    /// The manifest and the challenge name this payee, and no agent.
    Payee(Address),
    PayeeWithoutTrustline,
    Registration(fn(&mut Value)),
    /// The agent's URI, made from the site's origin.
    AgentUri(fn(&str) -> String),
    AnotherWallet,
}

pub struct Case {
    pub check: Check,
    pub severity: Severity,
    pub fault: Fault,
}

fn fails(check: Check, faults: impl IntoIterator<Item = Fault>) -> Vec<Case> {
    faults.into_iter().map(|fault| Case { check, severity: Severity::Fail, fault }).collect()
}

fn warns(check: Check, faults: impl IntoIterator<Item = Fault>) -> Vec<Case> {
    faults.into_iter().map(|fault| Case { check, severity: Severity::Warn, fault }).collect()
}

fn serving(change: fn(&Seen, &mut Reply)) -> Fault {
    Tamper(Endpoint::Manifest, 200, change)
}

fn creating(status: u16, change: fn(&Seen, &mut Reply)) -> Fault {
    Tamper(Endpoint::CreateJob, status, change)
}

fn openapi(change: fn(&Seen, &mut Reply)) -> Fault {
    Tamper(Endpoint::Other, 200, change)
}

fn in_schema(keyword: &'static str, value: Value) -> Fault {
    let mut schema = json!({ "type": "object" });
    schema[keyword] = value;
    Set("/services/1/outputSchema", schema)
}

fn remove(reply: &mut Reply, header: &str) {
    reply.headers.remove(header).unwrap();
}

fn insert(reply: &mut Reply, member: &[u8]) {
    reply.body.splice(1..1, member.iter().copied());
}

fn state(reply: &mut Reply, pointer: &str, value: Value) {
    reply.edit_json(|document| {
        let operation = &mut document["paths"]["/services/delayed-report/jobs"]["post"];
        *operation["x-payment-info"].pointer_mut(pointer).unwrap() = value;
    });
}

fn full_with_code(reply: &mut Reply, code: &str) {
    *reply = Reply::problem(ProblemCode::Unavailable);
    reply.edit_json(|problem| problem["code"] = json!(code));
}

fn append(text: &mut Value, suffix: &str) {
    *text = format!("{}{suffix}", text.as_str().unwrap()).into();
}

/// Each level refers twice to the next, so a naive validator takes 2⁶⁰ steps.
fn doubling_schema() -> Value {
    let mut schema = json!({ "type": "object", "$ref": "#/$defs/0", "$defs": { "60": true } });
    for level in 0..60 {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        schema["$defs"][level.to_string()] = json!({ "allOf": [next, next] });
    }
    schema
}

/// A new rule does not compile until it is listed here.
pub fn cases(rule: Rule) -> Vec<Case> {
    let [c1, c2, c3, _, _, c6, c7] = Check::ALL;
    match rule {
        Rule::M1 => fails(
            c1,
            [
                serving(|_, reply| reply.status = 403),
                serving(|_, reply| reply.set_header("content-type", "text/plain")),
            ],
        ),
        Rule::M3 => fails(
            c1,
            [
                serving(|_, reply| {
                    reply.status = 301;
                    reply.set_header("location", "/elsewhere");
                }),
                serving(|_, reply| reply.body.resize(256 * 1024 + 1, b' ')),
                serving(|_, reply| insert(reply, br#""standard":"twice","#)),
                serving(|_, reply| insert(reply, br#""note":"\ud800","#)),
                serving(|_, reply| insert(reply, b"\"note\":\"\xff\",")),
            ],
        ),
        Rule::M4 => warns(
            c1,
            [
                serving(|_, reply| reply.set_header("cache-control", "public, max-age=301")),
                serving(|_, reply| remove(reply, "cache-control")),
            ],
        ),
        Rule::M5 => fails(c1, [Manifest(|manifest| append(&mut manifest["baseUrl"], "/"))]),
        Rule::M6 => fails(c1, [Set("/provider/homepage", json!("http://provider.test"))]),
        Rule::M7 => fails(c1, [Manifest(|it| it["services"][1] = it["services"][0].clone())]),
        Rule::M8 => fails(c1, [Set("/standard", json!("stellar-agent-services/provider@2"))]),
        Rule::M9 => fails(
            c1,
            [Set("/services/0/price/amount", json!("0.01")), in_schema("required", json!("text"))],
        ),
        Rule::X1 => warns(c1, [Set("/extensions", json!({ "sla": true }))]),
        Rule::S2 => warns(c1, [Set("/services/0/expectedDurationSeconds", json!(151))]),
        Rule::S4 => fails(c1, [in_schema("type", json!("array"))]),
        Rule::S5 => fails(c1, [in_schema("$ref", json!("other.json"))]),
        Rule::S6 => fails(c1, [in_schema("description", "long ".repeat(7000).into())]),
        Rule::S7 => warns(c1, [in_schema("if", json!(true)), in_schema("allOf", json!([true]))]),
        Rule::S9 => fails(c1, [Set("/services/0/examples/0/input", json!({ "text": 1 }))]),
        Rule::SchemaCompiles => fails(
            c1,
            [
                in_schema("$ref", json!("#/$defs/missing")),
                in_schema("$ref", json!("#")),
                in_schema("properties", json!({ "topic": { "pattern": "(" } })),
                Set("/services/0/inputSchema", doubling_schema()),
            ],
        ),
        Rule::P1 => fails(c1, [Set("/payment/accepts/0/amount", json!("1"))]),
        Rule::P11 => {
            fails(c1, [Set("/payment/accepts/0/payTo", format!("G{}", "A".repeat(55)).into())])
        }

        Rule::I1 => {
            let musts = fails(
                c2,
                [
                    Fault::Registration(|file| {
                        append(&mut file["services"][0]["endpoint"], "?v=2")
                    }),
                    Fault::Registration(|file| file["services"][0]["version"] = json!("2")),
                    Fault::AgentUri(|origin| origin.replace("https:", "http:")),
                    Fault::AgentUri(|origin| format!("{origin}/missing.json")),
                    Fault::AgentUri(|_| "data:application/json,not-json".to_owned()),
                ],
            );
            let shoulds = warns(
                c2,
                [
                    Fault::Registration(|file| file["services"][1]["name"] = json!("other")),
                    Fault::Registration(|file| file["x402"] = json!(false)),
                ],
            );
            musts.into_iter().chain(shoulds).collect()
        }
        Rule::I2 => fails(c2, [Set("/provider/agentId", json!(999))]),
        Rule::I3 => fails(c2, [Fault::AnotherWallet]),

        Rule::P2 => {
            fails(c3, [Fault::Payee(AccountId([9; 32]).into()), Fault::PayeeWithoutTrustline])
        }
        Rule::P3 => fails(
            c3,
            [
                creating(402, |_, reply| remove(reply, header::PAYMENT_REQUIRED)),
                Challenge(|asked| asked["x402Version"] = json!(1)),
                creating(402, |seen, reply| {
                    if seen.path.contains("delayed-report") {
                        *reply = Reply::problem(ProblemCode::ServiceNotFound);
                    }
                }),
            ],
        ),
        Rule::P4 => fails(
            c3,
            [
                Challenge(|asked| append(&mut asked["accepts"][0]["amount"], "0")),
                Challenge(|asked| asked["accepts"][0]["payTo"] = json!(AccountId([9; 32]))),
                Challenge(|asked| {
                    asked["accepts"] = json!([asked["accepts"][0], asked["accepts"][0]])
                }),
            ],
        ),
        Rule::P5 => fails(c3, [Challenge(|asked| append(&mut asked["resource"]["url"], "/"))]),
        Rule::P6 => warns(c3, [Challenge(|asked| asked["extensions"] = json!({}))]),
        Rule::P8 => fails(
            c3,
            [
                creating(400, |_, reply| reply.status = 402),
                creating(400, |_, reply| *reply = Reply::problem(ProblemCode::InvalidRequest)),
            ],
        ),
        Rule::D3 => fails(
            c3,
            [
                openapi(|_, reply| state(reply, "/price/amount", json!("0.01"))),
                openapi(|_, reply| state(reply, "/price/mode", json!("dynamic"))),
                openapi(|_, reply| state(reply, "/price/currency", json!("EUR"))),
                openapi(|_, reply| state(reply, "/protocols", json!([]))),
            ],
        ),

        Rule::BodyLimit => fails(
            c6,
            [creating(413, |_, reply| *reply = Reply::problem(ProblemCode::InvalidInput))],
        ),
        Rule::NoRedirect => fails(
            c6,
            [creating(413, |_, reply| {
                reply.status = 307;
                reply.set_header("location", "/elsewhere");
            })],
        ),
        Rule::E1 => fails(
            c6,
            [
                Fault::UnderLoad(|reply| full_with_code(reply, "overloaded")),
                Fault::UnderLoad(|reply| full_with_code(reply, "rate_limited")),
                creating(400, |_, reply| reply.set_header("content-type", "application/json")),
                creating(400, |_, reply| reply.edit_json(|problem| problem["status"] = json!(422))),
                creating(413, |_, reply| {
                    reply.edit_json(|problem| problem["status"] = Value::Null)
                }),
            ],
        ),
        Rule::J7 => fails(
            c6,
            [Fault::OnPayment(|_, reply| {
                *reply = Reply::problem(ProblemCode::RequestInProgress);
                remove(reply, "retry-after");
            })],
        ),
        Rule::RetryAfter => {
            fails(c6, [ProblemCode::RateLimited, ProblemCode::Unavailable].map(Fault::BusyOnce))
        }
        Rule::E2 => fails(
            c6,
            [
                creating(400, |seen, reply| {
                    reply.edit_json(|it| it["detail"] = json!(seen.token()))
                }),
                creating(402, |seen, reply| reply.set_header("x-echo", seen.token().unwrap())),
                creating(402, |seen, reply| {
                    reply.edit_challenge(|it| it["error"] = json!(seen.token()))
                }),
                Fault::OnPayment(|seen, reply| {
                    let payment: Value = x402::decode_header(seen.payment().unwrap()).unwrap();
                    reply.edit_json(|view| view["debug"] = payment["payload"].clone());
                }),
            ],
        ),
        Rule::NoSecretKey => fails(
            c6,
            [
                Set("/provider/description", secret_key().into()),
                creating(400, |_, reply| reply.edit_json(|it| it["detail"] = secret_key().into())),
            ],
        ),
        Rule::J17 => warns(
            c6,
            [
                serving(|_, reply| remove(reply, "access-control-allow-origin")),
                creating(400, |_, reply| remove(reply, "access-control-allow-origin")),
                creating(402, |_, reply| remove(reply, "access-control-expose-headers")),
                Tamper(Endpoint::Preflight, 204, |_, reply| reply.status = 405),
                Tamper(Endpoint::Preflight, 204, |_, reply| {
                    reply.set_header("access-control-allow-headers", "content-type");
                }),
            ],
        ),

        Rule::Q1 => fails(
            c7,
            [
                Fault::UnderLoad(|reply| *reply = Reply::lost()),
                Fault::UnderLoad(|reply| *reply = Reply::problem(ProblemCode::InvalidRequest)),
            ],
        ),

        // Only a paid job shows these, so their cases stand with the paid checks.
        Rule::S1
        | Rule::ChargeMode
        | Rule::P7
        | Rule::P10
        | Rule::JobId
        | Rule::JobView
        | Rule::JobState
        | Rule::PaymentReceipt
        | Rule::J5
        | Rule::J6
        | Rule::J8
        | Rule::J10
        | Rule::J14
        | Rule::J15
        | Rule::J16
        | Rule::Q3
        | Rule::Q4
        | Rule::Q5
        | Rule::Q7 => Vec::new(),
    }
}

/// A key that holds nothing.
pub fn secret_key() -> String {
    Keypair::from_seed(&[1; 32]).expose_secret().to_string()
}
