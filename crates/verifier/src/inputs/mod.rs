//! What to send each service: an input that matches its schema, and one that does not.

mod invalid;
mod pattern;
mod sample;

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{Manifest, Schema, json};

use crate::Options;
use crate::text::plain;

/// For all services together. Honest schemas take milliseconds; each validation is bounded too,
/// but a manifest could ask for thousands of the costliest.
const TIME_TO_BUILD: Duration = Duration::from_secs(10);

/// Where a valid input came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum InputSource {
    /// The operator's `--input`.
    Option,
    Example,
    /// Built from the schema.
    Sample,
}

/// The inputs for one service. Each is within its size limit.
#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) valid: Option<(Value, InputSource)>,
    pub(crate) invalid: Option<Value>,
}

/// The inputs of a run.
pub(crate) struct Plan {
    /// One for each service, in the manifest's order.
    pub(crate) inputs: Vec<Inputs>,
    /// Which service to pay for and load, or why the options do not fit the manifest.
    pub(crate) target: Result<usize, String>,
}

impl Plan {
    /// Compiles and runs a stranger's schemas, so call it off the async threads.
    pub(crate) fn new(manifest: &Manifest, options: &Options) -> Self {
        let services = &manifest.services;
        let deadline = Instant::now() + TIME_TO_BUILD;
        let build = |service| Judge::new(service, deadline).map(|judge| judge.inputs());
        let mut inputs: Vec<_> =
            services.iter().map(build).map(Option::unwrap_or_default).collect();

        let target = choose(services, &inputs, options.service.as_deref()).and_then(|index| {
            if let Some(input) = &options.input {
                check_given(&services[index], input)?;
                inputs[index].valid = Some((input.clone(), InputSource::Option));
            }
            Ok(index)
        });
        Self { inputs, target }
    }
}

/// A service to call, and an input that it takes if one can be found: its example, or else a value
/// built from its schema. With no `name`, the cheapest service with an example is preferred.
/// `None` if there is no such service.
///
/// It compiles and runs the manifest's schemas, so call it off the async threads.
pub fn sample_call<'a>(
    manifest: &'a Manifest,
    name: Option<&str>,
) -> Option<(&'a Service, Option<Value>)> {
    let options = Options { service: name.map(str::to_owned), ..Options::default() };
    let Plan { mut inputs, target } = Plan::new(manifest, &options);
    let index = target.ok()?;
    Some((&manifest.services[index], inputs.swap_remove(index).valid.map(|(input, _)| input)))
}

fn choose(services: &[Service], inputs: &[Inputs], name: Option<&str>) -> Result<usize, String> {
    if let Some(name) = name {
        return services.iter().position(|service| service.name == name).ok_or_else(|| {
            let names: Vec<_> = services.iter().map(|service| plain(&service.name)).collect();
            format!("--service must be one of the manifest's services: {}", names.join(", "))
        });
    }
    let preference = |&index: &usize| {
        let source = inputs[index].valid.as_ref().map(|(_, source)| *source);
        (source != Some(InputSource::Example), source.is_none(), services[index].price.amount)
    };
    (0..services.len()).min_by_key(preference).ok_or_else(|| "there are no services".to_owned())
}

fn check_given(service: &Service, input: &Value) -> Result<(), String> {
    // A schema that does not compile is the provider's fault, and C1 has said so.
    let matches = Schema::compile(&service.input_schema)
        .map_or(true, |schema| schema.validate(input).is_ok());
    if matches && can_be_sent(service, input) {
        return Ok(());
    }
    Err(format!(
        "--input does not fit the inputSchema and size limit of {}; correct it, or name another \
         service with --service",
        service.name
    ))
}

fn can_be_sent(service: &Service, input: &Value) -> bool {
    let body = input.to_string();
    body.len() <= service.input_limit() && json::parse_exact(body.as_bytes()).is_ok()
}

/// Has the last word on every candidate, so that the builders may guess.
struct Judge<'a> {
    service: &'a Service,
    schema: Schema,
    deadline: Instant,
}

impl<'a> Judge<'a> {
    fn new(service: &'a Service, deadline: Instant) -> Option<Self> {
        let has_time = Instant::now() < deadline;
        let schema = has_time.then(|| Schema::compile(&service.input_schema))?.ok()?;
        Some(Self { service, schema, deadline })
    }

    fn inputs(&self) -> Inputs {
        let root = &self.service.input_schema;
        let examples = self.service.examples.iter().map(|example| example.input.clone());
        let valid = match self.first(examples, true) {
            Some(example) => Some((example, InputSource::Example)),
            None => self.first(sample::candidates(root), true).map(|it| (it, InputSource::Sample)),
        };
        let base = valid.as_ref().map(|(input, _)| input);
        Inputs { invalid: self.first(invalid::candidates(root, base), false), valid }
    }

    fn first(&self, candidates: impl Iterator<Item = Value>, is_valid: bool) -> Option<Value> {
        candidates.take_while(|_| Instant::now() < self.deadline).find(|input| {
            can_be_sent(self.service, input) && self.schema.validate(input).is_ok() == is_valid
        })
    }
}

#[cfg(test)]
mod tests;
