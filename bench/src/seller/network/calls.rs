//! Both ends of a routed call: what the buyer sends, and what the provider answers.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::Result;
use serde::Deserialize;

use crate::{
    load::{Expected, Requests},
    seller::{CONNECTIONS, requests::Calls},
};

pub const DELIVERED: Expected = Expected {
    status: 200,
    header: "content-type",
    in_body: &[r#""status":"succeeded""#, r#""words":23"#, r#""deliveryReceipt":{"#],
};
const METHOD: &[u8] = b"POST ";

/// Calls that go to each offer in turn, whichever connection sends them.
pub struct CreditCalls {
    offers: Arc<Offers>,
    /// Has no path.
    calls: Calls,
    request: Vec<u8>,
}

struct Offers {
    paths: Vec<String>,
    next: AtomicUsize,
}

/// One buyer for each connection.
pub fn buyers(address: SocketAddr, mut paths: Vec<String>, key: &str) -> Result<Vec<CreditCalls>> {
    // Neighbours in the catalog are neighbours in the store, which would hide its size.
    fastrand::shuffle(&mut paths);
    let offers = Arc::new(Offers { paths, next: AtomicUsize::new(0) });
    let buyer = |_| {
        let calls = Calls::new(address, "", &format!("Authorization: Bearer {key}\r\n"))?;
        Ok(CreditCalls { offers: offers.clone(), calls, request: METHOD.to_vec() })
    };
    (0..CONNECTIONS).map(buyer).collect()
}

impl Requests for CreditCalls {
    fn next(&mut self) -> &[u8] {
        let Offers { paths, next } = &*self.offers;
        let path = &paths[next.fetch_add(1, Ordering::Relaxed) % paths.len()];
        self.request.truncate(METHOD.len());
        self.request.extend_from_slice(path.as_bytes());
        self.request.extend_from_slice(&self.calls.next()[METHOD.len()..]);
        &self.request
    }
}

/// A provider's `/execute`, with the work of `paid-service`'s handler.
pub fn execute(request: &[u8], answer: &mut Vec<u8>) -> Result<()> {
    #[derive(Deserialize)]
    struct Call {
        body: Body,
    }
    #[derive(Deserialize)]
    struct Body {
        arguments: Arguments,
    }
    #[derive(Deserialize)]
    struct Arguments {
        text: String,
    }
    let text = serde_json::from_slice::<Call>(request)?.body.arguments.text;
    answer.extend_from_slice(br#"{"output":"#);
    serde_json::to_writer(&mut *answer, &paid_service::text_statistics(&text))?;
    answer.push(b'}');
    Ok(())
}
