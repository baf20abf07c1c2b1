//! A facilitator that approves at once, and an RPC that shows what it settled.
//!
//! The RPC answers `getTransaction` with a real settlement, rewritten for the payment in question.
//! Every other method goes to the devnet. It is also the gateway's upstream, and the network's
//! providers.

use std::{collections::HashMap, io::Write, net::Ipv4Addr, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use memchr::{memchr, memmem};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_chain::{
    SignedPayment,
    xdr::{
        Hash, Limits as XdrLimits, ReadXdr, TransactionEnvelope, TransactionSignaturePayload,
        TransactionSignaturePayloadTaggedTransaction as Tagged, WriteXdr,
    },
};
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::{
    Digest,
    x402::{FacilitatorRequest, PaymentPayload, PaymentRequirements, SettleResponse},
};
use stellar_agent_transport::{Bytes, HttpClient, Limits, http};
use tokio::net::{TcpListener, TcpSocket};

use super::{
    NETWORK, network,
    stencil::{Identity, Stencil, place_in, write_base64},
};
use crate::http::{Connection, Request};

/// A real settlement takes a ledger or two.
const DEVNET_LIMITS: Limits = Limits { deadline: Duration::from_secs(60), max_body: 1 << 20 };
/// Later than any run reaches: a seller honours no transfer from before it saw the payment.
const SETTLED_IN_LEDGER: u32 = 1_000_000;
/// Room for every connection that a seller opens at once.
const BACKLOG: u32 = 1024;

pub struct Stub {
    http: HttpClient,
    devnet_rpc: String,
    supported: Bytes,
    state: Mutex<State>,
}

struct State {
    payment: Stencil,
    /// What a settlement's hash is taken of.
    hashed: Stencil,
    /// The devnet's answer to `getTransaction`, with the places of its hash and its XDR fields.
    lookup: Vec<u8>,
    hash_at: usize,
    fields: [(usize, Stencil); 2],
    settled: HashMap<Digest, Identity>,
    executed: u32,
}

impl Stub {
    /// Settles `signed` on the devnet, to learn what a settlement looks like.
    pub async fn new(
        devnet: &Devnet,
        requirements: PaymentRequirements,
        (signed, original): (SignedPayment, Identity),
    ) -> Result<Self> {
        let (http, facilitator) = (HttpClient::trusted(), devnet.facilitator_url());
        let request = http::Request::get(format!("{facilitator}/supported")).body(Bytes::new())?;
        let supported = http.send(request, DEVNET_LIMITS).await?.into_body();

        let payload = PaymentPayload::new(requirements.clone(), signed.as_base64());
        let request = serde_json::to_vec(&FacilitatorRequest::new(payload, requirements))?;
        let answer = post(&http, &format!("{facilitator}/settle"), request).await?;
        let answer: SettleResponse = serde_json::from_slice(&answer)?;
        let hash = answer.transaction_hash().filter(|_| answer.success);
        let hash = hash.with_context(|| format!("the devnet did not settle: {answer:?}"))?;

        let request = json!({
            "jsonrpc": "2.0", "id": 1, "method": "getTransaction", "params": { "hash": hash },
        });
        let lookup = post(&http, &devnet.rpc_url(), request.to_string().into()).await?;
        let mut parsed: Value = serde_json::from_slice(&lookup)?;
        for field in ["ledger", "latestLedger"] {
            parsed["result"][field] = SETTLED_IN_LEDGER.into();
        }
        let lookup = serde_json::to_vec(&parsed)?;
        let text =
            |name: &str| parsed["result"][name].as_str().context("the settlement is not shown");
        let field = |name| {
            let text = text(name)?;
            anyhow::Ok((place_in(&lookup, text)?, Stencil::from_base64(text, original)?))
        };
        let state = State {
            payment: Stencil::from_base64(signed.as_base64(), original)?,
            hashed: Stencil::new(signature_payload(text("envelopeXdr")?)?, original)?,
            hash_at: place_in(&lookup, &hash.to_string())?,
            fields: [field("envelopeXdr")?, field("resultMetaXdr")?],
            lookup,
            settled: HashMap::new(),
            executed: 0,
        };
        Ok(Self { http, devnet_rpc: devnet.rpc_url(), supported, state: Mutex::new(state) })
    }

    /// Serves on a thread of its own until the process ends, and gives its origin.
    pub fn serve(self: Arc<Self>) -> Result<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = {
            let _inside = runtime.enter();
            socket.listen(BACKLOG)?
        };
        let origin = format!("http://{}", listener.local_addr()?);
        thread::Builder::new()
            .name("stub".into())
            .spawn(move || runtime.block_on(self.accept(listener)))?;
        Ok(origin)
    }

    /// Forgets the payments that it has settled, and says how many distinct ones there were.
    pub fn take_settled(&self) -> usize {
        self.state.lock().settled.drain().count()
    }

    /// How many calls `/execute` has answered since this was last asked.
    pub fn take_executed(&self) -> u32 {
        std::mem::take(&mut self.state.lock().executed)
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            let stub = self.clone();
            tokio::spawn(async move {
                // A seller that is killed resets its connections.
                if let Err(error) = async { stub.converse(Connection::new(socket)?).await }.await
                    && !error.is::<std::io::Error>()
                {
                    eprintln!("warning: the stub dropped a connection: {error:#}");
                }
            });
        }
    }

    async fn converse(&self, mut connection: Connection) -> Result<()> {
        let (mut body, mut response) = (Vec::new(), Vec::new());
        while let Some(request) = connection.receive().await? {
            body.clear();
            self.answer(request, &mut body).await?;
            response.clear();
            write!(
                response,
                "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
                body.len()
            )?;
            response.extend_from_slice(&body);
            connection.send(&response).await?;
        }
        Ok(())
    }

    async fn answer(&self, Request { path, body }: Request<'_>, out: &mut Vec<u8>) -> Result<()> {
        match path {
            b"/supported" => out.extend_from_slice(&self.supported),
            b"/verify" => {
                let payer = self.state.lock().identify(body)?.payer;
                write!(out, r#"{{"isValid":true,"payer":"{payer}"}}"#)?;
            }
            b"/settle" => {
                let (hash, Identity { payer, .. }) = self.state.lock().settle(body)?;
                write!(
                    out,
                    r#"{{"success":true,"transaction":"{hash}","network":"{NETWORK}","payer":"{payer}"}}"#
                )?;
            }
            // The API behind the gateway, with the work of `paid-service`'s handler.
            b"/text-stats" => {
                let input: HashMap<&str, String> = serde_json::from_slice(body)?;
                let text = input.get("text").context("the input has no text")?;
                serde_json::to_writer(out, &paid_service::text_statistics(text))?;
            }
            b"/execute" => {
                network::execute(body, out)?;
                self.state.lock().executed += 1;
            }
            b"/rpc" => {
                if self.state.lock().look_up(body, out).is_none() {
                    out.extend_from_slice(&post(&self.http, &self.devnet_rpc, body.into()).await?);
                }
            }
            _ => bail!("it has no {}", path.escape_ascii()),
        }
        Ok(())
    }
}

impl State {
    fn identify(&self, request: &[u8]) -> Result<Identity> {
        let transaction = string_after(request, br#""transaction":""#);
        let transaction = transaction.context("the request holds no transaction")?;
        self.payment.read(&BASE64_STANDARD.decode(transaction)?)
    }

    fn settle(&mut self, request: &[u8]) -> Result<(Digest, Identity)> {
        let identity = self.identify(request)?;
        let hash = Digest::of(self.hashed.stamp(identity));
        self.settled.insert(hash, identity);
        Ok((hash, identity))
    }

    /// `None` unless `request` asks for a transaction that was settled here.
    fn look_up(&mut self, request: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let text = string_after(request, br#""hash":""#)?;
        let hash: Digest = str::from_utf8(text).ok()?.parse().ok()?;
        let identity = *self.settled.get(&hash)?;
        self.lookup[self.hash_at..][..text.len()].copy_from_slice(text);
        for (place, field) in &mut self.fields {
            write_base64(field.stamp(identity), &mut self.lookup[*place..]);
        }
        out.extend_from_slice(&self.lookup);
        Some(())
    }
}

/// Finds a string in compact JSON without the cost of parsing it.
fn string_after<'a>(json: &'a [u8], opening: &[u8]) -> Option<&'a [u8]> {
    let rest = &json[memmem::find(json, opening)? + opening.len()..];
    Some(&rest[..memchr(b'"', rest)?])
}

fn signature_payload(envelope: &str) -> Result<Vec<u8>> {
    let tagged_transaction =
        match TransactionEnvelope::from_xdr_base64(envelope, XdrLimits::none())? {
            TransactionEnvelope::Tx(envelope) => Tagged::Tx(envelope.tx),
            TransactionEnvelope::TxFeeBump(envelope) => Tagged::TxFeeBump(envelope.tx),
            TransactionEnvelope::TxV0(_) => bail!("a version 0 envelope cannot call a contract"),
        };
    let payload =
        TransactionSignaturePayload { network_id: Hash(NETWORK.id()), tagged_transaction };
    Ok(payload.to_xdr(XdrLimits::none())?)
}

async fn post(client: &HttpClient, url: &str, json: Vec<u8>) -> Result<Bytes> {
    let request = http::Request::post(url).header("content-type", "application/json");
    Ok(client.send(request.body(json.into())?, DEVNET_LIMITS).await?.into_body())
}
