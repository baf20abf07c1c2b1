//! The config's services, with their schema files read and their upstreams resolved.

use serde_json::Value;
use stellar_agent_protocol::{Amount, Charge};
use stellar_agent_provider_kit::{Capacity, Service};

use super::{
    CapacityConfig, ConfigErrors, ConfigFile, Fault, Mistake, SchemaSource, ServiceConfig,
    environment::name_unset_once,
    mistake::Gathered,
    resolve::{Given, seconds},
    source::Source,
};
use crate::upstream::Upstream;

pub(super) struct Resolved {
    pub service: Service,
    pub upstream: Upstream,
    schemas: [LoadedSchema; 2],
}

struct LoadedSchema {
    /// Its place in the config.
    pointer: String,
    value: Value,
    file: Option<Source>,
}

impl Resolved {
    /// The place of a fault that lies in one of this service's schema files.
    pub fn locate_in_schema_file(&self, fault: &Fault) -> Option<Mistake> {
        self.schemas.iter().find_map(|schema| {
            let pointer = fault.pointer.strip_prefix(&schema.pointer)?.to_owned();
            Some(schema.file.as_ref()?.locate(Fault { pointer, ..fault.clone() }))
        })
    }
}

impl ConfigFile {
    pub(super) fn services(&self) -> Result<Vec<Resolved>, ConfigErrors> {
        let mut mistakes = Gathered::default();
        let services = (self.written.services.iter().enumerate())
            .filter_map(|(at, entry)| {
                mistakes.keep(self.service(&format!("/services/{at}"), entry))
            })
            .collect();
        mistakes.finish(Some(services)).map_err(name_unset_once)
    }

    fn service(&self, at: &str, entry: &ServiceConfig) -> Result<Resolved, ConfigErrors> {
        let mut mistakes = Gathered::default();
        mistakes.keep(check_terms(entry).map_err(|fault| self.refuse(fault.under(at))));
        let input = mistakes.keep(self.schema(format!("{at}/inputSchema"), &entry.input_schema));
        let output = mistakes.keep(self.schema(format!("{at}/outputSchema"), &entry.output_schema));
        let upstream = input.as_ref().zip(output.as_ref()).and_then(|(input, output)| {
            let upstream =
                Upstream::new(&entry.upstream, &input.value, &output.value, &self.environment);
            mistakes.keep(upstream.map_err(|faults| {
                let locate = |f: Fault| self.source.locate(f.under(&format!("{at}/upstream")));
                ConfigErrors(faults.into_iter().map(locate).collect())
            }))
        });
        let (upstream, (input, output)) = mistakes.finish(upstream.zip(input.zip(output)))?;

        let expected = entry.expected_duration_seconds.map(seconds);
        let service = upstream
            .service(&entry.name, &entry.description, &entry.price)
            .input_schema(input.value.clone())
            .output_schema(output.value.clone())
            .tags(&entry.tags)
            .hold(self.hold())
            .given(entry.title.as_ref(), Service::title)
            .given(expected, Service::expected_duration)
            .given(
                expected.filter(|_| entry.charge == Some(Charge::OnSuccess)),
                Service::on_success,
            )
            .given(entry.timeout_seconds.map(seconds), Service::timeout)
            .given(entry.max_input_bytes, Service::max_input_bytes)
            .given(entry.capacity.map(capacity), Service::capacity);
        let service = (entry.examples.iter().cloned())
            .fold(service, |service, example| service.example(example.input, example.output));
        Ok(Resolved { service, upstream, schemas: [input, output] })
    }

    fn schema(&self, pointer: String, written: &SchemaSource) -> Result<LoadedSchema, Mistake> {
        let path = match written {
            SchemaSource::Inline(schema) => {
                return Ok(LoadedSchema { pointer, value: schema.clone().into(), file: None });
            }
            SchemaSource::File(path) => self.beside(path),
        };
        let file = Source::read(&path)?.ok_or_else(|| {
            let fault = Fault::new(&pointer, format!("there is no file {}", path.display()));
            self.source.locate(fault.suggest("a relative path starts at the config's folder"))
        })?;
        Ok(LoadedSchema { pointer, value: file.json()?, file: Some(file) })
    }
}

fn check_terms(entry: &ServiceConfig) -> Result<(), Fault> {
    Amount::parse_usdc(&entry.price).map_err(|error| {
        Fault::new("/price", error).suggest("write USDC with a decimal point, such as \"0.01\"")
    })?;
    if entry.charge == Some(Charge::OnSuccess) && entry.expected_duration_seconds.is_none() {
        return Err(Fault::new("/charge", "an on-success service must say how long it takes")
            .suggest("add \"expectedDurationSeconds\""));
    }
    Ok(())
}

fn capacity(written: CapacityConfig) -> Capacity {
    let default = Capacity::default();
    Capacity {
        concurrency: written.concurrency.map_or(default.concurrency, u32::from),
        max_queued: written.max_queued.unwrap_or(default.max_queued),
        max_queue_wait: written.max_queue_wait_seconds.map_or(default.max_queue_wait, seconds),
    }
}
