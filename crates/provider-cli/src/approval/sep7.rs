//! The SEP-7 link that hands a transaction to a wallet.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::check::Request;

/// SEP-7's limit on `msg`.
const MAX_MESSAGE_CHARS: usize = 300;

/// With a callback the wallet returns the transaction instead of sending it, so that the command
/// can store it first.
pub(super) fn link(request: &Request, message: &str, callback: &str) -> String {
    let parameters = [
        ("xdr", request.base64.clone()),
        ("callback", format!("url:{callback}")),
        ("pubkey", request.signer.to_string()),
        ("msg", message.chars().take(MAX_MESSAGE_CHARS).collect()),
        ("network_passphrase", request.network.passphrase().to_owned()),
    ];
    let parameters = parameters
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(&value, NON_ALPHANUMERIC)));
    format!("web+stellar:tx?{}", parameters.join("&"))
}
