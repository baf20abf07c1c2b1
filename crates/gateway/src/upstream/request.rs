//! From a buyer's input to the upstream's request.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, header};
use serde_json::{Map, Value, value::RawValue};
use stellar_agent_protocol::{InputError, JobId};
use stellar_agent_provider_kit::ServiceError;

use super::{
    BodySource, Encoding,
    route::{MAX_LINE_BYTES, Route, items, refusal, scalar},
};

pub(super) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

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
    pub fn check(&self, input: &Value) -> Result<(), InputError> {
        if let (BodySource::Field(field), Encoding::Form) = (&self.body, self.encoding)
            && !matches!(input[field], Value::Object(_) | Value::Null)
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
        let (fields, body) = self.split(input).map_err(|_| misfit)?;
        let (uri, mut headers) = self.head(&fields).map_err(|_| misfit)?;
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
    fn form_bytes(&self, input: &Value) -> usize {
        let form = if let BodySource::Field(field) = &self.body { &input[field] } else { input };
        let bytes = |item: &Value| item.as_str().map_or_else(|| item.to_string().len(), str::len);
        (form.as_object().into_iter().flatten())
            .flat_map(|(name, value)| items(value).map(|item| name.len() + bytes(item)))
            .fold(0, usize::saturating_add)
    }

    fn head(&self, input: &Value) -> Result<(Uri, HeaderMap), InputError> {
        let mut headers = self.headers.clone();
        for (name, field) in self.input_headers.iter().filter(|(_, field)| !input[field].is_null())
        {
            let value = header_value(&input[field]).ok_or_else(|| {
                let limit = format!("one line of ASCII, up to {MAX_LINE_BYTES} bytes");
                refusal(field, &format!("goes into a header, so it must be {limit}"))
            })?;
            headers.insert(name, value);
        }
        Ok((self.route.fill(input)?, headers))
    }

    /// The fields for the head, and the body. What goes into a JSON body is never parsed.
    fn split(&self, input: Bytes) -> serde_json::Result<(Value, Option<Bytes>)> {
        let is_whole = self.body == BodySource::Rest && self.head_fields.is_empty();
        let mut head = Map::new();
        let body = if is_whole {
            Some(input)
        } else {
            let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&input)?;
            for name in &self.head_fields {
                if let Some(value) = fields.get(name) {
                    head.insert(name.clone(), serde_json::from_str(value.get())?);
                }
            }
            match &self.body {
                BodySource::None => None,
                BodySource::Field(name) => {
                    fields.get(name).map(|value| input.slice_ref(value.get().as_bytes()))
                }
                BodySource::Rest => {
                    fields.retain(|name, _| !self.head_fields.contains(name));
                    let mut rest = Vec::with_capacity(input.len());
                    serde_json::to_writer(&mut rest, &fields)?;
                    Some(rest.into())
                }
            }
        };
        let body = match self.encoding {
            Encoding::Json => body,
            Encoding::Form => body.map(|json| form(&json)).transpose()?,
        };
        Ok((head.into(), body))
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

fn header_value(value: &Value) -> Option<HeaderValue> {
    let text = items(value).map(scalar).collect::<Option<Vec<_>>>()?.join(",");
    (text.is_ascii() && text.len() <= MAX_LINE_BYTES).then(|| text.try_into().ok())?
}

/// As OpenAPI's defaults have it: a list repeats its name, and an object is JSON text.
fn form(json: &[u8]) -> serde_json::Result<Bytes> {
    let fields: Option<Map<String, Value>> = serde_json::from_slice(json)?;
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    for (name, value) in fields.iter().flatten() {
        for item in items(value) {
            form.append_pair(name, &scalar(item).unwrap_or_else(|| item.to_string().into()));
        }
    }
    Ok(form.finish().into())
}
