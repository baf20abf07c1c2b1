//! The API behind the gateway and the network's providers. It notes each piece of work it does.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, State};
use axum::{Json, Router, http::StatusCode, routing::post};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::evidence::Delivery;
use crate::links::{Behind, Link};
use crate::run::Run;
use crate::schedule::dice;

/// Of the calls that reach a provider on the network. They fail over to another.
const DECLINED_PERCENT: u8 = 25;

/// Gives the URL of a link to it.
pub async fn start(run: &Arc<Run>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (_, address) = watch::channel(Some(format!("http://{}", listener.local_addr()?)));
    let router =
        Router::new().route("/echo", post(echo)).route("/execute/{provider}", post(execute));
    let server = axum::serve(listener, router.with_state(run.clone()));
    run.spawn(async move { drop(server.await) });
    let link = Link::open(run, "api", Behind::Api).await?;
    link.lead_to(&address);
    Ok(link.url.clone())
}

async fn echo(
    State(run): State<Arc<Run>>,
    Json(input): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    note_attempt(&run, &input);
    work(&run, &input, None).map(Json)
}

async fn execute(
    State(run): State<Arc<Run>>,
    Path(provider): Path<String>,
    Json(call): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    let input = &call["body"]["arguments"];
    note_attempt(&run, input);
    // By the input, so that a provider that declines a call declines each copy of it too.
    if dice(run.options.seed, &format!("{provider} {input}"), 0).u8(..100) < DECLINED_PERCENT {
        run.count("calls that a provider declined");
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    let output = work(&run, input, Some(provider))?;
    Ok(Json(json!({ "output": output })))
}

fn note_attempt(run: &Run, input: &Value) {
    run.evidence.lock().attempts.extend(input["marker"].as_str().map(str::to_owned));
}

fn work(run: &Run, input: &Value, provider: Option<String>) -> Result<Value, StatusCode> {
    let marker = input["marker"].as_str().filter(|_| input["fail"] != true);
    let marker = marker.ok_or(StatusCode::UNPROCESSABLE_ENTITY)?;
    let delivery = Delivery { at_ms: run.now_ms(), marker: marker.to_owned(), provider };
    run.evidence.lock().deliveries.push(delivery);
    Ok(json!({ "echo": marker }))
}
