//! A document's names and prose, in the forms that a manifest allows.

/// Lowercase words joined by `-`: `getHTTPStatus` gives `get-http-status`.
pub fn slug(text: &str, max: usize) -> String {
    let letters: Vec<char> = text.chars().take(4 * max).collect();
    let mut spaced = String::new();
    for (index, &letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(char::is_ascii_lowercase);
        if letter.is_ascii_uppercase() && index > 0 && (is_lower(index - 1) || is_lower(index + 1))
        {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
    }
    let mut slug = spaced.split_whitespace().collect::<Vec<_>>().join("-");
    slug.truncate(max);
    slug.trim_end_matches('-').to_owned()
}

/// An operation's name as a service, leaving room for a number.
pub fn service_name(id: Option<&str>, method: &str, path: &str) -> String {
    // FastAPI appends the route to the function's name.
    let route = format!("{}_{method}", path.replace(|c: char| !c.is_alphanumeric(), "_"));
    let id = id.map(|id| id.strip_suffix(&route).unwrap_or(id));
    let name = slug(id.unwrap_or_default(), 56);
    if name.is_empty() { slug(&format!("{method} {path}"), 56) } else { name }
}

/// One line of at most `max` characters.
pub fn line(text: &str, max: usize) -> String {
    paragraphs(&text.split_whitespace().collect::<Vec<_>>().join(" "), max)
}

/// At most `max` characters, with no control character but the line feed.
pub fn paragraphs(text: &str, max: usize) -> String {
    let kept = text.replace('\t', " ").replace(|c: char| c.is_control() && c != '\n', "");
    let kept = kept.trim();
    if kept.chars().count() <= max {
        return kept.to_owned();
    }
    kept.chars().take(max - 1).chain(['…']).collect()
}
