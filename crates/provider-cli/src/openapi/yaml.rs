//! YAML as JSON, within bounds.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

/// Nodes in a document: several times what the largest public APIs need.
const MAX_NODES: usize = 4_000_000;
/// Nodes that aliases may add. The reader has the same bound, but finds out by making them.
const MAX_REPEATED_NODES: usize = 1_000_000;

pub fn parse(text: &str) -> Result<Value> {
    if text.contains('&') {
        check_aliases(text)?;
    }
    let options = serde_saphyr::options! {
        // `NO` is Norway, and `y` an axis.
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            // One error response is often shared by hundreds of operations.
            enforce_alias_anchor_ratio: false,
        },
    };
    Ok(serde_saphyr::from_str_with_options(text, options)?)
}

/// Adds up what the aliases stand for, without copying any of it. Bad syntax is left to the reader.
fn check_aliases(text: &str) -> Result<()> {
    let (mut written, mut repeated) = (0, 0);
    let (mut open, mut sizes) = (Vec::new(), HashMap::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok).take(2 * MAX_NODES) {
        match event {
            Event::Scalar { .. } => written += 1,
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push((anchor_id, written + repeated));
                written += 1;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                sizes.extend(open.pop().map(|(id, before)| (id, written + repeated - before)));
            }
            Event::Alias { anchor_id, .. } => repeated += sizes.get(&anchor_id).unwrap_or(&1),
            _ => {}
        }
        ensure!(
            repeated <= MAX_REPEATED_NODES,
            "line {}: its aliases repeat over {MAX_REPEATED_NODES} nodes; use $ref in their place",
            span.start.line()
        );
    }
    Ok(())
}
