//! Places in JSON text, whose spelling and position a parsed value would lose.

use std::collections::HashMap;

use serde_json::value::RawValue;

/// The text of the value at `pointer`. If there is none, the error is the nearest value on the way.
pub(crate) fn text_at<'a>(json: &'a str, pointer: &str) -> Result<&'a str, &'a str> {
    let mut steps = pointer.split('/').skip(1);
    steps.try_fold(json.trim(), |parent, step| child(parent, step).ok_or(parent))
}

fn child<'a>(parent: &'a str, step: &str) -> Option<&'a str> {
    let child = if parent.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(parent).ok()?;
        items.get(step.parse::<usize>().ok()?).copied()
    } else {
        let mut members: HashMap<String, &RawValue> = serde_json::from_str(parent).ok()?;
        members.remove(&step.replace("~1", "/").replace("~0", "~"))
    };
    child.map(RawValue::get)
}
