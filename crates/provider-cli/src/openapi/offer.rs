//! One operation as a service: everything but its price.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stellar_agent_gateway::upstream::{BodySource, Encoding, Upstream, UpstreamConfig};
use stellar_agent_protocol::Schema;
use stellar_agent_protocol::manifest::Example;
use stellar_agent_protocol::schema::SchemaErrorKind;
use url::Url;

use super::document::{self, Document, items};
use super::request::Request;
use super::response::{Answers, Response};
use super::schema::Detail;
use super::security::Place;
use super::{Operation, Reason, text};

/// An example that is larger teaches little, and crowds services out of the manifest.
pub const MAX_EXAMPLE_BYTES: usize = 4096;
/// What a service's name, price and other short fields take in a manifest, at most.
const FIXED_BYTES: usize = 512;

/// An operation that can be sold.
#[derive(Debug)]
pub struct Offer {
    pub name: String,
    pub title: Option<String>,
    pub description: String,
    pub tags: Vec<String>,
    pub method: String,
    /// Its own server, if it has one.
    pub server: Option<Url>,
    pub request: Request,
    pub output_schema: Value,
    pub example: Option<Example>,
    /// Where the service differs from the operation.
    pub notes: Vec<String>,
}

impl Offer {
    /// A service to edit, for an API that has no document: any object in, any object out.
    pub fn starter() -> Self {
        let schema = json!({ "type": "object" });
        Self {
            name: "my-service".to_owned(),
            title: None,
            description: "Say what this service does, and when an agent should use it.".to_owned(),
            tags: Vec::new(),
            method: "POST".to_owned(),
            server: None,
            request: Request {
                schema: schema.clone(),
                body: Some(BodySource::Rest),
                ..Request::default()
            },
            output_schema: schema,
            example: None,
            notes: vec![
                "needs its name, description and schemas; edit them in the config".to_owned(),
            ],
        }
    }

    pub(super) fn of(
        document: &Document,
        operation: &Operation<'_>,
        base: &Url,
    ) -> Result<Self, Reason> {
        let path = operation.path;
        if !path.starts_with('/')
            || path.contains(['?', '#', '\\'])
            || path.contains(char::is_control)
            || path.split('/').any(|segment| matches!(segment, "." | ".."))
        {
            return Err("has a path that is not a plain URL path".to_owned());
        }
        let answers = Answers::of(document, operation)?;
        let (request, input) =
            fitted(|detail| Request::of(document, operation, detail), |request| &request.schema)?;
        let mut notes = Vec::new();
        if !request.left_out.is_empty() {
            notes.push(format!("leaves out optional parameters: {}", request.left_out.join(", ")));
        }
        let (response, output) =
            fitted(|detail| answers.response(document, detail), |response| &response.schema)
                .or_else(|reason| {
                    notes.push(format!("allows any output, because its answer {reason}"));
                    fitted(|_| Ok(Response::any()), |response| &response.schema)
                })?;
        let example = response
            .example
            .map(|output| Example { input: request.example.clone().into(), output })
            .filter(|example| json!(example).to_string().len() <= MAX_EXAMPLE_BYTES)
            .filter(|example| stellar_agent_protocol::json::canonical(&json!(example)).is_ok())
            .filter(|example| {
                input.validate(&example.input).and(output.validate(&example.output)).is_ok()
            });

        let prose = |key: &str| operation.fields[key].as_str().unwrap_or_default();
        let title = Some(text::line(prose("summary"), 120)).filter(|title| !title.is_empty());
        let description =
            Some(text::paragraphs(prose("description"), 1000)).filter(|text| !text.is_empty());
        if description.is_none() {
            notes.push(
                "no description, and agents choose by it; write one in the config".to_owned(),
            );
        }
        let tags = items(&operation.fields["tags"])
            .filter_map(Value::as_str)
            .map(|tag| text::slug(tag, 32));
        let tags: BTreeSet<_> = tags.filter(|tag| !tag.is_empty()).take(10).collect();
        let offer = Self {
            name: operation.name.clone(),
            description: description.or(title.clone()).unwrap_or_else(|| operation.route()),
            title,
            tags: tags.into_iter().collect(),
            method: operation.method.to_uppercase(),
            server: document::server(operation.fields, base)
                .or(document::server(operation.item, base)),
            request,
            output_schema: response.schema,
            example,
            notes,
        };
        offer.check_upstream()?;
        Ok(offer)
    }

    /// How the gateway calls this operation of the API at `url`.
    pub fn upstream(&self, url: String) -> UpstreamConfig {
        let request = &self.request;
        let is_body_usual = matches!(self.method.as_str(), "POST" | "PUT" | "PATCH");
        let usual_body = if is_body_usual { BodySource::Rest } else { BodySource::None };
        let body = request.body.clone().unwrap_or(BodySource::None);
        let mut upstream = UpstreamConfig {
            url,
            path: Some(request.path.clone()).filter(|path| !path.is_empty()),
            method: Some(self.method.clone()),
            query: request.query.clone(),
            input_headers: request.headers.clone(),
            body: Some(body).filter(|body| *body != usual_body),
            encoding: request.is_form.then_some(Encoding::Form),
            idempotent: self.method == "GET",
            ..UpstreamConfig::default()
        };
        for credential in &request.credentials {
            let value = format!("env:{}", credential.variable);
            match credential.place.clone() {
                Place::Header(name) => upstream.headers.insert(name, value),
                Place::Query(name) => upstream.secret_query.insert(name, value),
            };
        }
        upstream
    }

    /// Has the gateway judge the call, with stand-ins for what the operator will supply.
    fn check_upstream(&self) -> Result<(), Reason> {
        let credentials = self.request.credentials.iter();
        let environment = credentials.map(|key| (key.variable.as_str(), "stand-in")).collect();
        let config = self.upstream("http://localhost".to_owned());
        let checked =
            Upstream::new(&config, &self.request.schema, &self.output_schema, &environment);
        checked.map(drop).map_err(|faults| {
            let faults = faults.iter().map(|fault| format!("{}: {}", fault.pointer, fault.message));
            format!(
                "cannot be called by the gateway ({:.300})",
                faults.collect::<Vec<_>>().join("; ")
            )
        })
    }

    pub(super) fn manifest_bytes(&self) -> usize {
        let Self { title, description, tags, request, output_schema, example, .. } = self;
        FIXED_BYTES
            + json!([title, description, tags, request.schema, output_schema, example])
                .to_string()
                .len()
    }
}

/// What `make` gives, and its schema compiled. Prose is dropped if the schema fails with it.
fn fitted<T>(
    make: impl Fn(Detail) -> Result<T, Reason>,
    schema: fn(&T) -> &Value,
) -> Result<(T, Schema), Reason> {
    let full = make(Detail::Full)?;
    if let Ok(compiled) = Schema::compile(schema(&full)) {
        return Ok((full, compiled));
    }
    let bare = make(Detail::RulesOnly)?;
    match Schema::compile(schema(&bare)) {
        Ok(compiled) => Ok((bare, compiled)),
        Err(error) if error.kind == SchemaErrorKind::TooLarge => {
            Err(format!("is too large: {error}"))
        }
        Err(error) => Err(format!("has a schema that cannot be used: {error}")),
    }
}
