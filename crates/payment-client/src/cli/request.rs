//! `request`: any x402 resource.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use serde::de::IgnoredAny;
use serde_json::json;
use stellar_agent_payment_client::{
    Asked, Fetched, MAX_RESOURCE_BODY_BYTES, ResourceError, resource_output,
};
use stellar_agent_transport::cli::UsageError;
use stellar_agent_transport::http::header::{CONTENT_TYPE, LOCATION};
use stellar_agent_transport::http::{self, HeaderName, HeaderValue, Method, Response};
use stellar_agent_transport::{Bytes, shutdown_signal};
use url::Url;

use super::outcome::{self, View};
use super::output::{self, log, one_line, print, print_json};
use super::progress::Waiting;
use super::purchase::warn_of_repeat;
use super::session::Session;
use super::{consent, input};

const EXAMPLES: &str = r#"Examples:
  stellar-pay request 'https://api.example.com/weather?city=Lisbon'
  stellar-pay request https://api.example.com/text-stats -d '{"text": "Hello."}'
  stellar-pay request https://api.example.com/photo -H @headers.txt --yes > photo.jpg

The answer's body goes unchanged into a pipe or a file, and as safe text to a terminal."#;

const LOCATION_CHARS: usize = 500;

/// Call any URL, and pay its x402 price within your limits
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Request {
    /// The resource
    url: String,
    /// The HTTP method [default: GET, or POST with a body]
    #[arg(long, short = 'X', value_parser = method)]
    method: Option<Method>,
    /// A header as 'Name: value', or @FILE with one to a line; can be repeated
    #[arg(long = "header", short = 'H', value_name = "HEADER")]
    headers: Vec<String>,
    /// The body: text, @FILE, or @- for standard input
    #[arg(long, short, value_name = "BODY", allow_hyphen_values = true)]
    data: Option<String>,
    /// Approve the price without being asked; it lifts no limit
    #[arg(long, short)]
    yes: bool,
    /// Stop waiting for the paid answer after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = value_parser!(u64).range(1..))]
    wait: u64,
}

impl Request {
    pub async fn run(self, session: &Session) -> Result<()> {
        let request = self.request()?;
        let wallet = session.wallet().await?;
        let client = session.client(&wallet).await?.with_patience(Duration::from_secs(self.wait));
        let quote = match client.quote_resource(request).await.map_err(explain)? {
            Asked::Priced(quote) => *quote,
            Asked::Answered(response) => {
                show(Some(&response), None, session.json)?;
                log("The resource asked for no payment");
                return judge(&response);
            }
        };
        let id = quote.job_id();
        let client = client.with_signer(session.signer(&wallet).await?);
        warn_of_repeat(&client, &quote).await?;
        let approved = consent::obtain(session, &wallet, &client, quote, self.yes).await?;
        let buy = Waiting::new().follow(&client, async |it| it.pay_resource(approved).await);
        let Fetched { job, response, .. } = tokio::select! {
            fetched = buy => fetched.map_err(outcome::explain)?,
            () = shutdown_signal() => return Err(outcome::interrupted(&client, id).await),
        };

        let shown = show(response.as_ref(), Some(View(&job)), session.json);
        log(outcome::cost(&job));
        shown.with_context(|| outcome::to_recover(id))?;
        client.journal().mark_delivered(id).await?;
        if let Some(reason) = outcome::failure(&job) {
            bail!("job {id}: {reason}");
        }
        response.as_ref().map_or(Ok(()), judge)
    }

    fn request(&self) -> Result<http::Request<Bytes>> {
        let invalid = || UsageError::new("the URL is not valid; it must start with https://");
        let mut url = Url::parse(self.url.trim()).map_err(|_| invalid())?;
        url.set_fragment(None);
        let mut request = http::Request::new(self.body()?);
        *request.uri_mut() = url.as_str().parse().map_err(|_| invalid())?;
        let implied = if self.data.is_some() { Method::POST } else { Method::GET };
        *request.method_mut() = self.method.clone().unwrap_or(implied);

        for argument in &self.headers {
            let file = argument.strip_prefix('@').map(|path| input::text_file(path.as_ref()));
            let lines = match &file.transpose()? {
                Some(text) => text.lines().filter(|it| !it.trim().is_empty()).map(header).collect(),
                None => vec![header(argument)],
            };
            for line in lines {
                let (name, value) = line?;
                request.headers_mut().append(name, value);
            }
        }
        if serde_json::from_slice::<IgnoredAny>(request.body()).is_ok() {
            let json = HeaderValue::from_static("application/json");
            request.headers_mut().entry(CONTENT_TYPE).or_insert(json);
        }
        Ok(request)
    }

    fn body(&self) -> Result<Bytes> {
        let data = self.data.as_deref().unwrap_or_default();
        match data.strip_prefix('@') {
            None => Ok(Bytes::copy_from_slice(data.as_bytes())),
            Some("-") => read(io::stdin()).context("cannot read standard input"),
            Some(path) => {
                File::open(path).and_then(read).with_context(|| format!("cannot read {path}"))
            }
        }
    }
}

/// One byte past the limit is enough for the library to refuse it.
fn read(source: impl Read) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    source.take(MAX_RESOURCE_BODY_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

fn method(text: &str) -> Result<Method, http::method::InvalidMethod> {
    text.trim().to_ascii_uppercase().parse()
}

/// The error does not quote the line, which may hold a key.
fn header(line: &str) -> Result<(HeaderName, HeaderValue), UsageError> {
    let parts = line.split_once(':');
    let header =
        parts.and_then(|(name, value)| name.trim().parse().ok().zip(value.trim().parse().ok()));
    header.ok_or_else(|| UsageError::new("write each header as 'Name: value', on one line"))
}

fn explain(error: ResourceError) -> anyhow::Error {
    match error {
        ResourceError::InvalidUrl => UsageError::new(format!("{error} (--dev)")).into(),
        ResourceError::ReservedHeader(_) | ResourceError::BodyTooLarge => {
            UsageError::new(error).into()
        }
        error => error.into(),
    }
}

fn show(response: Option<&Response<Bytes>>, job: Option<View<'_>>, json: bool) -> Result<()> {
    if json {
        return print_json(&json!({ "response": response.map(resource_output), "job": job }));
    }
    // A refusal's body is not what a script is saving.
    let Some(body) = response.filter(|it| it.status() != 402).map(Response::body) else {
        return Ok(());
    };
    if !io::stdout().is_terminal() {
        return output::write_stdout(|out| out.write_all(body));
    }
    match str::from_utf8(body) {
        Ok("") => {}
        Ok(text) => print(text)?,
        Err(_) => {
            let way = match job {
                Some(View(job)) => format!("`stellar-pay recover {} --out DIR` saves it", job.id),
                None => "add `> FILE` to save it".to_owned(),
            };
            log(format!("The answer is {} bytes that are not text; {way}", body.len()));
        }
    }
    Ok(())
}

fn judge(response: &Response<Bytes>) -> Result<()> {
    let (status, location) = (response.status(), response.headers().get(LOCATION));
    if let Some(location) = location.filter(|_| status.is_redirection()) {
        let location = one_line(&String::from_utf8_lossy(location.as_bytes()), LOCATION_CHARS);
        log(format!("Redirects are not followed. This one leads to {location}"));
    }
    ensure!(status.as_u16() < 400, "the resource answered {status}");
    Ok(())
}
