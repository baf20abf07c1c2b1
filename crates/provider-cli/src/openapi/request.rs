//! An operation's parameters and body as one input object, and the way back to an HTTP request.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use stellar_agent_gateway::upstream::BodySource;

use super::document::{Document, essence, example, items, members};
use super::schema::{Converter, Detail, Side, types};
use super::security::{self, Credential, Place};
use super::{Operation, Reason, neighbours};

/// The parameters of one operation.
const MAX_PARAMETERS: usize = 256;
/// Headers that the gateway sets by itself.
const OWN_HEADERS: [&str; 6] =
    ["accept", "content-type", "content-length", "host", "idempotency-key", "user-agent"];
const FORM: &str = "application/x-www-form-urlencoded";

/// How a buyer's input becomes a request.
#[derive(Debug, Default)]
pub struct Request {
    pub schema: Value,
    pub example: Map<String, Value>,
    /// With input fields in braces.
    pub path: String,
    /// Input fields, by the name that they are sent under.
    pub query: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub credentials: Vec<Credential>,
    pub body: Option<BodySource>,
    pub is_form: bool,
    /// Optional parameters that cannot be sent.
    pub left_out: Vec<String>,
}

impl Request {
    pub(super) fn of(
        document: &Document,
        operation: &Operation<'_>,
        detail: Detail,
    ) -> Result<Self, Reason> {
        let mut converter = Converter::new(document, Side::Input, detail);
        let mut request = Self {
            schema: json!({ "type": "object", "properties": {}, "additionalProperties": false }),
            path: operation.path.to_owned(),
            credentials: security::credentials(document, operation.fields)?,
            ..Self::default()
        };
        let parameters = parameters(document, operation)?;
        for part in operation.path.split('{').skip(1) {
            let name = part.split_once('}').map_or(part, |(name, _)| name);
            if !parameters.contains_key(&("path", name)) {
                return Err(format!("does not describe its path parameter {name:.60}"));
            }
        }
        // Path parameters go first, and so keep their names.
        let (in_path, others): (Vec<_>, Vec<_>) =
            parameters.into_iter().partition(|((place, _), _)| *place == "path");
        for ((place, name), parameter) in in_path.into_iter().chain(others) {
            request.add_parameter(document, &mut converter, place, name, parameter)?;
            if place == "path"
                && let Some(schema) = request.schema["properties"].get_mut(name)
                && !["integer", "number", "boolean"].iter().any(|kind| schema["type"] == *kind)
            {
                neighbours::exclude(document, operation, name, schema);
            }
        }
        if let Some(body) = operation.fields.get("requestBody") {
            if operation.method == "get" {
                return Err("sends a body with GET".to_owned());
            }
            request.add_body(document, &mut converter, document.follow(body)?)?;
        }
        request.schema = converter.finish(request.schema)?;
        Ok(request)
    }

    fn add_parameter<'a>(
        &mut self,
        document: &'a Document,
        converter: &mut Converter<'a>,
        place: &str,
        name: &str,
        parameter: &'a Value,
    ) -> Result<(), Reason> {
        let is_required = place == "path" || parameter["required"] == true;
        let is_supplied = self.credentials.iter().any(|credential| match &credential.place {
            Place::Header(header) => place == "header" && header.eq_ignore_ascii_case(name),
            Place::Query(key) => place == "query" && key == name,
        });
        let is_own = place == "header" && OWN_HEADERS.contains(&&*name.to_ascii_lowercase());
        let is_unused = place == "path" && !self.path.contains(&format!("{{{name}}}"));
        if is_supplied || is_own || is_unused {
            return Ok(());
        }
        let secret = match place {
            "header" => Some(Place::Header(name.to_owned())),
            "query" if name != "token" => Some(Place::Query(name.to_owned())),
            _ => None,
        }
        .filter(|_| security::is_credential(name));
        match (secret, is_required) {
            (Some(secret), true) => {
                self.credentials.push(Credential::key(secret, name));
                return Ok(());
            }
            // An optional header tends to pick a tenant or a mode, which is not for a buyer to do.
            (secret, false)
                if secret.is_some()
                    || place == "header"
                    || !can_send(document, place, parameter) =>
            {
                self.left_out.push(format!("{place} {name:.60}"));
                return Ok(());
            }
            _ if !can_send(document, place, parameter) => {
                return Err(format!(
                    "needs the {place} parameter {name:.60} in a form that the gateway cannot send"
                ));
            }
            _ => {}
        }

        let mut schema = converter.opened(&parameter["schema"])?;
        if let Some(description) =
            parameter["description"].as_str().filter(|_| converter.has_notes())
        {
            schema["description"] = description.into();
        }
        let field = self.add_field(name, place, schema, is_required);
        self.example
            .extend(example(document, parameter).map(|value| (field.clone(), value.clone())));
        match place {
            "query" => self.query.extend([(name.to_owned(), field)]),
            "header" => self.headers.extend([(name.to_owned(), field)]),
            _ => {}
        }
        Ok(())
    }

    fn add_body<'a>(
        &mut self,
        document: &'a Document,
        converter: &mut Converter<'a>,
        body: &'a Value,
    ) -> Result<(), Reason> {
        let offered = || members(&body["content"]).map(|(kind, media)| (essence(kind), media));
        let find = |wanted: &str| offered().find(|(kind, _)| kind == wanted);
        let Some((kind, media)) =
            ["application/json", "*/*", "application/*+json", FORM].into_iter().find_map(find)
        else {
            return offered().next().map_or(Ok(()), |(kind, _)| {
                Err(format!("takes {kind:.60}, and the gateway sends JSON or a URL-encoded form"))
            });
        };
        self.is_form = kind == FORM;
        let is_object = match media.get("schema") {
            Some(schema) => types(document, schema).into_iter().eq(["object"]),
            None => true,
        };
        let is_flat = |field| !types(document, field).contains("object");
        let fields = &document.follow(&media["schema"])?["properties"];
        if self.is_form && !(is_object && members(fields).all(|(_, field)| is_flat(field))) {
            return Err("takes a form with nested fields, which the gateway cannot send".to_owned());
        }

        let mut schema = converter.opened(&media["schema"])?;
        let sample = example(document, media);
        if is_object && self.fits_beside(&schema) {
            schema["type"] = "object".into();
            let parameters = std::mem::replace(&mut self.schema, schema);
            for (name, field) in members(&parameters["properties"]) {
                let is_required = items(&parameters["required"]).any(|other| other == name);
                self.add_field(name, "", field.clone(), is_required);
            }
            self.example.extend(sample.and_then(Value::as_object).cloned().unwrap_or_default());
            self.body = Some(BodySource::Rest);
        } else {
            let field = self.add_field("body", "request", schema, true);
            self.example.extend(sample.map(|value| (field.clone(), value.clone())));
            self.body = Some(BodySource::Field(field));
        }
        Ok(())
    }

    /// Whether the parameters can join the fields of `body` without changing what it allows.
    fn fits_beside(&self, body: &Value) -> bool {
        const SEE_ALL_FIELDS: [&str; 9] = [
            "allOf",
            "anyOf",
            "oneOf",
            "not",
            "if",
            "minProperties",
            "maxProperties",
            "propertyNames",
            "patternProperties",
        ];
        members(&self.schema["properties"]).all(|(name, _)| {
            body["properties"].get(name).is_none()
                && SEE_ALL_FIELDS.iter().all(|keyword| body.get(keyword).is_none())
        })
    }

    /// Adds a field to the input and returns its name, which has a prefix if `name` is taken.
    fn add_field(&mut self, name: &str, prefix: &str, schema: Value, is_required: bool) -> String {
        let mut field = name.to_owned();
        while self.schema["properties"].get(&field).is_some() {
            field = format!("{prefix}_{field}");
        }
        self.schema["properties"][&field] = schema;
        if is_required && !items(&self.schema["required"]).any(|other| *other == field) {
            let required = items(&self.schema["required"]).cloned().chain([json!(field)]).collect();
            self.schema["required"] = required;
        }
        field
    }
}

type Parameters<'a> = BTreeMap<(&'a str, &'a str), &'a Value>;

/// By place and name. The operation's own replace those of its path.
fn parameters<'a>(
    document: &'a Document,
    operation: &Operation<'a>,
) -> Result<Parameters<'a>, Reason> {
    let mut found = Parameters::new();
    let all = items(&operation.item["parameters"]).chain(items(&operation.fields["parameters"]));
    for (count, parameter) in all.enumerate() {
        if count == MAX_PARAMETERS {
            return Err(format!("has more than {MAX_PARAMETERS} parameters"));
        }
        let parameter = document.follow(parameter)?;
        let key = parameter["in"].as_str().zip(parameter["name"].as_str());
        found.insert(key.ok_or("has a parameter without `name` or `in`")?, parameter);
    }
    Ok(found)
}

/// The gateway sends a scalar anywhere but in a cookie, and a list as a repeated query parameter.
fn can_send(document: &Document, place: &str, parameter: &Value) -> bool {
    let kinds = types(document, &parameter["schema"]);
    let style = parameter["style"].as_str();
    let is_repeated = place == "query"
        && parameter["explode"].as_bool().unwrap_or(matches!(style, None | Some("form")));
    matches!(place, "path" | "query" | "header")
        && parameter.get("content").is_none()
        && !matches!(style, Some("matrix" | "label"))
        && !kinds.contains("object")
        && (is_repeated || !kinds.contains("array"))
}
