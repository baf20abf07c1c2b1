use std::fmt;
use std::sync::Arc;

use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_protocol::x402::{
    FacilitatorRequest, SettleResponse, Supported, SupportedKind, VerifyResponse,
};
use stellar_agent_protocol::{Address, Digest, Network};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::channels::Channels;
use crate::checks::Offer;
use crate::claims::{Claims, Ticket};
use crate::refusal::{Failure, Refusal};
use crate::settle::Settlement;
use crate::verify::Node;
use crate::{Outage, Settings, SetupError};

/// Verifies payments and settles them, paying the network's fees from its channel accounts.
///
/// Clones share their channels and settlements. When the last is dropped, transactions that were
/// sent are no longer followed; they may still land.
#[derive(Clone)]
pub struct Facilitator {
    shared: Arc<Shared>,
    stop: Arc<DropGuard>,
}

pub(crate) struct Shared {
    pub node: Node,
    pub channels: Channels,
    pub settings: Settings,
    claims: Claims,
}

impl Facilitator {
    /// A facilitator of USDC on `rpc`'s network, with the default [`Settings`].
    ///
    /// Each channel must be an account that holds XLM and sends nothing else. Neither they nor the
    /// node are contacted until the first payment.
    pub fn new(rpc: Rpc, channels: impl IntoIterator<Item = Keypair>) -> Result<Self, SetupError> {
        Self::with_settings(rpc, channels, Settings::default())
    }

    /// As [`new`](Self::new), with other settings.
    pub fn with_settings(
        rpc: Rpc,
        channels: impl IntoIterator<Item = Keypair>,
        settings: Settings,
    ) -> Result<Self, SetupError> {
        settings.check()?;
        let channels = Channels::new(channels)?;
        let shared = Shared { node: Node::new(rpc), channels, settings, claims: Claims::default() };
        Ok(Self { shared: Arc::new(shared), stop: Arc::new(CancellationToken::new().drop_guard()) })
    }

    /// The network that it settles on.
    pub fn network(&self) -> Network {
        self.shared.node.rpc.network()
    }

    /// The answer to `GET /supported`.
    pub fn supported(&self) -> Supported {
        let accounts = self.shared.channels.accounts();
        let mut signers: Vec<_> = accounts.iter().map(ToString::to_string).collect();
        signers.sort_unstable();
        Supported {
            kinds: vec![SupportedKind::exact(self.network())],
            extensions: Vec::new(),
            signers: [("stellar:*".to_owned(), signers)].into(),
        }
    }

    /// Whether the payment would settle now. It reserves nothing.
    pub async fn verify(&self, request: &FacilitatorRequest) -> Result<VerifyResponse, Outage> {
        let offer = match Offer::read(request, self.network()) {
            Ok(offer) => offer,
            Err(refusal) => return Ok(invalid(&refusal, None)),
        };
        match self.verify_offer(&offer).await {
            Ok(()) => Ok(VerifyResponse::valid(offer.payer())),
            Err(Failure::Refused(refusal)) => Ok(invalid(&refusal, Some(offer.payer()))),
            Err(Failure::Outage(outage)) => Err(outage),
        }
    }

    /// Verifies the payment, sends it, and waits for its ledger.
    ///
    /// Repeats of a payment share one transaction, and at most one of them gets `success`. If every
    /// caller leaves before the payment is sent, it is not sent.
    pub async fn settle(&self, request: &FacilitatorRequest) -> Result<SettleResponse, Outage> {
        let network = self.network();
        let offer = match Offer::read(request, network) {
            Ok(offer) => offer,
            Err(refusal) => return Ok(unsettled(network, &refusal, None)),
        };
        let payer = offer.payer();
        match self.settle_offer(offer).await {
            Ok(transaction) => Ok(SettleResponse::settled(network, transaction, payer)),
            Err(Failure::Refused(refusal)) => Ok(unsettled(network, &refusal, Some(payer))),
            Err(Failure::Outage(outage)) => Err(outage),
        }
    }

    fn check(&self, offer: &Offer) -> Result<(), Refusal> {
        let Shared { channels, settings, .. } = &*self.shared;
        offer.check(settings, |account| channels.accounts().contains(&account))
    }

    async fn verify_offer(&self, offer: &Offer) -> Result<(), Failure> {
        self.check(offer)?;
        self.shared.node.verify(offer, &self.shared.settings).await.map(drop)
    }

    async fn settle_offer(&self, offer: Offer) -> Result<Digest, Failure> {
        self.check(&offer)?;
        let ticket = match self.shared.claims.join(&offer.payment)? {
            Some(ticket) => ticket,
            None => self.start_settlement(offer).await?,
        };
        ticket.answer(self.shared.settings.confirmation_timeout).await
    }

    async fn start_settlement(&self, offer: Offer) -> Result<Ticket, Failure> {
        let Shared { node, settings, claims, .. } = &*self.shared;
        let clock = node.clock().await?.clone();
        let simulation = match node.verify(&offer, settings).await {
            Ok(simulation) => simulation,
            // A repeat may have started meanwhile, and then "nothing was sent" would be untrue.
            Err(failure) => return claims.join(&offer.payment)?.ok_or(failure),
        };
        let (ticket, duty) = claims.join_or_open(&offer.payment)?;
        if let Some(duty) = duty {
            let settlement = Settlement { shared: Arc::clone(&self.shared), clock, offer };
            let stop = self.stop.token().clone();
            tokio::spawn(stop.run_until_cancelled_owned(settlement.run(simulation, duty)));
        }
        Ok(ticket)
    }
}

impl fmt::Debug for Facilitator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Facilitator")
            .field("network", &self.network())
            .field("channels", &self.shared.channels.accounts().len())
            .field("settings", &self.shared.settings)
            .finish()
    }
}

fn invalid(refusal: &Refusal, payer: Option<Address>) -> VerifyResponse {
    VerifyResponse {
        invalid_message: Some(refusal.to_string()),
        payer: payer.map(|payer| payer.to_string()),
        ..VerifyResponse::invalid(refusal.reason())
    }
}

fn unsettled(network: Network, refusal: &Refusal, payer: Option<Address>) -> SettleResponse {
    SettleResponse {
        transaction: refusal.transaction().map(|hash| hash.to_string()).unwrap_or_default(),
        error_message: Some(refusal.to_string()),
        payer: payer.map(|payer| payer.to_string()),
        ..SettleResponse::failed(network, refusal.reason())
    }
}
