//! The provider's HTTP surface.

mod answer;
mod body;
mod create;
mod headers;
mod read;

use std::sync::Arc;

use axum::{
    Router,
    extract::{RawPathParams, Request, State},
    response::Response,
    routing::{MethodRouter, get, post},
};
use stellar_agent_protocol::manifest;

use self::answer::Rejection;
pub(crate) use self::create::{Payment, create_job};
use crate::{Engine, catalog::Catalog};

/// Path parameters are named so as not to clash with those of an app that nests the router.
const LISTING: &str = "provider_listing";
const SERVICE: &str = "provider_service";
const JOB: &str = "provider_job";

struct Site {
    engine: Engine,
    /// `None` if the path names the listing.
    listing: Option<String>,
}

type Shared = State<Arc<Site>>;

impl Site {
    fn catalog(&self, path: &RawPathParams) -> Result<Arc<Catalog>, Rejection> {
        let id = self.listing.as_deref().unwrap_or_else(|| param(path, LISTING));
        self.engine.core.offers.catalog(id).ok_or_else(Rejection::no_such_service)
    }
}

fn param<'a>(path: &'a RawPathParams, name: &str) -> &'a str {
    path.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
}

/// Serves one listing at the router's root and under its base URL's path, so that it works when
/// nested, when merged, and behind a proxy that strips the path.
pub(crate) fn one_listing(engine: Engine, catalog: &Catalog) -> Router {
    let base_path = url::Url::parse(&catalog.manifest.base_url)
        .map_or(String::new(), |url| url.path().trim_end_matches('/').to_owned());
    let mut router = routes(Router::new().without_v07_checks(), "");
    if !base_path.is_empty() {
        router = routes(router, &base_path);
    }
    if let Some(path) = catalog.manifest_path.strip_prefix(&base_path)
        && !base_path.is_empty()
        && path.starts_with('/')
        && path != manifest::DEFAULT_PATH
    {
        router = router.route(path, cors(get(serve_manifest)));
    }
    if !catalog.manifest_path.ends_with(manifest::DEFAULT_PATH) {
        router = router.route(&catalog.manifest_path, cors(get(serve_manifest)));
    }
    router.with_state(Arc::new(Site { engine, listing: Some(catalog.id.clone()) }))
}

pub(crate) fn all_listings(engine: Engine) -> Router {
    routes(Router::new(), &format!("/{{{LISTING}}}"))
        .with_state(Arc::new(Site { engine, listing: None }))
}

fn routes(router: Router<Arc<Site>>, prefix: &str) -> Router<Arc<Site>> {
    [
        (manifest::DEFAULT_PATH.to_owned(), get(serve_manifest)),
        (format!("/services/{{{SERVICE}}}/jobs"), post(create)),
        (format!("/jobs/{{{JOB}}}"), get(read::check_status)),
        (format!("/jobs/{{{JOB}}}/result"), get(read::get_result)),
    ]
    .into_iter()
    .fold(router, |router, (path, methods)| router.route(&format!("{prefix}{path}"), cors(methods)))
}

fn cors(methods: MethodRouter<Arc<Site>>) -> MethodRouter<Arc<Site>> {
    methods.options(async || answer::preflight()).fallback(async || Rejection::wrong_method())
}

async fn serve_manifest(site: Shared, path: RawPathParams) -> Result<Response, Rejection> {
    Ok(answer::document("application/json", site.catalog(&path)?.manifest_json.clone()))
}

async fn create(site: Shared, path: RawPathParams, request: Request) -> Response {
    let catalog = site.catalog(&path).ok();
    create_job(&site.engine.core, catalog.as_deref(), param(&path, SERVICE), Payment::X402, request)
        .await
}
