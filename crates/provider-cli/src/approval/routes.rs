//! The browser's side of the page, and who may reach it.
//!
//! The link's token shows in the browser's command line, so it works once: the script trades it
//! for a session secret. That goes in a header, since a cookie would be sent to every local port.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::board::{Board, Refusal, Secret};
use super::page::ShowLink;

/// The network's largest transaction, in base64 and then form-encoded, with room to spare.
const MAX_BODY_BYTES: usize = 512 * 1024;
/// How long a request for news is held when there is none.
const LONG_POLL: Duration = Duration::from_secs(20);

/// `page.html` names the same library, with its integrity hash.
const POLICY: &str = "default-src 'none'; \
    script-src 'self' https://cdn.jsdelivr.net/npm/@stellar/freighter-api@6.0.1/build/index.min.js; \
    style-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/page.html")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("assets/page.js")),
    ("/page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
];

/// What the command and the handlers share.
pub(super) struct Site {
    pub origin: String,
    pub board: watch::Sender<Board>,
    pub outcome_fetched: CancellationToken,
    host: String,
    session: Secret,
    tokens: Mutex<Tokens>,
    show_link: ShowLink,
}

#[derive(Default)]
struct Tokens {
    unused: Option<Secret>,
    last_used: Option<Secret>,
}

impl Site {
    pub fn new(address: SocketAddr, board: Board, show_link: ShowLink) -> Self {
        Self {
            origin: format!("http://{address}"),
            board: watch::Sender::new(board),
            outcome_fetched: CancellationToken::new(),
            host: address.to_string(),
            session: Secret::new(),
            tokens: Mutex::default(),
            show_link,
        }
    }

    /// Shows a new link, unless the last one is still unused.
    pub fn offer_link(&self) {
        let token = match &mut self.tokens.lock().unused {
            Some(_) => return,
            unused => unused.insert(Secret::new()).clone(),
        };
        (self.show_link)(&format!("{}/#{}", self.origin, token.expose()));
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Board) -> T) -> T {
        let mut result = None;
        self.board.send_modify(|board| {
            board.version += 1;
            result = Some(change(board));
        });
        result.expect("send_modify runs its closure")
    }
}

pub(super) fn router(site: Arc<Site>) -> Router {
    let mut router = Router::new()
        .route("/api/board/{seen}", post(board))
        .route("/api/account", post(account))
        .route("/api/signed/{place}", post(signed))
        .route("/api/cancel", post(cancel))
        .route_layer(from_fn_with_state(site.clone(), require_session))
        .route("/api/session", post(session))
        .route_layer(from_fn_with_state(site.clone(), require_origin))
        .route("/callback/{secret}", post(callback));
    for (path, media_type, text) in FILES {
        router = router.route(path, get(([(header::CONTENT_TYPE, media_type)], text)));
    }
    router
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(site.clone(), require_host))
        .with_state(site)
}

type Shared = State<Arc<Site>>;

/// Keeps out a site whose name has been pointed at 127.0.0.1.
async fn require_host(State(site): Shared, request: Request, next: Next) -> Response {
    let mut response = match text(request.headers(), header::HOST) == site.host {
        true => next.run(request).await,
        false => forbidden("Open the link exactly as the command printed it."),
    };
    response.headers_mut().extend(HEADERS.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}

async fn require_origin(State(site): Shared, request: Request, next: Next) -> Response {
    match text(request.headers(), header::ORIGIN) == site.origin {
        true => next.run(request).await,
        false => forbidden("Only the approval page may ask this."),
    }
}

async fn require_session(State(site): Shared, request: Request, next: Next) -> Response {
    let secret = text(request.headers(), header::AUTHORIZATION).strip_prefix("Bearer ");
    match secret.is_some_and(|secret| site.session.matches(secret)) {
        true => next.run(request).await,
        false => forbidden("Open the link that the command printed in your terminal."),
    }
}

async fn session(State(site): Shared, token: String) -> Response {
    let mut tokens = site.tokens.lock();
    if let Some(used) = tokens.unused.take_if(|it| it.matches(&token)) {
        tokens.last_used = Some(used);
        return site.session.expose().to_owned().into_response();
    }
    let was_used = tokens.last_used.as_ref().is_some_and(|it| it.matches(&token));
    drop(tokens);
    if !was_used {
        return forbidden("This link is not valid. Open the last one in your terminal.");
    }
    // The wallet may be in another browser than the one that opened.
    site.offer_link();
    forbidden("This link has been used. Your terminal now shows a new one.")
}

async fn board(State(site): Shared, Path(seen): Path<u64>) -> Response {
    let mut changes = site.board.subscribe();
    let _ = tokio::time::timeout(LONG_POLL, changes.wait_for(|board| board.version > seen)).await;
    let board = changes.borrow();
    if board.outcome.is_some() {
        site.outcome_fetched.cancel();
    }
    Json(&*board).into_response()
}

async fn account(State(site): Shared, account: String) -> Result<(), Refusal> {
    site.change(|board| board.connect(&account))
}

async fn signed(State(site): Shared, Path(place): Path<usize>, xdr: String) -> Result<(), Refusal> {
    site.change(|board| board.answer(place, &xdr))
}

async fn cancel(State(site): Shared) {
    site.change(Board::cancel);
}

/// A SEP-7 wallet posts from an origin of its own. Its secret is good for one transaction only.
async fn callback(State(site): Shared, Path(secret): Path<String>, form: Bytes) -> Response {
    let Some(place) = site.board.borrow().place_of_callback(&secret) else {
        return forbidden("This callback is not valid.");
    };
    let xdr = url::form_urlencoded::parse(&form).find(|(name, _)| name == "xdr");
    let xdr = xdr.map(|(_, value)| value).unwrap_or_default();
    let answer = site.change(|board| board.answer(place, &xdr));
    ([(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")], answer).into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NotAsked => StatusCode::CONFLICT,
            Self::NotAnAccount | Self::Mismatch(_) => StatusCode::UNPROCESSABLE_ENTITY,
        };
        (status, self.to_string()).into_response()
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn forbidden(message: &'static str) -> Response {
    (StatusCode::FORBIDDEN, message).into_response()
}
