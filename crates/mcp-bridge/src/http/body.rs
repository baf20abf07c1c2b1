//! Bounds the memory that a message takes, before the MCP library builds a tree of it.

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The largest input that a service may take, and room for the message around it.
pub(super) const MAX_BYTES: usize = 11 << 20;
/// Array items and object members. In a tree each takes up to a kilobyte, so that [`MAX_BYTES`] of
/// tiny objects would take gigabytes.
const MAX_VALUES: usize = 100_000;
/// Messages up to this size cost no more than their connection's buffers, and are not counted.
const SMALL_BYTES: usize = 16 << 10;
/// Bytes of larger messages that the process holds before it starts to answer them.
static HELD_BYTES: Semaphore = Semaphore::const_new(64 << 20);

pub(super) async fn bound(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    match receive(body).await {
        Ok((bytes, _share)) => next.run(Request::from_parts(head, bytes.into())).await,
        Err(refusal) => refusal.into_response(),
    }
}

type Share = Option<SemaphorePermit<'static>>;

async fn receive(body: Body) -> Result<(Vec<u8>, Share), (StatusCode, String)> {
    let too_large = |limit| (StatusCode::PAYLOAD_TOO_LARGE, format!("A message has {limit}.\n"));
    let (mut bytes, mut share): (_, Share) = (Vec::new(), None);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|_| (StatusCode::BAD_REQUEST, "The message was cut short.\n".into()))?;
        let total = bytes.len() + chunk.len();
        if total > MAX_BYTES {
            return Err(too_large(format!("at most {MAX_BYTES} bytes")));
        }
        if total > SMALL_BYTES {
            let more = HELD_BYTES.try_acquire_many(chunk.len() as u32).map_err(|_| {
                let advice = "Too many large messages are arriving. Try again shortly.\n";
                (StatusCode::SERVICE_UNAVAILABLE, advice.into())
            })?;
            match &mut share {
                Some(share) => share.merge(more),
                None => share = Some(more),
            }
        }
        bytes.extend_from_slice(&chunk);
    }
    if count_values(&bytes) > MAX_VALUES {
        return Err(too_large(format!("at most {MAX_VALUES} array items and object members")));
    }
    Ok((bytes, share))
}

/// Each item or member follows a comma or an opening bracket. An empty list counts as one.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_in_text) = (0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_text = !is_in_text,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_text => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn refusal(message: String) -> Option<StatusCode> {
        receive(message.into()).await.err().map(|(status, _)| status)
    }

    #[test]
    fn punctuation_in_text_is_not_counted() {
        assert_eq!(count_values(br#"{"a,[": ["\",{", "\\", 3], "b": null}"#), 5);
    }

    #[tokio::test]
    async fn each_limit_holds_exactly() {
        let zeros = |count: usize| format!("[{}0]", "0,".repeat(count - 1));
        assert_eq!(refusal(zeros(MAX_VALUES)).await, None);
        assert_eq!(refusal(zeros(MAX_VALUES + 1)).await, Some(StatusCode::PAYLOAD_TOO_LARGE));
        assert_eq!(refusal(" ".repeat(MAX_BYTES)).await, None);
        assert_eq!(refusal(" ".repeat(MAX_BYTES + 1)).await, Some(StatusCode::PAYLOAD_TOO_LARGE));

        let all = HELD_BYTES.try_acquire_many(HELD_BYTES.available_permits() as u32).unwrap();
        let large = || " ".repeat(SMALL_BYTES + 1);
        assert_eq!(refusal(large()).await, Some(StatusCode::SERVICE_UNAVAILABLE));
        assert_eq!(refusal(zeros(10)).await, None);
        drop(all);
        assert_eq!(refusal(large()).await, None);
    }
}
