//! From a rule that the manifest breaks to the line of the config that is at fault.

use stellar_agent_protocol::Finding;
use stellar_agent_provider_kit::StartError;

use super::{ConfigErrors, ConfigFile, Fault, Mistake, services::Resolved};

impl ConfigFile {
    /// Finds the line that made the manifest break a rule.
    pub(super) fn trace_back(&self, error: StartError, services: &[Resolved]) -> ConfigErrors {
        match error {
            StartError::Manifest(findings) => {
                let locate = |finding: &Finding| -> Mistake {
                    let pointer = config_pointer(finding);
                    let message = format!("{} (rule {})", finding.message, finding.rule);
                    let fault = Fault::new(pointer, message).suggest(advice(pointer));
                    (services.iter().find_map(|service| service.locate_in_schema_file(&fault)))
                        .unwrap_or_else(|| self.source.locate(fault))
                };
                let mut mistakes: Vec<_> = findings.failures().map(locate).collect();
                mistakes.dedup_by(|a, b| (&a.file, &a.pointer) == (&b.file, &b.pointer));
                ConfigErrors(mistakes)
            }
            StartError::Service { service, problem } => {
                let index = self.written.services.iter().position(|entry| entry.name == service);
                let pointer = index.map_or("/services".into(), |at| format!("/services/{at}"));
                self.refuse(Fault::new(pointer, problem))
            }
            // The manifest's path is the one setting that a listing has.
            StartError::Setting(problem) => self.refuse(
                Fault::new("/manifestPath", problem).suggest("write a path such as /manifest.json"),
            ),
            other => self.refuse(Fault::new("", other)),
        }
    }
}

/// Where in the config a value of the manifest came from.
fn config_pointer(finding: &Finding) -> &str {
    let in_manifest = match (finding.pointer.as_str(), finding.rule) {
        // A finding about no one value is about the manifest's URL, or its size.
        ("", "M1" | "M6") => "/baseUrl",
        ("", _) => "/services",
        (pointer, _) => pointer,
    };
    let moved = ["/payment/accepts/0", "/jobs"].iter().find_map(|p| in_manifest.strip_prefix(p));
    moved.or(in_manifest.strip_suffix("/amount")).unwrap_or(in_manifest)
}

/// What the standard wants of the value at `pointer`.
fn advice(pointer: &str) -> &'static str {
    match pointer.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["baseUrl"] => "use the public https:// address, with no user, query or fragment",
        ["maxTimeoutSeconds"] => "use 30 to 300",
        ["retentionSeconds"] => "use 3600 or more",
        ["provider", "homepage" | "termsUrl"] => "use an https:// address",
        ["services"] => "list 1 to 25 services, of at most 256 KiB together",
        ["services", _, "name"] => "use a unique name of lowercase letters, digits, - and _",
        ["provider", "name"] | ["services", _, "title"] => "use one line of 1 to 120 characters",
        ["provider", "description"] => "use up to 500 characters, with no control character",
        ["services", _, "description"] => "use 1 to 1000 characters, with no control character",
        ["services", _, "price"] => "charge at least \"0.0000001\"",
        ["services", _, "tags", ..] => "use up to ten lowercase words",
        ["services", _, "examples", ..] => "give up to five examples that pass both schemas",
        ["services", _, "inputSchema" | "outputSchema", ..] => {
            "use JSON Schema 2020-12 with \"type\": \"object\" at its root and no outside $ref"
        }
        _ => "`stellar-gateway schema` prints each key's limits",
    }
}
