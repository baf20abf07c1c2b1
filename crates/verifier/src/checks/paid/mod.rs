//! The checks that pay: C4, C5 and the paid part of C7.
//!
//! One job is an `order`, which `follow` takes to its ending. `view` judges each answer on the
//! way, and `verdict` holds the ending to the chain.

pub(crate) mod call;
mod follow;
pub(crate) mod load;
mod order;
pub(crate) mod patience;
mod proof;
pub(crate) mod recovery;
mod verdict;
mod view;

use stellar_agent_chain::LedgerClock;
use stellar_agent_protocol::PaymentReceipt;

use self::order::Order;
use self::verdict::Bought;
use crate::notes::Stop;
use crate::payer::{Purse, Unpayable};

/// The job that C4 bought, and what is needed to buy more.
pub(crate) struct Purchase {
    order: Order,
    bought: Bought,
    purse: Purse,
    clock: LedgerClock,
}

impl Purchase {
    /// The provider's receipt, which the chain has confirmed.
    pub(crate) fn receipt(&self) -> PaymentReceipt {
        self.bought.receipt
    }
}

impl From<Unpayable> for Stop {
    fn from(cause: Unpayable) -> Self {
        Self::Skip(cause.to_string())
    }
}
