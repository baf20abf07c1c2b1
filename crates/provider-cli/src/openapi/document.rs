//! An OpenAPI document as JSON, and the references inside it.

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::{Reason, yaml};

/// References that may lead one to the next. More than that is taken for a loop.
const MAX_HOPS: usize = 32;

pub struct Document(Value);

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        let root = match text.trim_start().chars().next() {
            None => bail!("it is empty"),
            Some('<') => bail!("it is a web page; give the document itself, often /openapi.json"),
            Some('/' | '`') => bail!("it starts with a comment or a code fence; remove that"),
            // YAML also reads JSON that was edited by hand, with a comma left over.
            Some('{') => serde_json::from_str(text)
                .or_else(|error| yaml::parse(text).map_err(|_| error))
                .context("it is not valid JSON")?,
            Some(_) => yaml::parse(text).context("it is not valid YAML")?,
        };
        // Unquoted in YAML, `3.1` is a number.
        let version = root["openapi"].to_string();
        match version.trim_matches('"').split('.').collect::<Vec<_>>()[..] {
            ["3", "0" | "1", ..] => Ok(Self(root)),
            _ if root.get("swagger").is_some() => {
                bail!("it is Swagger 2.0; convert it to OpenAPI 3, for one with swagger2openapi")
            }
            ["null"] => bail!("it has no `openapi` version, so it is not an OpenAPI document"),
            _ => bail!("it is OpenAPI {version:.20}, and only 3.0 and 3.1 can be read"),
        }
    }

    pub fn root(&self) -> &Value {
        &self.0
    }

    /// Whether this is 3.0, where the keywords beside a `$ref` mean nothing.
    pub fn is_3_0(&self) -> bool {
        self.0["openapi"].to_string().trim_matches('"').starts_with("3.0")
    }

    /// What one `$ref` points at. Other files and URLs are never read.
    pub fn target(&self, reference: &str) -> Result<&Value, Reason> {
        let Some(fragment) = reference.strip_prefix('#') else {
            return Err(format!(
                "refers to another file ({reference:.100}); bundle the document into one file"
            ));
        };
        self.0
            .pointer(&percent_decode_str(fragment).decode_utf8_lossy())
            .ok_or_else(|| format!("refers to {reference:.100}, which the document lacks"))
    }

    /// `value`, or what its chain of references ends at.
    pub fn follow<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, Reason> {
        for _ in 0..MAX_HOPS {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.target(reference)?;
        }
        Err("has references that lead in a circle".to_owned())
    }
}

/// The first of `owner`'s `servers`, if it names one that can be called. A relative URL starts at
/// `base`, where the document came from.
pub fn server(owner: &Value, base: &Url) -> Option<Url> {
    let server = &owner["servers"][0];
    let mut parts = server["url"].as_str()?.split('{');
    let mut url = parts.next()?.to_owned();
    for part in parts.take(MAX_HOPS) {
        let (name, rest) = part.split_once('}')?;
        match &server["variables"][name]["default"] {
            Value::String(text) => url += text,
            Value::Number(port) => url += &port.to_string(),
            _ => return None,
        }
        url += rest;
    }
    base.join(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The first example of a parameter or a media type, or else of its schema.
pub fn example<'a>(document: &'a Document, owner: &'a Value) -> Option<&'a Value> {
    let named = || document.follow(members(&owner["examples"]).next()?.1).ok()?.get("value");
    let of_schema = || {
        let schema = document.follow(&owner["schema"]).ok()?;
        schema["examples"].get(0).or(schema.get("example"))
    };
    owner.get("example").or_else(named).or_else(of_schema)
}

/// A media type without its parameters.
pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
