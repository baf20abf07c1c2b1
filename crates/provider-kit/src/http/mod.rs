//! The provider's HTTP surface.

mod answer;
mod body;
mod create;
mod documents;
mod files;
mod headers;
mod hold;
mod input;
mod read;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use axum::{
    Router,
    extract::{RawPathParams, Request, State, rejection::RawPathParamsRejection},
    http::Uri,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post, post_service},
};
use stellar_agent_protocol::manifest;

use self::answer::Rejection;
pub(crate) use self::create::{Payment, create_job};
use crate::{Engine, catalog::Catalog};

/// Path parameters are named so as not to clash with those of an app that nests the router.
const LISTING: &str = "provider_listing";
const SERVICE: &str = "provider_service";
const FILE: &str = "provider_file";
const JOB: &str = "provider_job";

struct Site {
    engine: Engine,
    /// `None` if the path names the listing.
    listing: Option<String>,
}

type Shared = State<Arc<Site>>;

impl Site {
    fn catalog(&self, path: &Params) -> Result<Arc<Catalog>, Rejection> {
        let id = self.listing.as_deref().unwrap_or_else(|| param(path, LISTING));
        self.engine.core.offers.catalog(id).ok_or_else(Rejection::no_such_service)
    }
}

/// A path that is not UTF-8 has no parameters, and so names no service or job.
type Params = Result<RawPathParams, RawPathParamsRejection>;

fn param<'a>(path: &'a Params, name: &str) -> &'a str {
    path.iter().flatten().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
}

/// Serves one listing at the router's root and under its base URL's path, so that it works when
/// nested, when merged, and behind a proxy that strips the path.
pub(crate) fn one_listing(engine: Engine, catalog: &Catalog) -> Router {
    let base_path = base_path(catalog);
    let mut routes = BTreeMap::new();
    for prefix in ["", &base_path] {
        routes.extend(routes_under(prefix, catalog.discovery_documents));
    }
    for path in own_manifest_paths(catalog) {
        routes.insert(path.to_owned(), get(documents::manifest));
    }
    // A literal path is cheaper to route. Services that are published later take the general one.
    for service in catalog.offers.keys() {
        for prefix in ["", &base_path] {
            routes.insert(
                format!("{prefix}/services/{service}/jobs"),
                create_named(&engine, &catalog.id, service),
            );
        }
    }
    router(routes, Site { engine, listing: Some(catalog.id.clone()) })
}

pub(crate) fn front_page(engine: Engine, catalog: &Catalog) -> Router {
    let base_path = base_path(catalog);
    let paths = BTreeSet::from(["/".to_owned(), format!("{base_path}/"), base_path]);
    let taken = own_manifest_paths(catalog);
    let routes = paths.into_iter().filter(|path| !path.is_empty() && !taken.contains(&&**path));
    let site = Site { engine, listing: Some(catalog.id.clone()) };
    router(routes.map(|path| (path, get(documents::page))), site)
}

pub(crate) async fn unknown_path(uri: Uri) -> Response {
    let is_job = uri.path().contains("/jobs/") && !uri.path().contains("/services/");
    if is_job { Rejection::no_such_job() } else { Rejection::no_such_service() }.into_response()
}

pub(crate) fn all_listings(engine: Engine) -> Router {
    let prefix = format!("/{{{LISTING}}}");
    let routes = routes_under(&prefix, true).chain([(prefix.clone(), get(documents::page))]);
    router(routes, Site { engine, listing: None })
}

/// The path that the listing chose for its manifest, and the same once a proxy has stripped it.
fn own_manifest_paths(catalog: &Catalog) -> Vec<&str> {
    let Some(path) = catalog.manifest_path.as_deref() else { return Vec::new() };
    let stripped = path.strip_prefix(&base_path(catalog)).filter(|rest| rest.starts_with('/'));
    std::iter::once(path).chain(stripped).collect()
}

fn base_path(catalog: &Catalog) -> String {
    url::Url::parse(&catalog.manifest.base_url)
        .map_or(String::new(), |url| url.path().trim_end_matches('/').to_owned())
}

type Route = (String, MethodRouter<Arc<Site>>);

fn routes_under(prefix: &str, discovery_documents: bool) -> impl Iterator<Item = Route> {
    let always = [
        (manifest::DEFAULT_PATH.to_owned(), get(documents::manifest)),
        (format!("/services/{{{SERVICE}}}/jobs"), post(create)),
        (format!("/jobs/{{{JOB}}}"), get(read::check_status)),
        (format!("/jobs/{{{JOB}}}/result"), get(read::get_result)),
        (format!("/files/{{{FILE}}}/{{provider_file_name}}"), get(files::download)),
    ];
    let discovery = [
        ("/openapi.json".to_owned(), get(documents::openapi)),
        ("/llms.txt".to_owned(), get(documents::llms_txt)),
    ];
    (always.into_iter().chain(discovery.into_iter().filter(move |_| discovery_documents)))
        .map(move |(path, methods)| (format!("{prefix}{path}"), methods))
}

fn router(routes: impl IntoIterator<Item = Route>, site: Site) -> Router {
    // A base URL's path may have a segment that starts with `:` or `*`.
    let empty = Router::new().without_v07_checks();
    (routes.into_iter().fold(empty, |router, (path, methods)| router.route(&path, cors(methods))))
        .with_state(Arc::new(site))
}

fn cors(methods: MethodRouter<Arc<Site>>) -> MethodRouter<Arc<Site>> {
    methods.options(async || answer::preflight()).fallback(async || Rejection::wrong_method())
}

fn create_named(engine: &Engine, listing: &str, service: &str) -> MethodRouter<Arc<Site>> {
    let target = Arc::new((engine.clone(), listing.to_owned(), service.to_owned()));
    post_service(tower::service_fn(move |request| {
        let target = target.clone();
        // Boxed once, or each of the router's layers would copy it.
        Box::pin(async move {
            let (Engine { core, .. }, listing, service) = &*target;
            let catalog = core.offers.catalog(listing);
            Ok(create_job(core, catalog.as_deref(), service, Payment::X402, request).await)
        })
    }))
}

async fn create(site: Shared, path: Params, request: Request) -> Response {
    let catalog = site.catalog(&path).ok();
    create_job(&site.engine.core, catalog.as_deref(), param(&path, SERVICE), Payment::X402, request)
        .await
}
