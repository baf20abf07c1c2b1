//! Buying a plain x402 resource: one that has no manifest, and no job to ask about.
//!
//! It is quoted from its 402 alone, and is then approved, budgeted, signed and journaled as any
//! job is. Its only way to recover is the same request with the same payment.

mod answer;
mod order;
mod send;
mod terms;

use std::time::Duration;

use serde_json::json;
use stellar_agent_protocol::x402::HeaderError;
use stellar_agent_protocol::{JobId, Network};
use stellar_agent_transport::http::{Request, Response, StatusCode};
use stellar_agent_transport::{Bytes, HttpError, Limits};

pub use self::answer::resource_output;
pub(crate) use self::order::ResourceOrder;
pub use self::order::{MAX_RESOURCE_BODY_BYTES, RequestPreview};
use crate::guard::LevelCache;
use crate::{Job, PaymentClient, Quote};

/// An answer is held in memory, and a paid one in the journal too.
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// The unpaid request may be answered in full.
const UNPAID_DEADLINE: Duration = Duration::from_secs(90);

/// What a resource said to a request without payment.
#[derive(Debug)]
pub enum Asked {
    /// It named a price. Approve it, and give it to [`PaymentClient::pay_resource`].
    Priced(Box<Quote>),
    /// It answered with something other than a 402, so there is nothing to pay.
    Answered(Box<Response<Bytes>>),
}

/// What a paid request brought.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fetched {
    /// The journal's entry. Only its [`payment`](Job::payment) says whether it was paid.
    pub job: Job,
    /// The answer, whatever its status. `None` if this call got none: see the job's ending.
    pub response: Option<Response<Bytes>>,
}

/// There is no quote for a resource. Nothing was signed or recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ResourceError {
    /// The URL is not one that this client fetches.
    #[error(
        "a resource's URL must be https://, without credentials; http:// on this machine needs \
         development mode"
    )]
    InvalidUrl,
    /// The request has a header that this client sets itself.
    #[error("the {0} header is set for you; leave it out")]
    ReservedHeader(String),
    /// A header's value is not UTF-8.
    #[error("the value of the {0} header is not UTF-8 text")]
    InvalidHeader(String),
    /// The request's body is over the limit.
    #[error("the request's body is over {} MiB", MAX_RESOURCE_BODY_BYTES >> 20)]
    BodyTooLarge,
    /// No answer came.
    #[error("cannot ask the resource for its price")]
    Unreachable(#[source] HttpError),
    /// The 402 is of another protocol, or of x402 version 1.
    #[error("the resource answers 402 without a PAYMENT-REQUIRED header of x402 version 2")]
    NoChallenge,
    /// The challenge cannot be read.
    #[error("the resource's PAYMENT-REQUIRED header cannot be read")]
    InvalidChallenge(#[source] HeaderError),
    /// None of its ways to pay is ours.
    #[error(
        "this wallet pays only the exact scheme, in USDC on {network}, with sponsored fees; the \
         resource asks for: {offered}"
    )]
    Unpayable {
        /// The wallet's network.
        network: Network,
        /// What it takes, safe to print.
        offered: String,
    },
}

impl PaymentClient {
    /// Sends `request` without payment, and reads the price from its 402. Redirects are not
    /// followed.
    ///
    /// ```no_run
    /// use stellar_agent_payment_client::{Asked, PaymentClient};
    /// use stellar_agent_transport::{Bytes, http::Request};
    ///
    /// # async fn buy(client: PaymentClient) -> Result<(), Box<dyn std::error::Error>> {
    /// let request = Request::get("https://api.example.com/weather").body(Bytes::new())?;
    /// if let Asked::Priced(quote) = client.quote_resource(request).await? {
    ///     let fetched = client.pay_resource(quote.approve()).await?;
    ///     println!("{:?}, {:?}", fetched.job.payment, fetched.response);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn quote_resource(&self, request: Request<Bytes>) -> Result<Asked, ResourceError> {
        let order = ResourceOrder::new(&request, self.mode)?;
        let limits = Limits { deadline: UNPAID_DEADLINE, max_body: MAX_ANSWER_BYTES };
        let unpaid = order.request(None).ok_or(ResourceError::InvalidUrl)?;
        let response = self.http.send(unpaid, limits).await.map_err(ResourceError::Unreachable)?;
        if response.status() != StatusCode::PAYMENT_REQUIRED {
            return Ok(Asked::Answered(Box::new(response)));
        }
        let challenge = terms::challenge(&response)?;
        let (requirements, exact) = terms::choose(&challenge, self.rpc.network())?;
        Ok(Asked::Priced(Box::new(Quote {
            job_id: JobId::random(),
            terms: terms::of(&order, exact),
            input: json!({ "method": order.method, "url": order.public_url() }).to_string(),
            input_hash: order.sha256(),
            offer: None,
            level: LevelCache::default(),
            create_url: String::new(),
            result_url: String::new(),
            challenge,
            requirements,
            resource: Some(order),
        })))
    }
}
