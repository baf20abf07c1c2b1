//! How requests reach providers.

use axum::Router;
use axum::body::{Body, to_bytes};
use stellar_agent_payment_client::Trouble;
use stellar_agent_protocol::manifest::DEFAULT_PATH;
use stellar_agent_transport::http::{Request, Response, StatusCode};
use stellar_agent_transport::{Bytes, HttpClient, Limits};
use tokio::time::timeout;
use tower::ServiceExt;

#[derive(Clone, Debug)]
pub(super) enum Link {
    Http(HttpClient),
    /// `router` serves what buyers find under `path`. No request leaves the process.
    InProcess {
        path: String,
        router: Router,
        service_of: fn(&str) -> String,
    },
}

impl Link {
    pub(super) async fn send(
        &self,
        request: Request<Bytes>,
        limits: Limits,
    ) -> Result<Response<Bytes>, Trouble> {
        match self {
            Self::Http(http) => http.send(request, limits).await.map_err(Trouble::Unreachable),
            Self::InProcess { path, router, .. } => {
                let answer = timeout(limits.deadline, ask(router, path, request, limits.max_body));
                let no_answer = || Trouble::Unexpected(StatusCode::BAD_GATEWAY.as_u16());
                answer.await.ok().flatten().ok_or_else(no_answer)
            }
        }
    }

    /// The service behind the tool `name`, at a provider that does not hold that name now.
    pub(super) fn unlisted_service(&self, name: &str) -> Option<String> {
        match self {
            Self::Http(_) => None,
            Self::InProcess { service_of, .. } => Some(service_of(name)),
        }
    }

    /// Where the jobs of a provider that is not listed may still be read. A caller names it, so
    /// over HTTP there is no such place.
    pub(super) fn unlisted_base_url<'a>(&self, manifest_url: &'a str) -> Option<&'a str> {
        match self {
            Self::Http(_) => None,
            Self::InProcess { .. } => manifest_url.strip_suffix(DEFAULT_PATH),
        }
    }
}

async fn ask(
    router: &Router,
    path: &str,
    mut request: Request<Bytes>,
    max_body: usize,
) -> Option<Response<Bytes>> {
    let Some(Ok(within)) = request.uri().path().strip_prefix(path).map(str::parse) else {
        return Response::builder().status(StatusCode::NOT_FOUND).body(Bytes::new()).ok();
    };
    *request.uri_mut() = within;
    let Ok(response) = router.clone().oneshot(request.map(Body::from)).await;
    let (head, body) = response.into_parts();
    Some(Response::from_parts(head, to_bytes(body, max_body).await.ok()?))
}
