//! The badges that a receipt earns.

use askama::Template;
use stellar_agent_protocol::verification::{Check, CheckStatus, Level};
use stellar_agent_protocol::{Digest, Hashed, Network, VerificationReceipt};

use crate::words;

/// Space beside a text, in pixels.
const PADDING: u32 = 6;
/// Where the title starts, after the tick.
const TITLE_X: u32 = 21;

/// A claim that a receipt supports. Nothing that a provider says of itself earns one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Badge {
    /// Level 1.
    Standard,
    /// Level 2.
    PaymentVerified,
    /// Level 3.
    RecoveryVerified,
    /// C7 passed.
    LoadSafe,
    /// C2 passed, and the Validation Registry anchors the receipt.
    Validated,
}

impl Badge {
    /// Every badge, in the order that they are shown.
    pub const ALL: [Self; 5] = [
        Self::Standard,
        Self::PaymentVerified,
        Self::RecoveryVerified,
        Self::LoadSafe,
        Self::Validated,
    ];

    /// The badges of `receipt`. `is_anchored` says that the chain was seen to hold its record.
    pub fn earned(receipt: &VerificationReceipt, is_anchored: bool) -> Vec<Self> {
        let level = Level::earned_by(&receipt.results);
        let passed = |check| {
            let mut results = receipt.results.iter();
            results.any(|result| result.check == check && result.status == CheckStatus::Passed)
        };
        let is_earned = |badge: &Self| match badge {
            Self::Standard => level >= Level::Described,
            Self::PaymentVerified => level >= Level::Payable,
            Self::RecoveryVerified => level >= Level::Recoverable,
            Self::LoadSafe => passed(Check::Load),
            Self::Validated => is_anchored && passed(Check::Identity),
        };
        Self::ALL.into_iter().filter(is_earned).collect()
    }

    /// The words on the badge.
    pub const fn title(self) -> &'static str {
        match self {
            Self::Standard => "Standard v1",
            Self::PaymentVerified => "Payment verified",
            Self::RecoveryVerified => "Recovery verified",
            Self::LoadSafe => "Load-safe",
            Self::Validated => "8004 validated",
        }
    }

    /// Its name in a file name.
    pub const fn slug(self) -> &'static str {
        match self {
            Self::Standard => "standard-v1",
            Self::PaymentVerified => "payment-verified",
            Self::RecoveryVerified => "recovery-verified",
            Self::LoadSafe => "load-safe",
            Self::Validated => "8004-validated",
        }
    }

    /// The name of its file, which lies beside the receipt with this hash.
    pub fn file_name(self, receipt: Digest) -> String {
        format!("{receipt}.{}.svg", self.slug())
    }

    /// The image, for a receipt that [earned](Self::earned) it. It holds no provider's text and
    /// refers to no other file, and the same receipt always gives the same bytes.
    pub fn svg(self, receipt: &Hashed<VerificationReceipt>) -> String {
        // Both colours give white text a contrast above 4.5:1.
        let (network_width, colour) = match receipt.network {
            Network::Testnet => (39, "#9a5b00"),
            Network::Pubnet => (45, "#1a7f37"),
        };
        let seam = TITLE_X + self.title_width() + PADDING;
        let image = Image {
            badge: self,
            receipt,
            network: words::network(receipt.network),
            colour,
            seam,
            network_width,
            width: seam + network_width + 2 * PADDING,
        };
        image.render().expect("the template only prints text")
    }

    /// In 11 px Verdana. The image fits any other font to the same width.
    const fn title_width(self) -> u32 {
        match self {
            Self::Standard => 68,
            Self::PaymentVerified => 94,
            Self::RecoveryVerified => 97,
            Self::LoadSafe => 54,
            Self::Validated => 83,
        }
    }
}

#[derive(Template)]
#[template(path = "badge.svg")]
struct Image<'a> {
    badge: Badge,
    receipt: &'a Hashed<VerificationReceipt>,
    network: &'static str,
    colour: &'static str,
    /// Where the title's half ends and the network's begins.
    seam: u32,
    network_width: u32,
    width: u32,
}
