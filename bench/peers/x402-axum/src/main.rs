//! Sells `POST /text-stats` on loopback, and prints `{"listening": URL}` once ready.
//!
//! `REQUIREMENTS` is the price, as x402 JSON. With `FACILITATOR_URL` the seller is `x402-axum`;
//! without it, bare axum answers one fixed 402.

use std::{env, error::Error};

use axum::{
    Json, Router,
    http::{HeaderValue, StatusCode},
    routing::post,
    serve::ListenerExt,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpListener;
use x402_axum::X402Middleware;
use x402_types::{
    proto::v2::{PaymentRequirements, PriceTag},
    util::Base64Bytes,
};

const DESCRIPTION: &str = "Counts the words, sentences and characters in a text.";

#[derive(Deserialize)]
struct Text {
    text: String,
}

#[derive(Serialize)]
struct Stats {
    words: usize,
    sentences: usize,
    characters: usize,
}

/// The work of `paid-service`, which cannot be linked without bringing its dependencies.
async fn text_stats(Json(Text { text }): Json<Text>) -> Json<Stats> {
    let mut stats = Stats { words: 0, sentences: 0, characters: text.chars().count() };
    let mut in_sentence = false;
    for token in text.split_whitespace() {
        if token.contains(char::is_alphanumeric) {
            stats.words += 1;
            stats.sentences += usize::from(!in_sentence);
            in_sentence = true;
        }
        if token.trim_end_matches(['"', '\'', '”', '’', ')']).ends_with(['.', '!', '?', '…'])
        {
            in_sentence = false;
        }
    }
    Json(stats)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let requirements: PaymentRequirements = serde_json::from_str(&env::var("REQUIREMENTS")?)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let origin = format!("http://{}", listener.local_addr()?);
    let url = format!("{origin}/text-stats");

    let route = if let Ok(facilitator) = env::var("FACILITATOR_URL") {
        let paywall = X402Middleware::try_new(&facilitator)?
            .with_price_tag(PriceTag { requirements, enricher: None })
            .with_resource(url.parse()?)
            .with_description(DESCRIPTION.to_owned());
        post(text_stats).layer(paywall)
    } else {
        let resource = json!({ "url": url, "description": DESCRIPTION });
        let challenge =
            json!({ "x402Version": 2, "resource": resource, "accepts": [requirements] });
        let header = HeaderValue::from_bytes(Base64Bytes::encode(challenge.to_string()).as_ref())?;
        post(async move || (StatusCode::PAYMENT_REQUIRED, [("payment-required", header)]))
    };

    println!("{}", json!({ "listening": origin }));
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, Router::new().route("/text-stats", route)).await?)
}
