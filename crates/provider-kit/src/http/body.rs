//! Reading a request body in bounded time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use memmap2::MmapMut;
use stellar_agent_protocol::ProblemCode;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::answer::Rejection;

/// A body gets this long, and a second more for each [`SLOWEST_BYTES_PER_SECOND`] that arrive.
const FIRST_BYTES_WITHIN: Duration = Duration::from_secs(10);
/// Half a megabit, a poor mobile uplink.
const SLOWEST_BYTES_PER_SECOND: usize = 64 << 10;
/// Bodies up to this size cost no more than their connection's buffers, and are not counted.
pub(super) const SMALL_BYTES: usize = 16 << 10;
/// The allocator would keep a larger block for each thread that ever read one, so such a body
/// gets pages of its own, which go back to the system with it.
const HEAP_BYTES: usize = 1 << 20;

/// Bytes of larger bodies that the process holds before anyone has paid for them.
static UNPAID_BYTES: Semaphore = Semaphore::const_new(256 << 20);

pub(super) struct Received {
    pub bytes: Bytes,
    pub _share: Option<SemaphorePermit<'static>>,
}

enum Buffer {
    Heap(Vec<u8>),
    /// With the bytes in use. Pages beyond them cost nothing.
    Pages(MmapMut, usize),
}

impl Buffer {
    fn len(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.len(),
            Self::Pages(_, used) => *used,
        }
    }

    /// The caller keeps the total within `max_bytes`.
    fn push(&mut self, chunk: &[u8], max_bytes: usize) -> std::io::Result<()> {
        let total = self.len() + chunk.len();
        match self {
            Self::Heap(bytes) if total <= HEAP_BYTES => bytes.extend_from_slice(chunk),
            Self::Heap(bytes) => {
                let mut pages = MmapMut::map_anon(max_bytes)?;
                pages[..bytes.len()].copy_from_slice(bytes);
                pages[bytes.len()..total].copy_from_slice(chunk);
                *self = Self::Pages(pages, total);
            }
            Self::Pages(pages, used) => {
                pages[*used..total].copy_from_slice(chunk);
                *used = total;
            }
        }
        Ok(())
    }

    fn into_bytes(self) -> Bytes {
        match self {
            Self::Heap(bytes) => bytes.into(),
            Self::Pages(pages, used) => Bytes::from_owner(pages).slice(..used),
        }
    }
}

pub(super) fn check_length(body: &Body, max_bytes: usize) -> Result<(), Rejection> {
    if body.size_hint().lower() > max_bytes as u64 { Err(too_large(max_bytes)) } else { Ok(()) }
}

pub(super) async fn receive(mut body: Body, max_bytes: usize) -> Result<Received, Rejection> {
    check_length(&body, max_bytes)?;
    let started = tokio::time::Instant::now();
    let mut bytes = Buffer::Heap(Vec::new());
    let mut share: Option<SemaphorePermit<'static>> = None;
    while !body.is_end_stream() {
        let earned = Duration::from_secs((bytes.len() / SLOWEST_BYTES_PER_SECOND) as u64);
        let frame = tokio::time::timeout_at(started + FIRST_BYTES_WITHIN + earned, body.frame());
        let chunk = match frame.await {
            Ok(None) => break,
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(_))) => return Err(Rejection::invalid_request("The body was cut short.")),
            Err(_) => return Err(Rejection::invalid_request("The body arrived too slowly.")),
        };
        let total = bytes.len() + chunk.len();
        if total > max_bytes {
            return Err(too_large(max_bytes));
        }
        if total > SMALL_BYTES {
            let more = UNPAID_BYTES.try_acquire_many(chunk.len() as u32).map_err(|_| {
                Rejection::unavailable("The provider is receiving too many large inputs.")
            })?;
            match &mut share {
                Some(share) => share.merge(more),
                None => share = Some(more),
            }
        }
        if bytes.len() == 0 && body.is_end_stream() {
            return Ok(Received { bytes: chunk, _share: share });
        }
        bytes
            .push(&chunk, max_bytes)
            .map_err(|_| Rejection::unavailable("The provider is out of memory."))?;
    }
    Ok(Received { bytes: bytes.into_bytes(), _share: share })
}

fn too_large(max_bytes: usize) -> Rejection {
    Rejection::new(ProblemCode::PayloadTooLarge, format!("The limit is {max_bytes} bytes."))
}
