//! A job's id and token, worked out from the call so that nothing has to be stored. No I/O.
//!
//! A settled payment is public, and arguments can be guessed. So each challenge carries a random
//! secret, which x402 has the buyer echo beside its payment and which never reaches the chain.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Map, Value, json};
use stellar_agent_chain::Authorization;
use stellar_agent_protocol::{Digest, JobId, JobToken};

/// The name of the x402 extension that carries the secret.
const EXTENSION: &str = "job-secret";

/// The `extensions` of a challenge, with a fresh secret.
pub(super) fn offer_secret(manifest_url: &str) -> Map<String, Value> {
    let extension = json!({
        "info": { "secret": JobToken::random().expose(), "manifestUrl": manifest_url },
        "schema": {
            "type": "object",
            "properties": { "secret": { "type": "string" }, "manifestUrl": { "type": "string" } },
            "required": ["secret", "manifestUrl"],
        },
    });
    Map::from_iter([(EXTENSION.to_owned(), extension)])
}

/// The secret that came back with `payment`, if its sender echoes extensions.
pub(super) fn echoed_secret(payment: &Value) -> Option<&str> {
    payment["extensions"][EXTENSION]["info"]["secret"].as_str().filter(|secret| !secret.is_empty())
}

/// The provider whose challenge `payment` answers, if its sender echoes extensions.
pub(super) fn echoed_provider(payment: &Value) -> Option<&str> {
    payment["extensions"][EXTENSION]["info"]["manifestUrl"].as_str()
}

/// Opens one job at one provider. Its text is for the job's buyer alone.
pub(super) struct Ticket {
    pub(super) manifest_url: String,
    pub(super) service: String,
    seed: Digest,
}

impl Ticket {
    /// `binding` is the hash of the service and its input. The payment counts by its payer and
    /// nonce, since one payment can be written in many ways.
    pub(super) fn new(
        manifest_url: &str,
        service: &str,
        binding: Digest,
        payment: &Authorization,
        secret: &str,
    ) -> Self {
        let seed = json!(["ticket", binding, payment.payer(), payment.nonce, secret]);
        Self {
            manifest_url: manifest_url.to_owned(),
            service: service.to_owned(),
            seed: Digest::of(seed.to_string()),
        }
    }

    pub(super) fn job_id(&self) -> JobId {
        let bytes = self.derive("id");
        let id = uuid::Builder::from_custom_bytes(std::array::from_fn(|index| bytes[index]));
        JobId::from_bytes(id.into_uuid().into_bytes())
    }

    pub(super) fn token(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.derive("token"))
    }

    /// With the provider mixed in, a ticket altered to name another gives that one nothing of use.
    fn derive(&self, purpose: &str) -> [u8; 32] {
        Digest::of(json!([purpose, self.manifest_url, self.seed]).to_string()).0
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let provider = URL_SAFE_NO_PAD.encode(&self.manifest_url);
        write!(f, "{}.{provider}.{}", self.service, self.seed)
    }
}

impl FromStr for Ticket {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (service, rest) = text.trim().split_once('.').ok_or(())?;
        let (provider, seed) = rest.split_once('.').ok_or(())?;
        let provider = URL_SAFE_NO_PAD.decode(provider).map_err(drop)?;
        Ok(Self {
            manifest_url: String::from_utf8(provider).map_err(drop)?,
            service: service.to_owned(),
            seed: seed.parse().map_err(drop)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use stellar_agent_chain::Transfer;
    use stellar_agent_protocol::{Address, Amount};

    use super::*;

    fn ticket(url: &str, input: &str, payer: u8, nonce: i64, secret: &str) -> Ticket {
        let transfer = Transfer {
            asset: Address::Contract([1; 32]),
            from: Address::Account([payer; 32]),
            to: Address::Account([2; 32]),
            amount: Amount::from_units(1),
        };
        let payment = Authorization { transfer, nonce, expiration_ledger: 9 };
        Ticket::new(url, "echo", Digest::of(input), &payment, secret)
    }

    #[test]
    fn every_part_of_a_call_changes_the_id_and_the_token() {
        let first = ticket("https://a.test", "x", 3, 7, "s");
        for other in [
            ticket("https://b.test", "x", 3, 7, "s"),
            ticket("https://a.test", "y", 3, 7, "s"),
            ticket("https://a.test", "x", 4, 7, "s"),
            ticket("https://a.test", "x", 3, 8, "s"),
            ticket("https://a.test", "x", 3, 7, "t"),
        ] {
            assert_ne!(other.job_id(), first.job_id());
            assert_ne!(other.token(), first.token());
        }
    }

    /// Jobs in flight must be found again after an upgrade.
    #[test]
    fn the_derivation_is_fixed() {
        let ticket = ticket("https://a.test", "x", 3, 7, "s");
        let read: Ticket = format!(" {ticket}\n").parse().unwrap();
        assert_eq!(read.job_id().to_string(), "5e6b5ffe-5e08-8a84-aef0-7b79c6eed1af");
        assert_eq!(read.token(), "9wCPSQ7B9i1b2u_RzXiA38gY1g8CRum4Y85NcBWgBx4");
    }
}
