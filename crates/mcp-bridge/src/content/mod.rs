//! What a provider said, as MCP content: its text fenced, and its images as images.

mod fence;
mod media;

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::Value;
use serde_json::value::RawValue;
use stellar_agent_protocol::{Problem, Schema};
use stellar_agent_transport::{Bytes, off_runtime};

pub use fence::fenced;
pub(crate) use fence::{is_invisible, visible};

/// How much base64 may stay in structured content, tried in turn, for a schema that wants some.
const BASE64_KEPT: [usize; 3] = [0, 128, usize::MAX];

/// A job's output as a tool result: fenced JSON, then its images and audio, and the same JSON as
/// structured content. The base64 of those is taken out of the JSON.
///
/// `schema` is the tool's output schema, if it declares one. Clients throw away a result that does
/// not fit it, so such an output comes as an error without structured content. `files` are those
/// that the output links to, of which the images are attached.
pub async fn output(
    output: &RawValue,
    schema: Option<&Value>,
    files: Vec<Bytes>,
) -> CallToolResult {
    let (output, schema) = (output.to_owned(), schema.cloned());
    off_runtime(move || convert(&output, schema.as_ref(), &files)).await
}

fn convert(raw: &RawValue, schema: Option<&Value>, files: &[Bytes]) -> CallToolResult {
    let output = serde_json::from_str(raw.get()).unwrap_or_else(|_| Value::from(raw.get()));
    let mut attached = Vec::new();
    let shown = media::replace(&output, &mut |found| {
        attached.push(found.content());
        format!("[attachment {}]", attached.len())
    });
    let has_inline_media = !attached.is_empty();
    attached.extend(files.iter().filter_map(|file| media::image(file)));
    let mut content = vec![ContentBlock::text(fenced(&shown.to_string()))];
    content.append(&mut attached);

    let schema = schema.map(Schema::compile);
    let fits = |value: &Value| match &schema {
        None => value.is_object(),
        Some(schema) => schema.as_ref().is_ok_and(|schema| schema.validate(value).is_ok()),
    };
    let structured = if has_inline_media {
        let cut_to = |kept| media::replace(&output, &mut |found| found.cut_to(kept));
        BASE64_KEPT.into_iter().map(cut_to).find(fits)
    } else {
        Some(shown).filter(fits)
    };
    if structured.is_none() {
        let note = "The job succeeded, but its output does not fit the service's output schema.";
        content.push(ContentBlock::text(note));
        return CallToolResult::error(content);
    }
    let mut result = CallToolResult::success(content);
    result.structured_content = structured;
    result
}

/// A failure in our own words. It has no structured content, which clients would hold to the
/// tool's output schema.
pub fn error(ours: impl Into<String>) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(ours)])
}

/// A failure in our words, followed by text that a provider had a hand in.
pub fn error_quoting(ours: &str, theirs: &str) -> CallToolResult {
    error(format!("{ours}\n{}", fenced(theirs)))
}

/// A failure in our words, followed by the provider's account of it.
pub fn problem(ours: &str, problem: &Problem) -> CallToolResult {
    error_quoting(ours, &serde_json::json!(problem).to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

    fn converted(output: Value, schema: Value) -> CallToolResult {
        convert(&to_raw_value(&output).unwrap(), Some(&schema), &[])
    }

    #[test]
    fn images_leave_the_json_however_they_are_written() {
        let url = format!("data:image/png;base64,{PNG}");
        let wrapped = format!("{}\r\n{}\n", &PNG[..76], &PNG[76..]);
        let output = json!({"a": PNG, "b": [url], "c": format!("See ![it]({url})."), "d": wrapped});
        let result = converted(output, json!({"type": "object"}));
        let images: Vec<_> = result.content.iter().filter_map(ContentBlock::as_image).collect();
        assert_eq!(images.len(), 4);
        assert!(images.iter().all(|image| image.data == PNG && image.mime_type == "image/png"));
        assert!(result.content[0].as_text().unwrap().text.contains("See ![it]([attachment 3])."));
        assert!(
            !json!([result.content[0], result.structured_content]).to_string().contains("iVBOR")
        );
    }

    #[test]
    fn structured_content_always_fits_the_schema() {
        let long = format!("{}{}", &PNG[..92], "A".repeat(400));
        let schema = json!({"type": "object", "properties": {"a": {"minLength": 1}}});
        let result = converted(json!({"a": long}), schema.clone());
        assert_eq!(result.structured_content, Some(json!({"a": long[..128]})));

        let result = converted(json!({"a": ""}), schema);
        assert_eq!((result.is_error, result.structured_content), (Some(true), None));
        assert!(result.content[0].as_text().unwrap().text.contains(r#"{"a":""}"#));
    }
}
