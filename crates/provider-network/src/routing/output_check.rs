//! Whether an output fits its service's schema. The engine refuses to sell one that does not, and
//! the provider's record must not count it as a delivery.

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use stellar_agent_protocol::{Schema, json::Document};
use stellar_agent_transport::Bytes;

use super::INLINE_BYTES;

/// A service's output schema, compiled when it is first needed.
#[derive(Clone)]
pub struct OutputCheck(Arc<(Value, OnceLock<Option<Schema>>)>);

impl OutputCheck {
    /// A check against `schema`.
    pub fn new(schema: Value) -> Self {
        Self(Arc::new((schema, OnceLock::new())))
    }

    pub(super) async fn refuses(&self, output: &Bytes) -> bool {
        if output.len() <= INLINE_BYTES
            && let Some(Some(schema)) = self.0.1.get()
            && Document::parse(output).is_ok_and(|output| schema.is_plainly_valid(&output))
        {
            return false;
        }
        let (this, output) = (self.0.clone(), output.clone());
        let verdict = tokio::task::spawn_blocking(move || {
            let (source, compiled) = &*this;
            let schema = compiled.get_or_init(|| Schema::compile(source).ok()).as_ref()?;
            Some(schema.validate_document(&Document::parse(&output).ok()?))
        });
        matches!(verdict.await, Ok(Some(Err(_))))
    }
}

impl std::fmt::Debug for OutputCheck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OutputCheck").finish_non_exhaustive()
    }
}
