//! Checking an upstream's config, and making it ready to call.

mod headers;
mod polling;

use std::{ops::RangeInclusive, sync::Arc};

use http::{HeaderMap, Method, Uri, header};
use serde_json::Value;
use stellar_agent_protocol::json::pointer_to;
use stellar_agent_transport::HttpClient;
use url::Url;

use super::{
    BodySource, Relay, Upstream, UpstreamConfig,
    answer::Reader,
    call::Caller,
    health::{Health, Probe},
    request::{Template, get, takes_body},
    route::{Route, escape},
    secrets::{Secrets, names_credential},
};
use crate::config::{Environment, Fault};

/// The largest output that is not a file.
const DEFAULT_MAX_ANSWER_BYTES: usize = 10 << 20;
/// An answer is held in memory, once for each running job.
const ANSWER_BYTES: RangeInclusive<usize> = 1..=256 << 20;
const METHODS: [&str; 8] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "QUERY"];

impl Upstream {
    /// Checks `config` and reads its variables. It makes no request, and needs no runtime.
    ///
    /// Faults point into the `upstream` object, and quote no URL or credential.
    pub fn new(
        config: &UpstreamConfig,
        input_schema: &Value,
        output_schema: &Value,
        environment: &Environment,
    ) -> Result<Self, Vec<Fault>> {
        let (secrets, faults) = Default::default();
        let mut checker = Checker { config, input_schema, environment, secrets, faults };
        match checker.relay(output_schema) {
            Some(relay) if checker.faults.is_empty() => Ok(Self(Arc::new(relay))),
            _ => Err(checker.faults),
        }
    }
}

/// A method that gives `None` has noted why. Others go on, so that one pass finds every mistake.
struct Checker<'a> {
    config: &'a UpstreamConfig,
    input_schema: &'a Value,
    environment: &'a Environment,
    secrets: Secrets,
    faults: Vec<Fault>,
}

impl Checker<'_> {
    fn relay(&mut self, output_schema: &Value) -> Option<Relay> {
        let config = self.config;
        let (headers, secret_query) = (self.headers(), self.secret_query());
        let base = self.url("/url", &config.url).map(|url| with_query(url, &secret_query));
        let template = self.template(base.as_ref(), &headers);
        let max_answer_bytes = config.max_answer_bytes.unwrap_or(DEFAULT_MAX_ANSWER_BYTES);
        if !ANSWER_BYTES.contains(&max_answer_bytes) {
            let range = format!("use 1 to {} (256 MiB)", ANSWER_BYTES.end());
            self.note("/maxAnswerBytes", "this size is out of range", range);
        }
        let base = base?;
        let probe = self.probe(&base, &headers, &secret_query);
        let poll = match &config.poll {
            Some(poll) => Some(self.poll(poll, &base, headers, &secret_query)?),
            None => None,
        };
        let health = Health::new(probe?);
        Some(Relay {
            template: template?,
            caller: Caller { client: HttpClient::trusted(), health, max_answer_bytes },
            reader: Reader::new(std::mem::take(&mut self.secrets), output_schema),
            poll,
            is_idempotent: config.idempotent,
        })
    }

    fn template(&mut self, base: Option<&Url>, headers: &HeaderMap) -> Option<Template> {
        let config = self.config;
        let (method, input_headers) = (self.method(), self.input_headers(headers));
        for (name, field) in &config.query {
            let at = format!("/query{}", pointer_to(name));
            self.check_field(&at, field);
            if base.is_some_and(|url| url.query_pairs().any(|(fixed, _)| fixed == *name)) {
                self.note(&at, "url or secretQuery already sets this parameter", "remove one");
            }
        }
        if let Some(BodySource::Field(field)) = &config.body {
            self.check_field("/body/field", field);
        }
        let at = if config.path.is_some() { "/path" } else { "/url" };
        let query = config.query.clone().into_iter().collect();
        let route = self.route(at, base?.clone(), config.path.as_deref(), query)?;
        route.path_fields().for_each(|field| self.check_field(at, field));

        let method = method?;
        let usual_body = if takes_body(&method) { BodySource::Rest } else { BodySource::None };
        let in_headers = config.input_headers.values().map(String::as_str);
        Some(Template {
            head_fields: route.fields().chain(in_headers).map(str::to_owned).collect(),
            method,
            route,
            headers: headers.clone(),
            input_headers,
            body: config.body.clone().unwrap_or(usual_body),
            encoding: config.encoding.unwrap_or_default(),
        })
    }

    fn method(&mut self) -> Option<Method> {
        let name = self.config.method.as_deref().unwrap_or("POST").to_ascii_uppercase();
        let method = name.parse().ok().filter(|_| METHODS.contains(&name.as_str()));
        let suggestion = format!("use one of {}", METHODS.join(", "));
        self.require(method, "/method", "this is not an HTTP method", suggestion)
    }

    /// Escaped `name=value` pairs.
    fn secret_query(&mut self) -> Vec<String> {
        let config = self.config;
        let pair = |(name, written): (&String, &String)| {
            let value = self.resolve(&format!("/secretQuery{}", pointer_to(name)), written)?;
            if value != *written || names_credential(name) {
                self.secrets.add_named(name, &value);
            }
            Some(format!("{}={}", escape(name), escape(&value)))
        };
        config.secret_query.iter().filter_map(pair).collect()
    }

    fn url(&mut self, at: &str, written: &str) -> Option<Url> {
        let text = self.resolve(at, written)?;
        let url = Url::parse(&text).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let example = "write it like http://127.0.0.1:5000/summarize";
        let url = self.require(url, at, "this is not an http:// or https:// URL", example)?;
        let is_hole = |text: &str| text.contains('{') && !text.contains("%22");
        if url.host_str().into_iter().chain(url.query()).any(is_hole) {
            let suggestion = "fill a query parameter with \"query\": {\"name\": \"field\"}";
            self.note(at, "a {field} can only be in the path", suggestion);
            return None;
        }
        self.secrets.add_url(&url);
        if text != written {
            self.secrets.add_keys_in(&url);
        }
        Some(url)
    }

    fn route(
        &mut self,
        at: &str,
        mut url: Url,
        path: Option<&str>,
        query: Vec<(String, String)>,
    ) -> Option<Route> {
        if let Some(path) = path {
            if !path.starts_with('/') || path.contains(['?', '#']) {
                self.note(at, "this is not a plain path", "start it with /, and leave out ? and #");
            }
            url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        }
        let route = Route::new(&url, query);
        route.map_err(|fix| self.note(at, "the path's braces do not pair up", fix)).ok()
    }

    fn probe(&mut self, base: &Url, headers: &HeaderMap, secret_query: &[String]) -> Option<Probe> {
        let Some(written) = &self.config.health_url else {
            if let ("http", Some(host)) = (base.scheme(), base.host()) {
                return Some(Probe::Connect(format!("{host}:{}", base.port().unwrap_or(80))));
            }
            let origin = self.uri("/url", &base.origin().ascii_serialization())?;
            let mut head = get(origin, HeaderMap::new());
            *head.method_mut() = Method::HEAD;
            return Some(Probe::Reach(head));
        };
        let url = self.url("/healthUrl", written)?;
        let (url, headers) = if url.origin() == base.origin() {
            (with_query(url, secret_query), without_content_type(headers.clone()))
        } else {
            (url, HeaderMap::new())
        };
        Some(Probe::Ask(get(self.uri("/healthUrl", url.as_str())?, headers)))
    }

    fn uri(&mut self, at: &str, url: &str) -> Option<Uri> {
        self.require(url.parse().ok(), at, "this URL cannot be called", "check its host")
    }

    /// A schema that composes others may define the field elsewhere, and is given the benefit.
    fn check_field(&mut self, at: &str, field: &str) {
        let schema = self.input_schema;
        let is_composed = ["$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"]
            .iter()
            .any(|keyword| schema.get(keyword).is_some());
        if let Some(known) = schema["properties"].as_object().filter(|_| !is_composed)
            && !known.contains_key(field)
        {
            let names: Vec<_> = known.keys().map(String::as_str).collect();
            let fault = Fault::new(at, format!("inputSchema has no property {field:?}"));
            self.faults.push(fault.suggest("add it there").suggest_among(field, &names));
        }
    }

    fn resolve(&mut self, at: &str, written: &str) -> Option<String> {
        self.environment.resolve(at, written).map_err(|fault| self.faults.push(fault)).ok()
    }

    fn require<T>(
        &mut self,
        value: Option<T>,
        at: &str,
        problem: impl Into<String>,
        suggestion: impl Into<String>,
    ) -> Option<T> {
        if value.is_none() {
            self.note(at, problem, suggestion);
        }
        value
    }

    fn note(&mut self, at: &str, problem: impl Into<String>, suggestion: impl Into<String>) {
        self.faults.push(Fault::new(at, problem.into()).suggest(suggestion));
    }
}

fn with_query(mut url: Url, pairs: &[String]) -> Url {
    if !pairs.is_empty() {
        let all: Vec<_> = url.query().into_iter().chain(pairs.iter().map(String::as_str)).collect();
        url.set_query(Some(&all.join("&")));
    }
    url
}

fn without_content_type(mut headers: HeaderMap) -> HeaderMap {
    headers.remove(header::CONTENT_TYPE);
    headers
}
