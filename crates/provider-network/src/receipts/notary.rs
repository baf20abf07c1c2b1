//! Signs the receipt of each delivered sale, with the key that all replicas share.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use serde_json::value::RawValue;
use stellar_agent_database::{Database, DatabaseError};
use stellar_agent_protocol::Network;
use stellar_agent_provider_kit::{Payer, PaymentState, ReceiptSigner, Sale};
use stellar_agent_transport::Causes;

use super::{
    BoundName, Delivered, FORMAT, Method, Payment, Receipt,
    keyring::{self, CurrentKey},
};
use crate::{routing::Delivery, secrets::Secrets};

/// How long a replica may go on signing with a key that another has retired.
const KEY_POLL: Duration = Duration::from_secs(1);

/// The network's [`ReceiptSigner`].
///
/// A receipt is made from the stored sale whenever its job is shown. Ed25519 is deterministic, so
/// it is the same each time and on each replica until the key is rotated.
#[derive(Clone)]
pub(crate) struct Notary(Arc<Shared>);

struct Shared {
    issuer: String,
    network: Network,
    secrets: Secrets,
    key: ArcSwap<CurrentKey>,
    /// Keeps a slow read from bringing back a key that a later one replaced.
    refreshing: tokio::sync::Mutex<()>,
}

impl Notary {
    pub async fn open(
        database: &Database,
        secrets: &Secrets,
        issuer: &str,
        network: Network,
    ) -> Result<Self, DatabaseError> {
        database.migrate(&keyring::MIGRATIONS).await?;
        let sealer = secrets.clone();
        let key = database.write(move |tx| keyring::first_use(tx, &sealer)).await?;
        Ok(Self(Arc::new(Shared {
            issuer: issuer.to_owned(),
            network,
            secrets: secrets.clone(),
            key: ArcSwap::from_pointee(key),
            refreshing: tokio::sync::Mutex::default(),
        })))
    }

    pub async fn follow_forever(self, database: Database) {
        loop {
            tokio::time::sleep(KEY_POLL).await;
            self.refresh(&database).await;
        }
    }

    pub(super) async fn refresh(&self, database: &Database) {
        let (_turn, secrets) = (self.0.refreshing.lock().await, self.0.secrets.clone());
        match database.read(move |tx| keyring::current(tx, &secrets)).await {
            Ok(key) => self.0.key.store(key.into()),
            Err(error) => tracing::warn!(error = %Causes(&error), "cannot reread the receipt key"),
        }
    }
}

impl ReceiptSigner for Notary {
    fn sign(&self, sale: &Sale) -> Option<Box<RawValue>> {
        let note = sale.note.as_ref().filter(|_| sale.payment == PaymentState::Paid);
        let (delivery, key) = (Delivery::from_note(note)?, self.0.key.load());
        let receipt = Receipt {
            delivery: Delivered {
                delivered_at: delivery.delivered_at,
                output_sha256: delivery.output_sha256,
                provider_id: delivery.provider_id,
                provider_name: delivery
                    .provider_name
                    .map(|bound| BoundName { checked_at: bound.checked_at, name: bound.name }),
                request_sha256: delivery.request_sha256,
            },
            format: FORMAT.to_owned(),
            issuer: self.0.issuer.clone(),
            job_id: sale.job_id,
            key_id: key.id.clone(),
            payment: Payment {
                amount: sale.amount,
                asset: self.0.network.usdc(),
                method: match sale.payer {
                    Payer::Stellar(_) => Method::X402,
                    Payer::Account(_) => Method::Credits,
                },
                network: self.0.network,
                pay_to: sale.pay_to,
                payer: sale.payer.to_string(),
                transaction: sale.transaction,
            },
            service: sale.service.clone(),
        };
        receipt.signed(&key.secret).ok()
    }
}
