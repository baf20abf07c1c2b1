//! From the upstream's answer to a job's output, which is always a JSON object.

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::{Response, header};
use serde_json::{Value, json};
use stellar_agent_protocol::json::Document;
use stellar_agent_provider_kit::{Job, ServiceError};

use super::{redact::redact, secrets::Secrets};

const RESULT: &str = "result";
const FILE: &str = "file";
const UNKNOWN_TYPE: &str = "application/octet-stream";

/// The output schema of an upstream that answers with text, or JSON other than an object.
pub fn result_output_schema(result: Value) -> Value {
    json!({ "type": "object", "properties": { RESULT: result }, "required": [RESULT] })
}

/// The output schema of an upstream that answers with a file.
pub fn file_output_schema() -> Value {
    let file = json!({
        "type": "object",
        "properties": {
            "url": { "type": "string", "format": "uri", "description": "Works until the job expires." },
            "contentType": { "type": "string" },
            "bytes": { "type": "integer", "minimum": 0 },
        },
        "required": ["url", "contentType", "bytes"],
    });
    json!({ "type": "object", "properties": { FILE: file }, "required": [FILE] })
}

/// The output schema of an upstream that answers with no body.
pub fn empty_output_schema() -> Value {
    json!({ "type": "object" })
}

pub(super) struct Reader {
    secrets: Secrets,
    /// The wrapper that the output schema asks for. It settles what a content type cannot: a
    /// text or a file that happens to be a JSON object.
    wrapper: Option<&'static str>,
}

enum Content {
    /// A JSON object that needs no change.
    Output(Bytes),
    /// Any JSON, with its text.
    Json(Document, Bytes),
    Text(String),
    File,
}

impl Reader {
    pub fn new(secrets: Secrets, output_schema: &Value) -> Self {
        let wrapper =
            [RESULT, FILE].into_iter().find(|key| output_schema["required"] == json!([key]));
        Self { secrets, wrapper }
    }

    pub fn expects_file(&self) -> bool {
        self.wrapper == Some(FILE)
    }

    pub async fn output(&self, answer: Response<Bytes>, job: &Job) -> Result<Bytes, ServiceError> {
        let header = |name| answer.headers().get(name).and_then(|value| value.to_str().ok());
        if header(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
            return Err("the upstream compressed its answer, which was not asked for".into());
        }
        let content_type = header(header::CONTENT_TYPE).filter(|text| text.contains('/'));
        match self.classify(content_type, answer.body())? {
            Content::Output(output) => Ok(output),
            Content::Json(document, text) => self.output_of(&document, text),
            Content::Text(text) => {
                let redacted = self.secrets.redacted(&text, None).inspect(|_| warn_of_echo());
                Ok(as_result(redacted.unwrap_or(text).into()))
            }
            Content::File => {
                Box::pin(self.file(content_type.unwrap_or(UNKNOWN_TYPE), answer.body(), job)).await
            }
        }
    }

    pub fn output_of_json(&self, text: Bytes) -> Result<Bytes, ServiceError> {
        self.output_of(&Document::parse(&text)?, text)
    }

    /// The output is made from `text`, since writing `document` anew would round long numbers.
    fn output_of(&self, document: &Document, mut text: Bytes) -> Result<Bytes, ServiceError> {
        if let Some(redacted) = redact(&text, &self.secrets)? {
            warn_of_echo();
            Document::parse(&redacted)
                .map_err(|_| "without their credentials, two members have the same name")?;
            text = redacted.into();
        }
        if !document.root().is_object()
            || (self.wrapper == Some(RESULT) && !has_member(document, RESULT))
        {
            text = [b"{\"", RESULT.as_bytes(), b"\":", &text, b"}"].concat().into();
        }
        Ok(text)
    }

    fn classify(&self, content_type: Option<&str>, body: &Bytes) -> Result<Content, ServiceError> {
        let essence = content_type.map(essence);
        let essence = essence.as_deref();
        let is_json =
            essence.is_some_and(|kind| kind.ends_with("/json") || kind.ends_with("+json"));
        let is_text = essence == Some("text/plain");
        let unmarked = unmarked(body);
        let is_braced = unmarked.starts_with(b"{");
        // The engine checks an output's syntax, so the usual answer is not parsed here.
        if is_json && is_braced && self.wrapper.is_none() && !self.secrets.may_be_in_json(body) {
            return Ok(Content::Output(body.slice_ref(unmarked)));
        }
        let parsed = (is_json || is_braced || essence.is_none()).then(|| Document::parse(body));
        // Many servers label a JSON object as text or HTML.
        let is_output = |it: &Document| self.wrapper.is_none_or(|key| has_member(it, key));
        Ok(match parsed {
            Some(Ok(document)) if is_output(&document) => {
                Content::Json(document, body.slice_ref(unmarked))
            }
            _ if self.expects_file() => Content::File,
            _ if body.is_empty() && self.wrapper.is_none() => Content::Output("{}".into()),
            _ if is_text => Content::Text(text(content_type.unwrap_or_default(), body)),
            Some(Ok(document)) => Content::Json(document, body.slice_ref(unmarked)),
            _ if body.is_empty() => Content::Output(as_result(Value::Null)),
            // The parser's error is left out, since it may quote a credential.
            _ if is_json => return Err("the upstream's answer is not valid JSON".into()),
            _ => Content::File,
        })
    }

    async fn file(
        &self,
        content_type: &str,
        body: &[u8],
        job: &Job,
    ) -> Result<Bytes, ServiceError> {
        if self.secrets.are_in(body) || self.secrets.are_in(content_type.as_bytes()) {
            return Err("the upstream's file holds a credential, so it was withheld".into());
        }
        let url = job.save_file(&file_name(content_type), content_type, body).await?;
        let file = json!({ "url": url, "contentType": content_type, "bytes": body.len() });
        Ok(json!({ FILE: file }).to_string().into())
    }
}

fn has_member(document: &Document, name: &str) -> bool {
    document.root().members().any(|(member, _)| member == name)
}

fn as_result(value: Value) -> Bytes {
    Value::from_iter([(RESULT, value)]).to_string().into()
}

fn warn_of_echo() {
    tracing::warn!("the upstream's answer repeated a credential, which was redacted");
}

pub(super) fn unmarked(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii()
}

fn essence(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn text(content_type: &str, body: &[u8]) -> String {
    let charset = (content_type.split(';').filter_map(|parameter| parameter.split_once('=')))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))
        .and_then(|(_, label)| Encoding::for_label(label.trim_matches([' ', '"']).as_bytes()));
    charset.unwrap_or(UTF_8).decode(body).0.into_owned()
}

fn file_name(content_type: &str) -> String {
    let essence = essence(content_type);
    let known = mime_guess::get_mime_extensions_str(&essence).unwrap_or_default();
    // The lists are alphabetical, so the first is often a rare one.
    let usual = ["bin", "txt", "jpg", "mp3"].into_iter().find(|usual| known.contains(usual));
    let subtype = essence.split(['/', '+']).nth(1).filter(|subtype| known.contains(subtype));
    format!("result.{}", usual.or(subtype).or(known.first().copied()).unwrap_or("bin"))
}
