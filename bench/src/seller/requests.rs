//! What buyers send: built once, then patched in place for each call.

use std::{io::Write, net::SocketAddr};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use stellar_agent_chain::SignedPayment;
use stellar_agent_protocol::{
    AccountId, JobId, header,
    x402::{self, PaymentPayload, PaymentRequired},
};

use super::stencil::{Identity, Stencil, place_in, write_base64};
use crate::load::{Expected, Requests};

pub const BODY: &str = r#"{"text":"An agent asks for a price. It signs one payment and sends it along. The seller does the work and answers at once."}"#;

pub const CHALLENGE: Expected =
    Expected { status: 402, header: header::PAYMENT_REQUIRED, in_body: &[] };
pub const RESULT: Expected =
    Expected { status: 200, header: header::PAYMENT_RESPONSE, in_body: &[r#""words":23"#] };
pub const ACCEPTED: Expected =
    Expected { status: 202, header: header::PAYMENT_RESPONSE, in_body: &[] };

/// Calls with a random job id and token each, and with a new payment each if they are paid.
pub struct Calls {
    request: Vec<u8>,
    id_at: usize,
    token_at: usize,
    payment: Option<Payment>,
    random: fastrand::Rng,
}

struct Payment {
    payer: AccountId,
    transaction: Stencil,
    json: Vec<u8>,
    transaction_at: usize,
    header_at: usize,
}

impl Calls {
    pub fn unpaid(address: SocketAddr, path: &str) -> Result<Self> {
        Self::new(address, path, "")
    }

    /// Pays from `payer` with copies of `signed`, echoing `challenge` as stock clients do.
    pub fn paid(
        address: SocketAddr,
        path: &str,
        challenge: &PaymentRequired,
        (signed, original): &(SignedPayment, Identity),
        payer: AccountId,
    ) -> Result<Self> {
        let payload = PaymentPayload::new(challenge.accepts[0].clone(), signed.as_base64());
        let payload = payload.echoing(challenge);
        let (json, value) = (serde_json::to_vec(&payload)?, x402::encode_header(&payload));
        let calls = Self::new(address, path, &format!("Payment-Signature: {value}\r\n"))?;
        let payment = Payment {
            payer,
            transaction: Stencil::from_base64(signed.as_base64(), *original)?,
            transaction_at: place_in(&json, signed.as_base64())?,
            header_at: place_in(&calls.request, &value)?,
            json,
        };
        Ok(Self { payment: Some(payment), ..calls })
    }

    /// The same calls with another input.
    pub fn with_body(mut self, body: &str) -> Result<Self> {
        self.request.truncate(place_in(&self.request, "Content-Length:")?);
        write!(self.request, "Content-Length: {}\r\n\r\n{body}", body.len())?;
        Ok(self)
    }

    pub fn new(address: SocketAddr, path: &str, more_headers: &str) -> Result<Self> {
        let (id, token) = (JobId::random().to_string(), BASE64_URL_SAFE_NO_PAD.encode([0; 32]));
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/json\r\n\
             Idempotency-Key: {id}\r\nJob-Token: {token}\r\n{more_headers}\
             Content-Length: {}\r\n\r\n{BODY}",
            BODY.len()
        )
        .into_bytes();
        let (id_at, token_at) = (place_in(&request, &id)?, place_in(&request, &token)?);
        Ok(Self { request, id_at, token_at, payment: None, random: fastrand::Rng::new() })
    }
}

impl Requests for Calls {
    fn next(&mut self) -> &[u8] {
        // Not `JobId::random`: ids that count upwards hide the cost of a large store.
        let (mut id, mut token) = ([0; 16], [0; 32]);
        self.random.fill(&mut id);
        self.random.fill(&mut token);
        (id[6], id[8]) = (0x40 | id[6] >> 4, 0x80 | id[8] >> 2);
        write!(&mut self.request[self.id_at..], "{}", JobId::from_bytes(id))
            .expect("it replaces an id");
        BASE64_URL_SAFE_NO_PAD
            .encode_slice(token, &mut self.request[self.token_at..])
            .expect("it replaces a token");

        if let Some(payment) = &mut self.payment {
            let identity = Identity { payer: payment.payer, nonce: self.random.i64(..) };
            let transaction = payment.transaction.stamp(identity);
            write_base64(transaction, &mut payment.json[payment.transaction_at..]);
            write_base64(&payment.json, &mut self.request[payment.header_at..]);
        }
        &self.request
    }
}
