//! A price and a duration, and the way of charging that suits them.

use anyhow::{Context, Result};
use dialoguer::console::Term;
use stellar_agent_protocol::{Amount, Charge};

/// The shortest and the longest life that `init` gives a payment. The standard allows no longer.
const PAYMENT_SECONDS: (u64, u64) = (60, 300);
/// What a payment needs of its life for being verified, queued and settled.
const SETTLING_SECONDS: u64 = 30;
/// Quick work is still given this long, for a cold start.
const MIN_TIMEOUT_SECONDS: u64 = 30;
const MAX_DURATION_SECONDS: u64 = 12 * 3600;
/// Bad answers to one question. At the end of input they would never stop.
const MAX_TRIES: usize = 5;

/// What one call costs, and how long it usually takes.
#[derive(Debug, Clone, Copy)]
pub struct Terms {
    pub price: Amount,
    pub seconds: u64,
}

impl Terms {
    pub const DEFAULT: Self = Self { price: Amount::from_units(100_000), seconds: 5 };

    pub fn timeout_seconds(self) -> u64 {
        (2 * self.seconds).max(MIN_TIMEOUT_SECONDS)
    }

    /// Failed work is free wherever a payment can outlive the slowest run.
    pub fn charge(self) -> Charge {
        if self.timeout_seconds() + SETTLING_SECONDS <= PAYMENT_SECONDS.1 {
            Charge::OnSuccess
        } else {
            Charge::Upfront
        }
    }

    /// The `maxTimeoutSeconds` that it needs.
    pub fn payment_seconds(self) -> u64 {
        match self.charge() {
            Charge::OnSuccess => (self.timeout_seconds() + SETTLING_SECONDS).max(PAYMENT_SECONDS.0),
            Charge::Upfront => PAYMENT_SECONDS.0,
        }
    }
}

pub fn parse_price(text: &str) -> Result<Amount, String> {
    match Amount::parse_usdc(text.strip_prefix('$').unwrap_or(text)) {
        Ok(Amount::ZERO) => Err("a price is above zero, such as 0.01".to_owned()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

pub fn parse_duration(text: &str) -> Result<u64, String> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[digits.len()..] {
        "" | "s" => Some(1),
        "m" | "min" => Some(60),
        "h" => Some(3600),
        _ => None,
    };
    unit.and_then(|unit| digits.trim_end().parse::<u64>().ok()?.checked_mul(unit))
        .filter(|seconds| (1..=MAX_DURATION_SECONDS).contains(seconds))
        .ok_or_else(|| {
            "expected a whole number from 1 second to 12 hours, such as 5, 90s or 10m".to_owned()
        })
}

/// The terms of each service in `names`, asking at the terminal for what the flags left open.
pub fn ask(names: &[&str], price: Option<Amount>, seconds: Option<u64>) -> Result<Vec<Terms>> {
    let ask_for = |subject: &str, last: Terms| -> Result<Terms> {
        let of_price = format!("Price of {subject}, in USDC a call");
        let of_time = format!("Usual duration of {subject}, in seconds");
        Ok(Terms {
            price: price.map_or_else(
                || question(&of_price, &last.price.usdc().to_string(), parse_price),
                Ok,
            )?,
            seconds: seconds.map_or_else(
                || question(&of_time, &last.seconds.to_string(), parse_duration),
                Ok,
            )?,
        })
    };
    let yes_or_no = |answer: &str| match answer.to_lowercase().as_str() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("expected y or n".to_owned()),
    };
    let mut all: Vec<Terms> = Vec::new();
    for name in names {
        if let [first] = all[..]
            && question(&format!("The same for the other {}?", names.len() - 1), "y", yes_or_no)?
        {
            return Ok(vec![first; names.len()]);
        }
        all.push(ask_for(name, all.last().copied().unwrap_or(Terms::DEFAULT))?);
    }
    Ok(all)
}

fn question<T>(words: &str, default: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<T> {
    let terminal = Term::stderr();
    for _ in 0..MAX_TRIES {
        terminal.write_str(&format!("{words} [{default}]: "))?;
        let answer = terminal
            .read_line()
            .context("cannot ask on the terminal; give --price and --duration")?;
        match parse(Some(answer.trim()).filter(|answer| !answer.is_empty()).unwrap_or(default)) {
            Ok(value) => return Ok(value),
            Err(why) => terminal.write_line(&format!("  {why}"))?,
        }
    }
    anyhow::bail!("no usable answer, so nothing was written; give --price and --duration")
}
