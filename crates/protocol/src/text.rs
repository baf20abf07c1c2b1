//! Making other people's text safe to show.

/// `text` on one line, with each character that a terminal would act on, or a reader could not see,
/// written as an escape. What is left is also valid in XML.
///
/// ```
/// use stellar_agent_protocol::printable;
///
/// assert_eq!(printable("café \u{1b}[2J\n\u{202e}"), r"café \u{1b}[2J\n\u{202e}");
/// assert_eq!(printable("\u{1f} \"'\\~\u{7f}"), r#"\u{1f} "'\~\u{7f}"#);
/// ```
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            ' '..='~' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

/// A stranger's text, marked as text wherever a spreadsheet could start a formula. In much of
/// Europe that is after each `;` too, whatever the quotes say.
///
/// ```
/// use stellar_agent_protocol::spreadsheet_text;
///
/// assert_eq!(spreadsheet_text("A-1 tools; tested"), "A-1 tools; tested");
/// assert_eq!(spreadsheet_text(" =1+1"), "' =1+1");
/// assert_eq!(spreadsheet_text("\t@SUM(A1)"), r"\t@SUM(A1)");
/// assert_eq!(spreadsheet_text("a;\"-2;+3"), "a;'\"-2;'+3");
/// ```
pub fn spreadsheet_text(text: &str) -> String {
    let mark = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    printable(text).split(';').map(mark).collect::<Vec<_>>().join(";")
}
