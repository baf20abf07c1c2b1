//! The durable record of sends.

use std::path::Path;

use stellar_agent_chain::SignedTransaction;
use stellar_agent_database::{Database, Migrations, Transaction, params};
use stellar_agent_protocol::{AccountId, Digest, Network};

use super::{SendError, SendOrder};

const MIGRATIONS: Migrations = Migrations {
    component: "sends",
    sqlite: &["
        CREATE TABLE sends (
            hash BLOB PRIMARY KEY,
            network TEXT NOT NULL,
            sender BLOB NOT NULL,
            request TEXT NOT NULL,
            since_ledger INTEGER NOT NULL,
            state TEXT NOT NULL DEFAULT 'pending'
                CHECK (state IN ('pending', 'sent', 'not_sent', 'forgotten')),
            ended_at_ms INTEGER CHECK ((ended_at_ms IS NULL) = (state = 'pending')),
            envelope TEXT CHECK ((envelope IS NOT NULL) = (state = 'pending'))
        ) STRICT;
        CREATE UNIQUE INDEX one_pending_send ON sends (network, sender) WHERE state = 'pending';
        CREATE INDEX sends_by_request ON sends (request);
    "],
    postgres: &[],
};

/// For a day after a send is known to have landed, the same order counts as a repeat of it.
const REPEAT_WINDOW_MS: i64 = 24 * 60 * 60 * 1000;

/// The sends of one account on one network.
#[derive(Debug, Clone)]
pub(super) struct Outbox {
    database: Database,
    network: Network,
    sender: AccountId,
}

/// A transaction that was stored, and may have been sent.
pub(super) struct Pending {
    pub(super) order: SendOrder,
    pub(super) transaction: SignedTransaction,
    pub(super) since_ledger: u32,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Sent,
    NotSent,
    /// The node no longer has the ledgers that would tell.
    Forgotten,
}

impl Outbox {
    pub(super) async fn open(
        home: &Path,
        network: Network,
        sender: AccountId,
    ) -> Result<Self, SendError> {
        let location = home.join("sends.sqlite").as_path().into();
        Ok(Self { database: Database::open(&location, &MIGRATIONS).await?, network, sender })
    }

    pub(super) async fn pending(&self) -> Result<Option<Pending>, SendError> {
        let outbox = self.clone();
        self.database.read(move |tx| outbox.pending_in(tx)).await
    }

    /// Fails if `order` must wait, or would repeat an earlier one.
    pub(super) async fn check(&self, order: &SendOrder, again: bool) -> Result<(), SendError> {
        let (outbox, order) = (self.clone(), order.clone());
        self.database.read(move |tx| outbox.check_in(tx, &order, again)).await
    }

    /// Checks and stores in one step, so that of two processes only one goes on to send.
    pub(super) async fn store(&self, pending: &Pending, again: bool) -> Result<(), SendError> {
        let (outbox, order, since) = (self.clone(), pending.order.clone(), pending.since_ledger);
        let (hash, envelope) = (pending.transaction.hash(), pending.transaction.to_base64());
        let store = move |tx: &Transaction<'_>| {
            outbox.check_in(tx, &order, again)?;
            let (network, request) = (outbox.network.to_string(), serde_json::to_string(&order)?);
            // A refused transaction can be made again, byte for byte, within the same second.
            tx.execute(
                "DELETE FROM sends WHERE hash = ?1 AND state = 'not_sent'",
                params![&hash.0],
            )?;
            tx.execute(
                "INSERT INTO sends (hash, network, sender, request, since_ledger, envelope) \
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
                params![&hash.0, &network, &outbox.sender.0, &request, since, &envelope],
            )?;
            Ok(())
        };
        self.database.write(store).await
    }

    /// Seeing the transaction in a ledger overrules whatever another process concluded.
    pub(super) async fn end(&self, hash: Digest, end: End) -> Result<(), SendError> {
        let state = match end {
            End::Sent => "sent",
            End::NotSent => "not_sent",
            End::Forgotten => "forgotten",
        };
        let sql = "UPDATE sends SET state = ?2, ended_at_ms = ?3, envelope = NULL \
                   WHERE hash = ?1 AND (state = 'pending' OR ?2 = 'sent')";
        self.database
            .write(move |tx| tx.execute(sql, params![&hash.0, state, tx.now_ms()?]))
            .await?;
        Ok(())
    }

    fn pending_in(&self, tx: &Transaction<'_>) -> Result<Option<Pending>, SendError> {
        let found: Option<(String, String, u32)> = tx.one(
            "SELECT request, envelope, since_ledger FROM sends \
             WHERE network = ?1 AND sender = ?2 AND state = 'pending'",
            params![&self.network.to_string(), &self.sender.0],
            |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)),
        )?;
        let Some((request, envelope, since_ledger)) = found else { return Ok(None) };
        let transaction = SignedTransaction::from_base64(self.network, &envelope)?;
        Ok(Some(Pending { order: serde_json::from_str(&request)?, transaction, since_ledger }))
    }

    fn check_in(
        &self,
        tx: &Transaction<'_>,
        order: &SendOrder,
        again: bool,
    ) -> Result<(), SendError> {
        if self.pending_in(tx)?.is_some() {
            return Err(SendError::Busy);
        }
        let (request, since) = (serde_json::to_string(order)?, tx.now_ms()? - REPEAT_WINDOW_MS);
        let earlier = tx.one(
            "SELECT hash FROM sends WHERE network = ?1 AND sender = ?2 AND request = ?3 \
             AND (state = 'forgotten' OR state = 'sent' AND ended_at_ms > ?4) \
             ORDER BY ended_at_ms DESC LIMIT 1",
            params![&self.network.to_string(), &self.sender.0, &request, since],
            |row| row.get(0).map(Digest),
        )?;
        match earlier.filter(|_| !again) {
            Some(transaction) => {
                Err(SendError::Repeat { order: order.clone().into(), transaction })
            }
            None => Ok(()),
        }
    }
}
