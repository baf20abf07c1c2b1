//! The verdict of a name check: a pure function of the name's records.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stellar_agent_protocol::{AccountId, Network, Timestamp};
use url::Url;

use super::records::{ORIGINS_KEY, PAYTO_KEY, Records};

/// How long the `.eth` registrar keeps an expired name for its owner.
const GRACE_SECONDS: u64 = 90 * 24 * 60 * 60;

/// The reason codes of x402's `payee-name` extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// An unexpired name lists both the origin and the payee.
    PayeeBound,
    /// The name does not list the endpoint's origin.
    OriginNotListed,
    /// The name does not list the payout address.
    PaytoNotListed,
    /// The name is past its expiry and grace, or was never registered.
    NameExpired,
    /// The name is not in the normal form of ENSIP-15.
    NameNotNormalized,
    /// The records could not be read.
    ResolutionFailed,
    /// The name has expired, and its owner can still renew it.
    NameInGrace,
    /// The name has none of the records.
    NoRecords,
    /// The name is not an ASCII name under `.eth`.
    UnsupportedName,
}

impl Reason {
    fn verdict(self) -> Verdict {
        match self {
            Self::PayeeBound => Verdict::True,
            Self::OriginNotListed
            | Self::PaytoNotListed
            | Self::NameExpired
            | Self::NameNotNormalized => Verdict::False,
            Self::ResolutionFailed
            | Self::NameInGrace
            | Self::NoRecords
            | Self::UnsupportedName => Verdict::Inconclusive,
        }
    }
}

/// What a name has to vouch for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub name: String,
    pub origin: String,
    pub network: Network,
    pub payee: Option<String>,
}

/// Whether a name vouches for a provider: `true`, `false` or `"inconclusive"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub enum Verdict {
    /// It does.
    True,
    /// It does not.
    False,
    /// It is not known.
    Inconclusive,
}

impl From<Verdict> for Value {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::True => true.into(),
            Verdict::False => false.into(),
            Verdict::Inconclusive => "inconclusive".into(),
        }
    }
}

impl From<Value> for Verdict {
    fn from(value: Value) -> Self {
        match value {
            Value::Bool(true) => Self::True,
            Value::Bool(false) => Self::False,
            _ => Self::Inconclusive,
        }
    }
}

/// The outcome of one check. It says nothing of any time after `checked_at`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NameBinding {
    /// The name that was checked.
    pub name: String,
    /// Whether it vouches for the provider.
    pub verdict: Verdict,
    /// Why.
    pub reason: Reason,
    /// What the provider can do about it.
    pub detail: Option<String>,
    /// The record that lists the payee: `addr` or `org.x402.payto`.
    pub matched_by: Option<String>,
    /// When the name expires.
    pub expires_at: Option<Timestamp>,
    /// Whether the owner of a parent name can rewrite the records.
    pub parent_can_control: Option<bool>,
    /// Whether the resolver takes wildcards, and so could serve records from off the chain.
    pub extended_resolver: Option<bool>,
    /// When the check ran.
    pub checked_at: Timestamp,
}

impl NameBinding {
    /// An outcome that rests on no records.
    pub(super) fn unread(
        name: &str,
        reason: Reason,
        detail: String,
        checked_at: Timestamp,
    ) -> Self {
        Self {
            name: name.to_owned(),
            verdict: reason.verdict(),
            reason,
            detail: Some(detail),
            matched_by: None,
            expires_at: None,
            parent_can_control: None,
            extended_resolver: None,
            checked_at,
        }
    }

    pub(super) fn of(claim: &Claim, records: &Records, checked_at: Timestamp) -> Self {
        let (reason, detail, matched_by) = match judge(claim, records) {
            Ok(record) => (Reason::PayeeBound, None, Some(record.to_owned())),
            Err((reason, detail)) => (reason, Some(detail), None),
        };
        let expiry = records.registered_until.min(records.subname_until.unwrap_or(u64::MAX));
        let expiry = i64::try_from(expiry).ok().filter(|seconds| *seconds > 0);
        Self {
            name: claim.name.clone(),
            verdict: reason.verdict(),
            reason,
            detail,
            matched_by,
            expires_at: expiry.and_then(|seconds| Timestamp::from_second(seconds).ok()),
            parent_can_control: Some(records.parent_can_control),
            extended_resolver: Some(records.extended_resolver),
            checked_at,
        }
    }
}

/// Why a name is not worth looking up.
pub(super) fn fault_in(name: &str) -> Option<(Reason, &'static str)> {
    let is_normal = |label: &str| {
        !label.is_empty()
            && label.get(2..4) != Some("--")
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    if name.is_ascii() && !name.split('.').all(is_normal) {
        let rule =
            "a label is a-z, 0-9 and hyphens, without `--` as its third and fourth characters";
        return Some((Reason::NameNotNormalized, rule));
    }
    let is_supported = name.is_ascii() && name.ends_with(".eth");
    (!is_supported).then_some((Reason::UnsupportedName, "only ASCII names under .eth are checked"))
}

/// The record that lists the payee, or the first rule that fails. An expired name still resolves,
/// so expiry comes first.
fn judge(claim: &Claim, records: &Records) -> Result<&'static str, (Reason, String)> {
    let Claim { origin, network, payee, .. } = claim;
    let Records { now, registered_until, origins, payto, stellar_address, .. } = records;
    let end = registered_until.saturating_add(GRACE_SECONDS);
    if *now >= end.min(records.subname_until.unwrap_or(end)) {
        return Err((Reason::NameExpired, "the name has expired, or was never registered".into()));
    }
    if now >= registered_until {
        return Err((Reason::NameInGrace, "the name has expired; renew it".into()));
    }
    let list_origin = format!("add {origin} to the text record {ORIGINS_KEY}");
    let list_payee = match payee {
        Some(payee) => format!("add {network}:{payee} to the text record {PAYTO_KEY}"),
        None => "register a payout_address".to_owned(),
    };
    if origins.trim().is_empty() && payto.trim().is_empty() && stellar_address.is_empty() {
        return Err((Reason::NoRecords, format!("{list_origin}, and {list_payee}")));
    }
    let mut listed = origins.split_whitespace().filter_map(|entry| Url::parse(entry).ok());
    if !listed.any(|url| url.origin().ascii_serialization() == *origin) {
        return Err((Reason::OriginNotListed, list_origin));
    }
    let Some(payee) = payee else { return Err((Reason::PaytoNotListed, list_payee)) };
    if payee.parse().is_ok_and(|AccountId(key)| key == stellar_address[..]) {
        return Ok("addr");
    }
    let account = format!("{network}:{payee}");
    if payto.split_whitespace().any(|entry| entry == account) {
        return Ok(PAYTO_KEY);
    }
    Err((Reason::PaytoNotListed, list_payee))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_800_000_000;

    fn reason(change: impl FnOnce(&mut Records, &str)) -> Reason {
        let claim = Claim {
            name: "shop.eth".into(),
            origin: "https://shop.example".into(),
            network: Network::Testnet,
            payee: Some(AccountId([7; 32]).to_string()),
        };
        let mut records = Records {
            now: NOW,
            registered_until: NOW + 1,
            origins: "https://other.example\nhttps://SHOP.example:443/".into(),
            stellar_address: vec![7; 32],
            ..Records::default()
        };
        change(&mut records, claim.payee.as_ref().unwrap());
        NameBinding::of(&claim, &records, Timestamp::UNIX_EPOCH).reason
    }

    #[test]
    fn a_name_lapses_into_grace_and_then_expires() {
        let until = |end| reason(|records, _| records.registered_until = end);
        assert_eq!(until(NOW + 1), Reason::PayeeBound);
        assert_eq!(until(NOW), Reason::NameInGrace);
        assert_eq!(until(NOW - GRACE_SECONDS + 1), Reason::NameInGrace);
        assert_eq!(until(NOW - GRACE_SECONDS), Reason::NameExpired);
        assert_eq!(reason(|records, _| records.subname_until = Some(NOW)), Reason::NameExpired);
    }

    #[test]
    fn a_similar_origin_is_not_listed() {
        for listed in [
            "http://shop.example",
            "https://shop.example:444",
            "https://shop.example.org",
            "shop.example",
        ] {
            assert_eq!(
                reason(|records, _| records.origins = listed.into()),
                Reason::OriginNotListed
            );
        }
    }

    #[test]
    fn a_listed_payee_counts_on_its_own_network_only() {
        let on = |network: &str| {
            reason(|records, payee| {
                records.stellar_address = vec![8; 32];
                records.payto = format!("eip155:1:0x00 {network}:{payee}");
            })
        };
        assert_eq!(on("stellar:testnet"), Reason::PayeeBound);
        assert_eq!(on("stellar:pubnet"), Reason::PaytoNotListed);
    }

    #[test]
    fn only_normal_ascii_names_under_eth_are_looked_up() {
        let fault = |name| fault_in(name).map(|(reason, _)| reason);
        assert_eq!(fault("api.my-shop2.eth"), None);
        for name in ["Shop.eth", "xn--shop.eth", "a..eth", ".eth"] {
            assert_eq!(fault(name), Some(Reason::NameNotNormalized), "{name}");
        }
        for name in ["shop.com", "eth", "café.eth"] {
            assert_eq!(fault(name), Some(Reason::UnsupportedName), "{name}");
        }
    }
}
