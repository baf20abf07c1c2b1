//! JSON Pointers (RFC 6901) in error reports.

use crate::printable;

/// The longest pointer that a report carries. Keys are the sender's text, of any length.
const MAX_BYTES: usize = 512;

/// The JSON Pointer (RFC 6901) from an object to its member `key`.
///
/// ```
/// assert_eq!(stellar_agent_protocol::json::pointer_to("a/b~c"), "/a~1b~0c");
/// ```
pub fn pointer_to(key: &str) -> String {
    child("", key)
}

/// The pointer to the member `key` of the value at `parent`.
pub(crate) fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// `pointer`, or its nearest ancestor that is short enough to report.
pub(crate) fn shortened(pointer: &str) -> String {
    if pointer.len() <= MAX_BYTES {
        return pointer.to_owned();
    }
    let end = pointer.as_bytes()[..=MAX_BYTES].iter().rposition(|&byte| byte == b'/');
    pointer[..end.unwrap_or(0)].to_owned()
}

/// `/a/b: ` to put before a message, safe to print on a terminal. Empty for the root.
pub(crate) fn prefix(pointer: &str) -> String {
    if pointer.is_empty() { String::new() } else { format!("{}: ", printable(pointer)) }
}
