//! Learning whether an answer left for its client, which rmcp does not tell a handler.
//!
//! A paid result counts as delivered only then. Until it does, the same call gets the same job.

use std::collections::HashMap;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::service::RequestContext;
use rmcp::transport::{IntoTransport, Transport};
use tokio::sync::watch;

/// Becomes true when a request's answer is written, and closes if it never will be.
#[derive(Clone)]
pub(crate) struct Handover(watch::Receiver<bool>);

impl Handover {
    fn channel() -> (watch::Sender<bool>, Self) {
        let (written, handover) = watch::channel(false);
        (written, Self(handover))
    }

    pub(crate) fn of(context: &RequestContext<RoleServer>) -> Option<Self> {
        let over_http = || context.extensions.get::<Parts>()?.extensions.get::<Self>();
        context.extensions.get::<Self>().or_else(over_http).cloned()
    }

    pub(crate) async fn written(mut self) -> bool {
        self.0.wait_for(|is_written| *is_written).await.is_ok()
    }
}

/// Wraps a transport such as stdio, so that a [`Bridge`](crate::Bridge) learns of answers that were
/// not written, or whose client had left. Without it, every answer to a call that was not cancelled
/// counts as delivered.
pub fn confirming<E, A>(
    transport: impl IntoTransport<RoleServer, E, A>,
) -> impl Transport<RoleServer, Error = E> + 'static
where
    E: std::error::Error + Send + Sync + 'static,
    A: 'static,
{
    Confirming { inner: transport.into_transport(), calls: HashMap::new() }
}

struct Confirming<T> {
    inner: T,
    calls: HashMap<RequestId, watch::Sender<bool>>,
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for Confirming<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let written = answered.and_then(|id| self.calls.remove(id));
        let sending = self.inner.send(message);
        async move {
            sending.await?;
            if let Some(written) = written {
                written.send_replace(true);
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let mut message = self.inner.receive().await;
        match &mut message {
            Some(JsonRpcMessage::Request(request)) => {
                if let ClientRequest::CallToolRequest(call) = &mut request.request {
                    let (written, handover) = Handover::channel();
                    call.extensions.insert(handover);
                    self.calls.insert(request.id.clone(), written);
                }
            }
            Some(JsonRpcMessage::Notification(message)) => {
                if let ClientNotification::CancelledNotification(cancel) = &message.notification
                    && let Some(id) = &cancel.params.request_id
                {
                    self.calls.remove(id);
                }
            }
            Some(_) => {}
            // A host that closes its end is quitting, and shows no model what still comes.
            None => self.calls.clear(),
        }
        message
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

/// The same for streamable HTTP, as axum middleware. Before 2026-07-28 a broken stream cancels
/// nothing, so this is the only sign of one.
pub(crate) async fn confirm_over_http(mut request: Request, next: Next) -> Response {
    let (written, handover) = Handover::channel();
    request.extensions_mut().insert(handover);
    next.run(request).await.map(|body| {
        let pieces = body.into_data_stream().flat_map(|chunk| {
            // The last byte is asked for only once the connection has taken the rest.
            let pieces = match chunk {
                Ok(mut chunk) if is_result(&chunk) => {
                    let last = chunk.split_off(chunk.len() - 1);
                    vec![(Ok(chunk), false), (Ok(last), true)]
                }
                other => vec![(other, false)],
            };
            stream::iter(pieces)
        });
        Body::from_stream(pieces.map(move |(piece, ends_result)| {
            if ends_result {
                written.send_replace(true);
            }
            piece
        }))
    })
}

/// rmcp gives each message as one chunk. Within a JSON string, the quotes would be escaped.
fn is_result(chunk: &[u8]) -> bool {
    memchr::memmem::find(chunk, br#","result":{"#).is_some()
}
