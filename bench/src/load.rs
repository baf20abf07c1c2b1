//! The load generator: each connection sends its next request as soon as it has an answer.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use memchr::memmem::Finder;
use tokio::task::JoinSet;

use crate::http::{Connection, Response};

/// For the last answers of a timed load. A server may hold a request for 30 s.
const DRAIN: Duration = Duration::from_secs(40);
/// For all the calls of a counted load.
const COUNTED_DEADLINE: Duration = Duration::from_secs(120);

/// One connection's requests.
pub trait Requests: Send + 'static {
    fn next(&mut self) -> &[u8];
}

/// The answer that counts.
#[derive(Clone, Copy)]
pub struct Expected {
    pub status: u16,
    pub header: &'static str,
    /// Its body holds each of these.
    pub in_body: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub enum Extent {
    Timed { warm_up: Duration, window: Duration },
    Calls(usize),
}

#[derive(Default)]
pub struct Tally {
    /// Expected answers that arrived inside the timed window.
    pub in_window: u32,
    /// All expected answers: those of the warm-up and the drain too.
    pub expected: u32,
    pub unexpected: u32,
    pub first_unexpected: Option<String>,
    /// The body of the answer with which each connection ended a timed load.
    pub last_bodies: Vec<Vec<u8>>,
}

/// Opens one connection for each of `clients`. Every request is answered before this returns.
pub async fn run(
    address: SocketAddr,
    clients: Vec<impl Requests>,
    expected: Expected,
    extent: Extent,
) -> Result<Tally> {
    let (count, started) = (clients.len(), Instant::now());
    let (opens, closes) = match extent {
        Extent::Timed { warm_up, window } => (started + warm_up, started + warm_up + window),
        Extent::Calls(_) => (started, started + COUNTED_DEADLINE),
    };
    let mut connections = JoinSet::new();
    for (index, mut requests) in clients.into_iter().enumerate() {
        let calls = match extent {
            Extent::Timed { .. } => usize::MAX,
            Extent::Calls(calls) => calls / count + usize::from(index < calls % count),
        };
        connections.spawn(async move {
            let mut connection = Connection::open(address).await?;
            let mut tally = Tally::default();
            let parts: Vec<_> = expected.in_body.iter().map(Finder::new).collect();
            for _ in 0..calls {
                let Response { status, header, body } =
                    connection.call(requests.next(), expected.header).await?;
                let now = Instant::now();
                let has_parts = parts.iter().all(|part| part.find(body).is_some());
                if status == expected.status && header.is_some() && has_parts {
                    tally.expected += 1;
                    tally.in_window += u32::from((opens..closes).contains(&now));
                } else {
                    tally.unexpected += 1;
                    let describe = || format!("{status} {}", body.escape_ascii());
                    tally.first_unexpected.get_or_insert_with(describe);
                }
                if now >= closes {
                    tally.last_bodies.push(body.to_vec());
                    break;
                }
            }
            anyhow::Ok(tally)
        });
    }

    let tallies = tokio::time::timeout_at((closes + DRAIN).into(), connections.join_all()).await;
    let mut total = Tally::default();
    for tally in tallies.context("the server left requests unanswered")? {
        let tally = tally?;
        total.in_window += tally.in_window;
        total.expected += tally.expected;
        total.unexpected += tally.unexpected;
        total.last_bodies.extend(tally.last_bodies);
        total.first_unexpected = total.first_unexpected.or(tally.first_unexpected);
    }
    Ok(total)
}
