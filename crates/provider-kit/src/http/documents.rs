//! The manifest, and the documents that are generated from it.

use axum::{
    http::{HeaderValue, header::CONTENT_SECURITY_POLICY},
    response::Response,
};

use super::{
    Params, Shared,
    answer::{Rejection, document},
};

type Answer = Result<Response, Rejection>;

pub(super) async fn manifest(site: Shared, path: Params) -> Answer {
    Ok(document("application/json", site.catalog(&path)?.manifest_json.clone()))
}

pub(super) async fn openapi(site: Shared, path: Params) -> Answer {
    let text = site.catalog(&path)?.openapi().ok_or_else(Rejection::no_such_service)?;
    Ok(document("application/json", text))
}

pub(super) async fn llms_txt(site: Shared, path: Params) -> Answer {
    let text = site.catalog(&path)?.llms_txt().ok_or_else(Rejection::no_such_service)?;
    Ok(document("text/plain; charset=utf-8", text))
}

pub(super) async fn page(site: Shared, path: Params) -> Answer {
    let mut response = document("text/html; charset=utf-8", site.catalog(&path)?.page());
    let policy = HeaderValue::from_static("default-src 'none'; style-src 'unsafe-inline'");
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, policy);
    Ok(response)
}
