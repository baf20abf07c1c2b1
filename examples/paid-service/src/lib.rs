//! An example provider, to copy as a template. It sells one service of each kind.
//!
//! | Service | Charge | Price | Shows |
//! |---|---|---|---|
//! | `text-stats` | on-success | 0.01 USDC | The basic paid call; failed work is free |
//! | `delayed-report` | upfront | 0.02 USDC | 202 and polling, recovery, and a queue |

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stellar_agent_provider_kit::{
    Address, Capacity, DataUse, Listing, Service, protocol::Timestamp,
};

/// Both services, for buyers who reach them at `base_url`.
pub fn listing(base_url: &str, pay_to: Address, report_delay: Duration) -> Listing {
    Listing::new("Example text tools", base_url, pay_to)
        .description("A sample provider: quick text statistics, and a report that takes a while.")
        .data_use(DataUse { stores_inputs: false, trains_on_inputs: false })
        .service(text_stats())
        .service(delayed_report(report_delay))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Text {
    /// The text to measure.
    #[schemars(length(min = 1, max = 20_000))]
    text: String,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
struct Stats {
    words: usize,
    sentences: usize,
    characters: usize,
}

fn text_stats() -> Service {
    let description = "Counts the words, sentences and characters in a text.";
    Service::new("text-stats", description, "0.01", async |input: Text, _job| {
        Ok(measure(&input.text))
    })
    .title("Text statistics")
    .on_success(Duration::from_secs(1))
    .repeatable()
    .capacity(Capacity { concurrency: 500, max_queued: 1000, ..Capacity::default() })
    .example(
        json!({ "text": "Hello world." }),
        json!({ "words": 2, "sentences": 1, "characters": 12 }),
    )
    .tags(["text", "statistics"])
}

/// What `text-stats` answers for `text`.
pub fn text_statistics(text: &str) -> impl Serialize + use<> {
    measure(text)
}

fn measure(text: &str) -> Stats {
    let mut stats = Stats { words: 0, sentences: 0, characters: text.chars().count() };
    let mut in_sentence = false;
    for token in text.split_whitespace() {
        if token.contains(char::is_alphanumeric) {
            stats.words += 1;
            stats.sentences += usize::from(!in_sentence);
            in_sentence = true;
        }
        // Only a mark that ends a token ends a sentence, so "3.14" does not.
        if token.trim_end_matches(['"', '\'', '”', '’', ')']).ends_with(['.', '!', '?', '…'])
        {
            in_sentence = false;
        }
    }
    stats
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Topic {
    /// What the report is about.
    #[schemars(length(min = 1, max = 200))]
    topic: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Report {
    topic: String,
    report: String,
    finished_at: String,
}

fn delayed_report(delay: Duration) -> Service {
    let write = move |Topic { topic }, _job| async move {
        tokio::time::sleep(delay).await;
        let report = format!("A sample report on {topic}. A real service would do its work here.");
        Ok(Report { topic, report, finished_at: Timestamp::now().to_string() })
    };
    let description = "Writes a short sample report on a topic. It answers 202, and is polled.";
    // Eight waiting jobs are four rounds of two.
    let max_queue_wait = delay.saturating_mul(4).max(Duration::from_secs(40));
    Service::new("delayed-report", description, "0.02", write)
        .title("Delayed report")
        .expected_duration(delay)
        .hold(Duration::ZERO)
        .repeatable()
        .capacity(Capacity { concurrency: 2, max_queued: 8, max_queue_wait })
        .example(
            json!({ "topic": "tides" }),
            json!({
                "topic": "tides",
                "report": "A sample report on tides. A real service would do its work here.",
                "finishedAt": "2027-01-01T00:00:00Z",
            }),
        )
        .tags(["report"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentences_end_at_marks_that_end_a_word() {
        let stats = measure("Pi is 3.14 - roughly. \"Really?\" Süre");
        assert_eq!(stats, Stats { words: 6, sentences: 3, characters: 36 });
    }
}
