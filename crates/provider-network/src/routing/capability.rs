//! What a call asks for, and how closely a provider's declarations fit it.

use serde::{Deserialize, Serialize};

use crate::providers::rules::BUILT_IN;

/// The task ref that providers are sent for a call that names none.
pub(super) const DEFAULT_TASK_REF: &str = "adapter.mcp.invoke";

/// What a call asks for. At least one field is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Capability {
    /// The tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    /// The task ref, also called the lane.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_ref: Option<String>,
    /// The integration family.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub integration_id: Option<String>,
}

/// What a provider says it serves.
#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    pub tool_names: &'a [String],
    pub task_refs: &'a [String],
    pub integration_ids: &'a [String],
}

/// How a provider matches a call, the most specific first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Tool,
    Task,
    Integration,
}

impl Capability {
    /// The task ref that the call is matched by. A tool that names none is on the default one.
    pub(super) fn lane(&self) -> Option<&str> {
        self.task_ref.as_deref().or(self.tool_name.as_ref().map(|_| DEFAULT_TASK_REF))
    }

    pub(super) fn fit(&self, declared: Declared<'_>) -> Option<Fit> {
        let lists = |names: &[String], name: Option<&str>| {
            name.is_some_and(|name| names.iter().any(|listed| listed == name))
        };
        if lists(declared.tool_names, self.tool_name.as_deref()) {
            Some(Fit::Tool)
        } else if self.tool_name.is_some() && !declared.tool_names.is_empty() {
            // Who declares tools serves exactly those.
            None
        } else if lists(declared.task_refs, self.lane()) {
            Some(Fit::Task)
        } else {
            lists(declared.integration_ids, self.integration_id.as_deref())
                .then_some(Fit::Integration)
        }
    }

    /// Whether a registered provider that matches by `fit` may take the call.
    pub(super) fn is_open_to(&self, fit: Fit, on_operators_lane: bool) -> bool {
        let is_builtin = |id: &String| id.starts_with(BUILT_IN);
        match fit {
            Fit::Tool => true,
            _ if on_operators_lane && self.tool_name.is_some() => false,
            Fit::Task => true,
            Fit::Integration => !self.integration_id.as_ref().is_some_and(is_builtin),
        }
    }
}
