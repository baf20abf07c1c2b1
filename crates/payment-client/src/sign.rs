//! The one place that signs.

use stellar_agent_chain::{
    Authorization, MakePaymentError, Transfer, check_transfer, make_payment,
};
use stellar_agent_protocol::x402::PaymentPayload;
use stellar_agent_protocol::{JobId, JobToken, Timestamp};

use crate::journal::{Entry, Order};
use crate::{Approved, Job, PayError, Payment, PaymentClient, Progress};

impl PaymentClient {
    /// Records the job, signs its one payment and stores that, but sends nothing to the provider.
    /// [`pay`](Self::pay) is this and then [`recover`](Self::recover).
    pub async fn sign(&self, approved: Approved) -> Result<JobId, PayError> {
        Ok(self.sign_entry(approved).await?.job.id)
    }

    pub(crate) async fn sign_entry(&self, Approved(quote): Approved) -> Result<Entry, PayError> {
        let signer = self.signer.as_deref().ok_or(PayError::NoSigner)?;
        let (id, terms) = (quote.job_id, quote.terms.clone());
        if terms.network != self.rpc.network() {
            return Err(PayError::WrongNetwork { job: id, network: terms.network });
        }
        let transfer = Transfer {
            asset: terms.network.usdc(),
            from: signer.address(),
            to: terms.pay_to,
            amount: terms.price,
        };
        let checks = async {
            let clock = self.clock().await?;
            let now = async { clock.refresh().await.map_err(MakePaymentError::from) };
            Ok(tokio::try_join!(now, check_transfer(&self.rpc, &transfer))?.0)
        };
        let now = checks.await.map_err(PayError::CannotPay)?;

        let authorization = Authorization::new(transfer, &now, terms.max_timeout_seconds);
        let (created_at, payment) = (Timestamp::now(), Payment::Pending);
        let mut entry = Entry {
            job: Job { id, created_at, terms, authorization, payment, ending: None },
            since_ledger: now.sequence,
            order: Order {
                create_url: quote.create_url.clone(),
                result_url: quote.result_url.clone(),
                token: JobToken::random(),
                input: quote.input.clone(),
            },
            signed_payment: None,
        };
        self.journal.record(entry.clone()).await?;
        self.report(id, Progress::Recorded);

        let signed = make_payment(&self.rpc, signer, &authorization).await;
        let signed = signed.map_err(|source| PayError::Signing { job: id, source })?;
        let payload = PaymentPayload::new(quote.requirements.clone(), signed.as_base64());
        let header = payload.header_for(&quote.challenge);
        self.journal.store_signed_payment(id, header.clone()).await?;
        entry.signed_payment = Some(header);
        self.report(id, Progress::Signed { expiration_ledger: authorization.expiration_ledger });
        Ok(entry)
    }
}
