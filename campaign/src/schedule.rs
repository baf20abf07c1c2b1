//! What goes wrong, and when: pure functions of the seed.

use std::time::Duration;

use fastrand::Rng;
use sha2::{Digest, Sha256};

/// How long one kind of weather lasts on a link.
const SPELL: Duration = Duration::from_millis(1500);
/// The longest that a message is held back.
pub const LONGEST_DELAY: Duration = Duration::from_millis(2500);

/// The dice for the `number`th choice about `topic`. Each choice has its own, so that it does not
/// depend on the order in which tasks happen to run.
pub fn dice(seed: u64, topic: &str, number: u64) -> Rng {
    let digest = Sha256::digest(format!("{seed} {topic} {number}"));
    Rng::with_seed(digest[..8].iter().fold(0, |seed, byte| seed << 8 | u64::from(*byte)))
}

/// Mostly short, and now and then close to `longest`.
pub fn up_to(dice: &mut Rng, longest: Duration) -> Duration {
    longest.mul_f64(dice.f64().powi(3))
}

/// The state of one link. Faults come in spells, as real ones do, so that retries meet them too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Weather {
    Calm,
    Fair,
    Rough,
    /// An RPC node lags, and a facilitator lies.
    Deceitful,
    Down,
}

impl Weather {
    pub fn at(seed: u64, link: &str, storm_age: Option<Duration>) -> Self {
        let Some(age) = storm_age else { return Self::Calm };
        match dice(seed, link, age.div_duration_f64(SPELL) as u64).u8(..100) {
            0..2 => Self::Down,
            2..12 => Self::Rough,
            12..24 => Self::Deceitful,
            _ => Self::Fair,
        }
    }

    pub fn fault(self, dice: &mut Rng) -> Option<Fault> {
        let percent = match self {
            Self::Calm => 0,
            Self::Fair | Self::Deceitful => 1,
            Self::Rough => 25,
            Self::Down => return Some(Fault::DropRequest),
        };
        (dice.u8(..100) < percent).then(|| {
            let wait = up_to(dice, LONGEST_DELAY);
            match dice.u8(..7) {
                0 => Fault::DropRequest,
                1 => Fault::DropAnswer,
                2 => Fault::HangUp(wait / 4),
                3 => Fault::DelayRequest(wait),
                4 => Fault::DelayAnswer(wait),
                5 => Fault::Repeat(Duration::ZERO),
                _ => Fault::Repeat(wait),
            }
        })
    }

    pub fn deceives(self, dice: &mut Rng) -> bool {
        let percent = match self {
            Self::Calm | Self::Down => 0,
            Self::Fair | Self::Rough => 2,
            Self::Deceitful => 40,
        };
        dice.u8(..100) < percent
    }
}

/// What happens to one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    DropRequest,
    DropAnswer,
    /// Both connections close after this long, answered or not.
    HangUp(Duration),
    DelayRequest(Duration),
    DelayAnswer(Duration),
    /// A copy follows after this long.
    Repeat(Duration),
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::DropRequest | Self::DropAnswer | Self::HangUp(_) => "messages dropped",
            Self::DelayRequest(_) | Self::DelayAnswer(_) => "messages delayed",
            Self::Repeat(_) => "messages repeated",
        }
    }
}

/// What happens to a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blow {
    /// SIGKILL.
    Kill,
    /// SIGSTOP, and SIGCONT after this long.
    Pause(Duration),
}

impl Blow {
    /// Longer than a lease, so that a process wakes to find its jobs taken over.
    const LONGEST_PAUSE: Duration = Duration::from_secs(5);

    pub fn roll(dice: &mut Rng) -> Self {
        match dice.u8(..8) {
            0 => Self::Pause(Self::LONGEST_PAUSE.mul_f64(dice.f64())),
            _ => Self::Kill,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forecast(seed: u64, link: &str) -> Vec<Weather> {
        (0..500).map(|spell| Weather::at(seed, link, Some(SPELL * spell))).collect()
    }

    #[test]
    fn the_seed_and_the_link_decide_the_weather() {
        assert_eq!(forecast(1, "rpc"), forecast(1, "rpc"));
        assert_ne!(forecast(1, "rpc"), forecast(2, "rpc"));
        assert_ne!(forecast(1, "rpc"), forecast(1, "facilitator"));
        for weather in [Weather::Fair, Weather::Rough, Weather::Deceitful, Weather::Down] {
            assert!(forecast(1, "rpc").contains(&weather));
        }
    }

    #[test]
    fn nothing_goes_wrong_outside_the_storm() {
        let (weather, mut dice) = (Weather::at(1, "rpc", None), dice(1, "rpc", 0));
        assert!(
            (0..1000).all(|_| weather.fault(&mut dice).is_none() && !weather.deceives(&mut dice))
        );
    }
}
