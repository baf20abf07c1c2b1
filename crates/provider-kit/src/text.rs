use std::borrow::Cow;

/// At most `max_bytes` of `text` on one line, ending in `…` if it was cut.
pub(crate) fn shortened(text: &str, max_bytes: usize) -> Cow<'_, str> {
    let cut = if text.len() > max_bytes {
        let end = text.floor_char_boundary(max_bytes.saturating_sub('…'.len_utf8()));
        Cow::Owned(format!("{}…", &text[..end]))
    } else {
        Cow::Borrowed(text)
    };
    if cut.contains(char::is_control) { cut.replace(char::is_control, " ").into() } else { cut }
}
