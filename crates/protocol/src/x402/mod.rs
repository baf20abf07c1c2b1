//! x402 version 2 messages.
//!
//! A peer may list schemes and networks that we do not speak, so the messages hold them as text.
//! [`PaymentRequirements::exact`] turns one entry into checked [`ExactTerms`].

mod facilitator;
mod payment;
pub mod reason;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

pub use facilitator::{
    FacilitatorRequest, SettleResponse, Supported, SupportedKind, VerifyResponse,
};
pub use payment::{
    ExactTerms, PaymentPayload, PaymentRequired, PaymentRequirements, Resource, SchemePayload,
    TermsError,
};

/// The x402 version that the standard uses.
pub const VERSION: u32 = 2;
/// The only scheme that the standard uses.
pub const EXACT: &str = "exact";
/// The key in `extra` that says the facilitator pays the network's fees.
pub const ARE_FEES_SPONSORED: &str = "areFeesSponsored";

/// The longest header that [`decode_header`] reads, in bytes. It leaves room for a challenge that
/// carries two schemas of the largest size and an example.
pub const MAX_HEADER_BYTES: usize = 256 * 1024;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Why a header holds no x402 message. It never quotes the header, which may hold a payment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    /// Longer than [`MAX_HEADER_BYTES`].
    #[error("the header is longer than {MAX_HEADER_BYTES} bytes")]
    TooLong,
    /// Not base64.
    #[error("the header is not standard base64")]
    NotBase64,
    /// Base64 of something else.
    #[error("the header does not decode to JSON")]
    NotJson,
    /// JSON of another shape.
    #[error(
        "the header is not an x402 version 2 message: a field is missing, repeated or of the wrong type"
    )]
    WrongShape,
}

/// Writes a message as a header value: JSON in padded standard base64.
///
/// # Panics
///
/// If `message` has no JSON form. Every type in this module has one, as does `serde_json::Value`.
pub fn encode_header<T: Serialize>(message: &T) -> String {
    BASE64.encode(serde_json::to_vec(message).expect("x402 messages serialize to JSON"))
}

/// Reads a message from a header value.
pub fn decode_header<T: DeserializeOwned>(value: impl AsRef<[u8]>) -> Result<T, HeaderError> {
    let value = value.as_ref();
    if value.len() > MAX_HEADER_BYTES {
        return Err(HeaderError::TooLong);
    }
    let json = BASE64.decode(value).map_err(|_| HeaderError::NotBase64)?;
    serde_json::from_slice(&json).map_err(|error| {
        if error.is_data() { HeaderError::WrongShape } else { HeaderError::NotJson }
    })
}

/// The `extra` of every `exact` payment on Stellar.
pub(crate) fn sponsored_fees() -> Map<String, Value> {
    Map::from_iter([(ARE_FEES_SPONSORED.to_owned(), Value::Bool(true))])
}
