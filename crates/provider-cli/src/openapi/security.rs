//! The credentials that an operation needs. Each comes from the environment, never from a buyer.

use serde::Serialize;
use serde_json::Value;

use super::document::{Document, items, members};
use super::{Reason, text};

/// Where a credential is sent, and under which name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    Header(String),
    Query(String),
}

/// A secret that the operator supplies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Credential {
    #[serde(skip)]
    pub place: Place,
    /// Its environment variable.
    pub variable: String,
    /// What to put there.
    pub hint: String,
}

impl Credential {
    /// A key that is sent as it is.
    pub fn key(place: Place, label: &str) -> Self {
        let hint = match &place {
            Place::Header(name) => format!("the value of the {name} header"),
            Place::Query(name) => format!("the value of the {name} query parameter"),
        };
        Self::new(place, label, &hint)
    }

    // The prefix keeps a document from naming one of the operator's other variables.
    fn new(place: Place, label: &str, hint: &str) -> Self {
        let variable =
            format!("UPSTREAM_{}", text::slug(label, 64).replace('-', "_").to_uppercase());
        let variable = if variable == "UPSTREAM_URL" { variable + "_KEY" } else { variable };
        Self { place, variable, hint: text::line(hint, 200) }
    }
}

/// Whether a parameter's name says that it carries a credential.
pub fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    ["authorization", "token", "secret"].contains(&name.strip_prefix('x').unwrap_or(&name))
        || ["apikey", "accesstoken", "authtoken", "apitoken", "clientsecret", "subscriptionkey"]
            .iter()
            .any(|ending| name.ends_with(ending))
}

/// The credentials of the first way to authenticate that the gateway can follow.
pub fn credentials(document: &Document, operation: &Value) -> Result<Vec<Credential>, Reason> {
    let ways = operation.get("security").unwrap_or(&document.root()["security"]);
    if items(ways).any(|way| members(way).next().is_none()) {
        return Ok(Vec::new());
    }
    let mut outcome = Ok(Vec::new());
    for way in items(ways) {
        outcome = members(way).map(|(name, _)| scheme(document, name)).collect();
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

fn scheme(document: &Document, label: &str) -> Result<Credential, Reason> {
    let scheme = document.follow(&document.root()["components"]["securitySchemes"][label])?;
    let field = |key: &str| scheme[key].as_str().unwrap_or_default();
    let name = field("name").to_owned();
    let header = |name: &str, form: &str| {
        let hint = format!("the whole {name} header, in quotes: \"{form}\"");
        Ok(Credential::new(Place::Header(name.to_owned()), label, &hint))
    };
    match (field("type"), field("in"), field("scheme").to_ascii_lowercase().as_str()) {
        ("apiKey", "header", _) => Ok(Credential::key(Place::Header(name), label)),
        ("apiKey", "query", _) => Ok(Credential::key(Place::Query(name), label)),
        ("apiKey", "cookie", _) => header("Cookie", &format!("{name}=VALUE")),
        ("http", _, "bearer") => header("Authorization", "Bearer TOKEN"),
        ("http", _, "basic") => header("Authorization", "Basic BASE64_OF_USER:PASSWORD"),
        ("oauth2" | "openIdConnect", ..) => header("Authorization", "Bearer LONG_LIVED_TOKEN"),
        ("", ..) => Err(format!("needs the security scheme {label:.60}, which is not defined")),
        _ => Err(format!("needs the security scheme {label:.60}, which is no fixed header or key")),
    }
}
