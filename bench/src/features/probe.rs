//! Timing a step. Its time can be had only by checking its result.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde::Serialize;
use serde_json::{Value, json};
use stellar_agent_transport::{
    Bytes, HttpClient, Limits,
    http::{Response, request::Builder},
};
use tokio::process::Command;

use crate::programs;

const LIMITS: Limits = Limits { deadline: Duration::from_secs(60), max_body: 128 << 20 };

pub struct Timed<T = Bytes> {
    pub result: T,
    took: Duration,
}

pub struct Checked(Duration);

impl Checked {
    pub fn took(self) -> Duration {
        self.0
    }
}

pub async fn time<T, E>(step: impl AsyncFnOnce() -> Result<T, E>) -> Result<Timed<T>>
where
    anyhow::Error: From<E>,
{
    let start = Instant::now();
    let result = step().await?;
    Ok(Timed { result, took: start.elapsed() })
}

/// Until the whole body has arrived.
pub async fn send(
    http: &HttpClient,
    request: Builder,
    body: Bytes,
    status: u16,
) -> Result<Timed<Response<Bytes>>> {
    let request = request.body(body)?;
    let timed = time(async || http.send(request, LIMITS).await).await?;
    let answer = &timed.result;
    ensure!(answer.status() == status, "{}: {}", answer.status(), excerpt(answer.body()));
    Ok(timed)
}

/// From starting the process to its exit. The result is what it printed.
pub async fn run(command: &mut Command) -> Result<Timed> {
    Ok(time(async || programs::output(command).await).await?.map(Bytes::from))
}

impl<T> Timed<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Timed<U> {
        Timed { result: change(self.result), took: self.took }
    }

    pub fn check(self, is_right: impl FnOnce(&T) -> bool) -> Result<Checked>
    where
        T: Debug,
    {
        ensure!(is_right(&self.result), "a wrong result: {:.5000}", format!("{:?}", self.result));
        Ok(Checked(self.took))
    }
}

impl Timed {
    pub fn json(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.result)?)
    }

    /// The string at `pointer` in its JSON.
    pub fn text(&self, pointer: &str) -> Result<String> {
        let text = self.json()?.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        text.with_context(|| format!("no {pointer} in {}", excerpt(&self.result)))
    }

    /// It is JSON, with `expected` at `pointer`.
    pub fn has(self, pointer: &str, expected: impl Serialize) -> Result<Checked> {
        let is_there = self.json()?.pointer(pointer) == Some(&json!(expected));
        self.check(|_| is_there)
    }

    pub fn mentions(self, text: &str, at_least: usize) -> Result<Checked> {
        self.check(|result| memmem::find_iter(result, text).count() >= at_least)
    }

    pub fn names(self, names: &[String]) -> Result<Checked> {
        self.check(|result| {
            names.iter().all(|name| memmem::find(result, name.as_bytes()).is_some())
        })
    }
}

fn excerpt(bytes: &[u8]) -> String {
    format!("{:.1000}", String::from_utf8_lossy(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_result_has_no_time() {
        let answer = || Timed { result: Bytes::from(r#"{"a":"bb"}"#), took: Duration::ZERO };
        assert!(answer().has("/a", "bb").is_ok());
        assert!(answer().has("/a", "b").is_err());
        assert!(answer().mentions("b", 2).is_ok());
        assert!(answer().mentions("b", 3).is_err());
        assert!(answer().names(&["a".into(), "c".into()]).is_err());
    }
}
