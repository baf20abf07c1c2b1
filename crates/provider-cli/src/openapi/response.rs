//! An operation's successful answer, as the output object that the gateway makes of it.

use serde_json::{Value, json};
use stellar_agent_gateway::upstream::{file_output_schema, result_output_schema};

use super::document::{Document, essence, example, members};
use super::schema::{Converter, Detail, Side, types};
use super::{Operation, Reason};

/// What a buyer gets.
#[derive(Debug)]
pub struct Response {
    pub schema: Value,
    pub example: Option<Value>,
}

/// The successful answers of an operation: each media type, with what is said of it.
pub struct Answers<'a>(Vec<(String, &'a Value)>);

impl<'a> Answers<'a> {
    pub fn of(document: &'a Document, operation: &Operation<'a>) -> Result<Self, Reason> {
        let responses = &operation.fields["responses"];
        let starting =
            |digit| members(responses).filter(move |(status, _)| status.starts_with(digit));
        let mut successes: Vec<_> = starting('2').map(|(_, response)| response).collect();
        if successes.len() == 1 && responses.get("202").is_some() {
            return Err("only accepts work (202); add it by hand, with `upstream.poll`".to_owned());
        }
        if successes.is_empty() && starting('3').next().is_some() {
            return Err("answers with a redirect, which the gateway does not follow".to_owned());
        }
        if successes.is_empty() {
            // `default` describes errors as often as results.
            successes.push(&Value::Null);
        }
        let mut answers = Vec::new();
        for response in successes {
            let content = &document.follow(response)?["content"];
            let before = answers.len();
            answers.extend(members(content).map(|(kind, media)| (essence(kind), media)));
            if answers.len() == before {
                answers.push((String::new(), &Value::Null));
            }
        }
        if answers.iter().all(|(kind, _)| kind == "text/event-stream") {
            return Err("streams events, and a job has one result".to_owned());
        }
        Ok(Self(answers))
    }

    /// The output. Where the answers differ in shape it is any object: a schema that is too narrow
    /// would fail good work.
    pub fn response(&self, document: &'a Document, detail: Detail) -> Result<Response, Reason> {
        let mut first: Option<Response> = None;
        for (kind, media) in &self.0 {
            let response = Response::of(document, kind, media, detail)?;
            if first.as_ref().is_some_and(|first| first.schema != response.schema) {
                return Ok(Response::any());
            }
            first.get_or_insert(response);
        }
        Ok(first.unwrap_or_else(Response::any))
    }
}

impl Response {
    pub fn any() -> Self {
        Self { schema: json!({ "type": "object" }), example: None }
    }

    fn of<'a>(
        document: &'a Document,
        kind: &str,
        media: &'a Value,
        detail: Detail,
    ) -> Result<Self, Reason> {
        let sample = example(document, media).cloned();
        let wrapped = |schema| Self {
            schema: result_output_schema(schema),
            example: sample.as_ref().map(|sample| json!({ "result": sample })),
        };
        if kind != "application/json" && !kind.ends_with("+json") {
            return Ok(match kind {
                "" | "*/*" | "text/*" | "application/*" => Self::any(),
                "text/plain" => wrapped(json!({ "type": "string" })),
                _ => Self { schema: file_output_schema(), example: None },
            });
        }

        let kinds = types(document, &media["schema"]);
        let mut converter = Converter::new(document, Side::Output, detail);
        let mut schema = converter.opened(&media["schema"])?;
        let mut response = if !kinds.contains("object") && !kinds.contains("any") {
            wrapped(schema)
        } else if kinds.into_iter().eq(["object"]) && !may_be_null(&schema) {
            schema["type"] = "object".into();
            Self { schema, example: sample }
        } else {
            return Ok(Self::any());
        };
        response.schema = converter.finish(response.schema)?;
        Ok(response)
    }
}

fn may_be_null(schema: &Value) -> bool {
    let is_listed = |key: &str, test: fn(&Value) -> bool| {
        schema[key].as_array().is_some_and(|list| list.iter().any(test))
    };
    schema["type"] == "null"
        || is_listed("type", |kind| kind == "null")
        || is_listed("anyOf", may_be_null)
        || is_listed("oneOf", may_be_null)
}
