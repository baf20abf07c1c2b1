//! Keeping other people's text harmless.

use stellar_agent_protocol::printable;

/// Long enough for a service name, an address or a hash.
const MAX_TOKEN_CHARS: usize = 64;

/// `value` if it is a short plain token, such as an id or a status. Nothing else that a provider
/// chose may enter a message, a reason or evidence, since those are published.
pub(crate) fn plain(value: &str) -> &str {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | ':');
    if (1..=MAX_TOKEN_CHARS).contains(&value.len()) && value.chars().all(is_plain) {
        value
    } else {
        "(not shown)"
    }
}

/// `text` as one line of at most `max_chars`, with whatever a terminal would act on escaped.
pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    let mut line = printable(&text.chars().take(max_chars + 1).collect::<String>());
    if line.chars().count() > max_chars {
        line = line.chars().take(max_chars - 1).chain(['…']).collect();
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_short_tokens_are_plain() {
        assert_eq!(plain("stellar:testnet"), "stellar:testnet");
        for text in ["", "two words", "shop.example", "<b>", &"a".repeat(65)] {
            assert_eq!(plain(text), "(not shown)");
        }
    }

    #[test]
    fn a_line_has_no_controls_and_keeps_to_its_length() {
        assert_eq!(one_line("é\"\\\u{1b}[2J\n\u{202e}", 99), r#"é"\\u{1b}[2J\n\u{202e}"#);
        assert_eq!(one_line("abcd", 4), "abcd");
        assert_eq!(one_line("abcde", 4), "abc…");
    }
}
