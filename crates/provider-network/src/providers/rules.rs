//! The limits on what a provider registers. Each check says what is wrong, without naming the key.

use std::ops::RangeInclusive;

use stellar_agent_protocol::{Amount, Schema};

use super::Offer;

/// The longest provider id.
pub const MAX_ID_CHARS: usize = 64;
/// The longest tool name, task ref or integration id.
const MAX_SELECTOR_CHARS: usize = 128;
/// The most names in each of a provider's three lists.
pub const MAX_SELECTORS: usize = 200;
/// The most offers of one provider.
pub const MAX_OFFERS: usize = 50;
/// The longest label, and the longest title of an offer.
pub const MAX_TITLE_CHARS: usize = 80;
/// The longest description of an offer.
pub const MAX_DESCRIPTION_CHARS: usize = 300;
/// The longest endpoint URL.
pub const MAX_URL_CHARS: usize = 2048;
/// The longest `auth_token`.
pub const MAX_TOKEN_CHARS: usize = 4096;
/// The lowest price of an offer, and the step between prices: $0.001.
pub const PRICE_STEP: Amount = Amount::from_units(10_000);
/// The highest price of an offer: $100.
pub const MAX_PRICE: Amount = Amount::from_units(1_000_000_000);
/// Begins the ids and integrations that belong to the network itself.
pub const BUILT_IN: &str = "builtin.";
const MAX_NAME_CHARS: usize = 253;

/// An id goes into URLs and file names as it is.
pub fn check_id(id: &str) -> Result<(), String> {
    check_word(id, MAX_ID_CHARS, "._-")
}

/// A tool name, task ref or integration id.
pub fn check_selector(name: &str) -> Result<(), String> {
    check_word(name, MAX_SELECTOR_CHARS, "._-:/")
}

fn check_word(word: &str, longest: usize, marks: &str) -> Result<(), String> {
    let is_sound = word.len() <= longest
        && word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it));
    is_sound.then_some(()).ok_or_else(|| {
        format!("use 1 to {longest} ASCII letters, digits or `{marks}`, and begin with no mark")
    })
}

pub(super) fn check_selectors(names: &[String]) -> Result<(), String> {
    if names.len() > MAX_SELECTORS {
        return Err(format!("list at most {MAX_SELECTORS} names"));
    }
    names.iter().try_for_each(|name| check_selector(name))
}

pub(super) fn check_text(text: &str, length: RangeInclusive<usize>) -> Result<(), String> {
    if !length.contains(&text.chars().count()) || text.trim().len() < *length.start() {
        return Err(format!("use {} to {} characters", length.start(), length.end()));
    }
    match text.chars().any(|it| it.is_control() && !matches!(it, '\n' | '\r' | '\t')) {
        true => Err("leave out control characters".into()),
        false => Ok(()),
    }
}

/// Whether `text` is 1 to `longest` visible ASCII characters.
pub(crate) fn is_token(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(super) fn check_token(token: &str) -> Result<(), String> {
    is_token(token, MAX_TOKEN_CHARS).then_some(()).ok_or_else(|| {
        format!("use 1 to {MAX_TOKEN_CHARS} visible ASCII characters, without `Bearer ` or spaces")
    })
}

pub(super) fn check_ens_name(name: &str) -> Result<(), String> {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    let is_sound = name.len() <= MAX_NAME_CHARS
        && name.strip_suffix(".eth").is_some_and(|labels| labels.split('.').all(is_label));
    is_sound.then_some(()).ok_or_else(|| "use a .eth name of a-z, 0-9 and hyphens".into())
}

pub(super) fn check_offers(offers: &[Offer]) -> Result<(), String> {
    if offers.len() > MAX_OFFERS {
        return Err(format!("list at most {MAX_OFFERS} offers"));
    }
    for (index, offer) in offers.iter().enumerate() {
        let is_twin = |it: &Offer| it.tool_name == offer.tool_name && it.task_ref == offer.task_ref;
        check_offer(offer).map_err(|problem| format!("offer {index}: {problem}"))?;
        if offers[..index].iter().any(is_twin) {
            return Err(format!("offer {index} prices the same capability as an earlier one"));
        }
    }
    Ok(())
}

fn check_offer(offer: &Offer) -> Result<(), String> {
    match (&offer.tool_name, &offer.task_ref) {
        (Some(name), None) | (None, Some(name)) => check_selector(name)?,
        _ => return Err("name either a tool_name or a task_ref".into()),
    }
    check_text(&offer.title, 1..=MAX_TITLE_CHARS).map_err(|it| format!("title: {it}"))?;
    check_text(offer.description.as_deref().unwrap_or_default(), 0..=MAX_DESCRIPTION_CHARS)
        .map_err(|problem| format!("description: {problem}"))?;
    let price = offer.price_usd;
    if !(PRICE_STEP..=MAX_PRICE).contains(&price) || price.units() % PRICE_STEP.units() != 0 {
        return Err("price_usd: use 0.001 to 100.00, in steps of 0.001".into());
    }
    for (key, schema) in [("input", &offer.input_schema), ("output", &offer.output_schema)] {
        let Some(schema) = schema else { continue };
        if schema["type"] != "object" {
            return Err(format!(r#"{key}_schema: give it "type": "object" at its root"#));
        }
        Schema::compile(schema).map_err(|error| format!("{key}_schema: {error}"))?;
    }
    Ok(())
}
