//! From a buyer's input to the upstream's request.

use std::collections::BTreeSet;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, header};
use serde::{Serialize as _, Serializer as _};
use stellar_agent_protocol::{
    InputError, JobId,
    json::{Document, Node},
};
use stellar_agent_provider_kit::ServiceError;

use super::{
    BodySource, Encoding,
    route::{MAX_LINE_BYTES, Route, items, refusal, scalar, text},
};

pub(super) const IDEMPOTENCY_KEY: HeaderName =
    HeaderName::from_static(stellar_agent_protocol::header::IDEMPOTENCY_KEY);

/// A form repeats a list's name for each item, so a small input could make a huge one.
const MAX_FORM_BYTES: usize = 10 << 20;

pub(super) struct Template {
    pub method: Method,
    pub route: Route,
    pub headers: HeaderMap,
    pub input_headers: Vec<(HeaderName, String)>,
    pub body: BodySource,
    pub encoding: Encoding,
    /// The fields that go into the path, query and headers.
    pub head_fields: BTreeSet<String>,
}

impl Template {
    pub fn check(&self, input: Node<'_>) -> Result<(), InputError> {
        if let (BodySource::Field(field), Encoding::Form) = (&self.body, self.encoding)
            && !(input.get(field).is_object() || input.get(field).is_null())
        {
            return Err(refusal(field, "must be an object"));
        }
        if self.encoding == Encoding::Form && self.form_bytes(input) > MAX_FORM_BYTES {
            let message = format!("is too large for a form of {MAX_FORM_BYTES} bytes");
            return Err(InputError { pointer: String::new(), message });
        }
        if self.head_fields.is_empty() { Ok(()) } else { self.head(input).map(drop) }
    }

    pub fn fill(&self, input: Bytes, job: JobId) -> Result<Request<Bytes>, ServiceError> {
        // The causes would quote the input, which must stay out of the log.
        let misfit = "the stored input no longer fits the upstream's config";
        // An input that is passed on whole is never read again.
        let is_whole = self.body == BodySource::Rest
            && self.encoding == Encoding::Json
            && self.head_fields.is_empty();
        let fields = Document::parse(if is_whole { b"{}" } else { &input }).map_err(|_| misfit)?;
        let (uri, mut headers) = self.head(fields.root()).map_err(|_| misfit)?;
        let body = if is_whole {
            Some(input)
        } else {
            let room = input.len();
            drop(input);
            self.body(fields.root(), room).map_err(|_| misfit)?
        };
        headers.insert(IDEMPOTENCY_KEY, job.to_string().try_into()?);
        if body.is_some() {
            let content_type = HeaderValue::from_static(match self.encoding {
                Encoding::Json => "application/json",
                Encoding::Form => "application/x-www-form-urlencoded",
            });
            headers.entry(header::CONTENT_TYPE).or_insert(content_type);
        }
        let body = body.unwrap_or_default();
        if body.is_empty() && takes_body(&self.method) {
            // Some servers answer 411 without it.
            headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        let mut request = get(uri, headers).map(|_| body);
        *request.method_mut() = self.method.clone();
        Ok(request)
    }

    /// Before escaping.
    fn form_bytes(&self, input: Node<'_>) -> usize {
        let form = if let BodySource::Field(field) = &self.body { input.get(field) } else { input };
        form.members()
            .flat_map(|(name, value)| items(value).map(|item| name.len() + text(item).len()))
            .fold(0, usize::saturating_add)
    }

    fn head(&self, input: Node<'_>) -> Result<(Uri, HeaderMap), InputError> {
        let mut headers = self.headers.clone();
        for (name, field) in
            self.input_headers.iter().filter(|(_, field)| !input.get(field).is_null())
        {
            let value = header_value(input.get(field)).ok_or_else(|| {
                let limit = format!("one line of ASCII, up to {MAX_LINE_BYTES} bytes");
                refusal(field, &format!("goes into a header, so it must be {limit}"))
            })?;
            headers.insert(name, value);
        }
        Ok((self.route.fill(input)?, headers))
    }

    /// `room` is the length of the input's text.
    fn body(&self, input: Node<'_>, room: usize) -> serde_json::Result<Option<Bytes>> {
        let rest = input.members().filter(|(name, _)| !self.head_fields.contains(*name));
        let json = || serde_json::Serializer::new(Vec::with_capacity(room));
        let body = match (&self.body, self.encoding) {
            (BodySource::None, _) => return Ok(None),
            (BodySource::Rest, Encoding::Form) => form(rest),
            (BodySource::Rest, Encoding::Json) => {
                let mut json = json();
                json.collect_map(rest)?;
                json.into_inner()
            }
            (BodySource::Field(field), encoding) => {
                let Some((_, value)) = input.members().find(|(name, _)| name == field) else {
                    return Ok(None);
                };
                match encoding {
                    Encoding::Form => form(value.members()),
                    Encoding::Json => {
                        let mut json = json();
                        value.serialize(&mut json)?;
                        json.into_inner()
                    }
                }
            }
        };
        Ok(Some(body.into()))
    }
}

pub(super) fn takes_body(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH)
}

pub(super) fn get(uri: Uri, headers: HeaderMap) -> Request<Bytes> {
    let mut request = Request::new(Bytes::new());
    (*request.uri_mut(), *request.headers_mut()) = (uri, headers);
    request
}

fn header_value(value: Node<'_>) -> Option<HeaderValue> {
    let mut text = String::new();
    for (index, item) in items(value).enumerate() {
        if text.len() > MAX_LINE_BYTES {
            return None;
        }
        text.extend([if index == 0 { "" } else { "," }, &scalar(item)?]);
    }
    (text.is_ascii() && text.len() <= MAX_LINE_BYTES).then(|| text.try_into().ok())?
}

/// As OpenAPI's defaults have it: a list repeats its name, and an object is JSON text.
fn form<'a>(fields: impl Iterator<Item = (&'a str, Node<'a>)>) -> Vec<u8> {
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    for (name, value) in fields {
        for item in items(value) {
            form.append_pair(name, &text(item));
        }
    }
    form.finish().into_bytes()
}
