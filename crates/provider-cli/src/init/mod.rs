//! `provider-kit init`: a gateway config for an existing API.

mod draft;
mod env_file;
mod report;
mod source;
mod terms;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::Serialize;
use stellar_agent_protocol::flags::network;
use stellar_agent_protocol::{Amount, Network};
use stellar_agent_transport::cli::UsageError;
use url::Url;

use self::draft::{Draft, SCHEMA_FILE, UPSTREAM_URL};
use self::env_file::Variable;
use self::report::{Report, Sold};
use self::terms::Terms;
use crate::flags::{DEFAULT_CONFIG, config_flag};
use crate::openapi::{Api, Choice, Document, Offer};
use crate::output;

/// Where an API is taken to be when nothing says.
const USUAL_UPSTREAM: &str = "http://127.0.0.1:8000";
const ONE_STORE: &str = "Everything that sells to one PAY_TO must share one store (jobs.sqlite here): \
    two stores cannot tell each other's payments apart";

const EXAMPLES: &str = "\
Examples:
  provider-kit init --openapi http://127.0.0.1:8000/openapi.json
  provider-kit init --openapi api.yaml --upstream http://127.0.0.1:3000 --price 0.05 --duration 20
  provider-kit init --openapi api.yaml --only summarize,translate
  provider-kit init --upstream http://127.0.0.1:5000/summarize   # one POST route, no document";

/// Write a gateway config for an existing API
#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Init {
    /// The API's OpenAPI 3.0 or 3.1 document, in JSON or YAML
    #[arg(long, value_name = "FILE|URL")]
    openapi: Option<String>,
    /// Where the API runs [default: the document's first server, or where the document is served]
    #[arg(long, value_name = "URL", value_parser = source::parse_url)]
    upstream: Option<Url>,
    /// The price of one call [asked at a terminal, else 0.01]
    #[arg(long, value_name = "USDC", value_parser = terms::parse_price)]
    price: Option<Amount>,
    /// How long a call usually takes, such as 20, 90s or 10m [asked at a terminal, else 5]
    #[arg(long, value_name = "SECONDS", value_parser = terms::parse_duration)]
    duration: Option<u64>,
    /// Sell only these operations, by service name or operationId
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "openapi")]
    only: Vec<String>,
    /// Also sell these, though they are deprecated, internal, or change stored data
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "openapi")]
    include: Vec<String>,
    /// Where to be paid: testnet or mainnet
    #[arg(long, default_value = "testnet", value_parser = network)]
    network: Network,
    /// The config to write; it must not exist
    #[arg(long, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    config: PathBuf,
    /// Ask nothing, and take the defaults
    #[arg(long, short)]
    yes: bool,
}

impl Init {
    /// Writes the config and its `.env`, and says what is sold.
    pub async fn run(self, json: bool) -> Result<()> {
        let path = self.config.display();
        ensure!(
            self.config.symlink_metadata().is_err(),
            "{path} exists, and was left as it is; move it away, or name another file with --config"
        );
        let mut notes = Vec::new();
        let (api, upstream) = self.api(&mut notes).await?;
        let draft = Draft::new(&api, &self.terms(&api, json)?, self.network);

        let needed = api.offers.iter().flat_map(|offer| &offer.request.credentials);
        let credentials: BTreeMap<_, _> = needed.map(|key| (key.variable.as_str(), key)).collect();
        let mut variables = draft::variables(upstream.as_str(), self.network);
        variables.extend(credentials.values().map(|key| Variable {
            name: key.variable.clone(),
            value: String::new(),
            comment: format!("Your API's credential: {}", key.hint),
        }));

        // The config goes last: until it exists, a failed run can be repeated.
        let folder = self.config.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let env_file = self.config.with_file_name(".env");
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let kept = env_file::extend(&env_file, &variables).with_context(|| {
            format!(
                "cannot add to {}; --config can name a file in another folder",
                env_file.display()
            )
        })?;
        let schema = self.config.with_file_name(SCHEMA_FILE);
        if !schema.exists() {
            create(folder, &schema, &stellar_agent_gateway::config::json_schema())
                .with_context(|| format!("cannot write {}", schema.display()))?;
        }
        create(folder, &self.config, &draft).with_context(|| format!("cannot write {path}"))?;

        notes.extend(report::notes(&api.offers));
        notes.push(format!("Keep {} out of version control", env_file.display()));
        notes.push(ONE_STORE.to_owned());
        let sold = draft.services.iter().zip(&api.offers).map(|(service, offer)| Sold {
            name: service.name,
            operation: format!("{} {}", offer.method, offer.request.path),
            price: &service.price,
            charge: service.charge,
        });
        let report = Report {
            config: &self.config,
            env_file: &env_file,
            upstream: if kept.contains(&UPSTREAM_URL) {
                format!("the {UPSTREAM_URL} that {} had already", env_file.display())
            } else {
                source::plain(&upstream)
            },
            services: sold.collect(),
            skipped: &api.skipped,
            credentials: credentials.into_values().collect(),
            notes,
            next: ["dev", "try"]
                .map(|name| format!("provider-kit {name}{}", config_flag(&self.config))),
        };
        if json { output::print_json(&report) } else { output::print(report) }
    }

    /// What is for sale, and where it runs.
    async fn api(&self, notes: &mut Vec<String>) -> Result<(Api, Url)> {
        let url = self.openapi.as_deref().and_then(|text| source::parse_url(text).ok());
        let usual = Url::parse(USUAL_UPSTREAM)?;
        let base = url.as_ref().unwrap_or(&usual);
        let mut api = match &self.openapi {
            Some(location) => self.read(location, url.as_ref(), base).await?,
            None => Api { offers: vec![Offer::starter()], ..Api::default() },
        };
        if let Some(upstream) = &self.upstream {
            api.offers.iter_mut().for_each(|offer| offer.server = None);
            return Ok((api, upstream.clone()));
        }
        let found = api.server.take().map_or_else(|| base.join("/"), Ok)?;
        if url.is_none() && found.origin() == usual.origin() {
            notes.push(format!(
                "If your API is not at {USUAL_UPSTREAM}, change {UPSTREAM_URL} in .env"
            ));
        }
        Ok((api, Url::parse(&source::plain(&found))?))
    }

    async fn read(&self, location: &str, url: Option<&Url>, base: &Url) -> Result<Api> {
        let (text, name) = match url {
            Some(url) => (source::fetch(url).await, source::plain(url)),
            None => (source::read(location.as_ref()).map(|(text, _)| text), location.to_owned()),
        };
        let document = text.and_then(|text| Document::parse(&text)).with_context(|| {
            format!("cannot read {name}; --openapi takes a file, or the http(s) URL of a running API's document")
        })?;
        let choice = Choice { only: self.only.clone(), include: self.include.clone() };
        let api = Api::read(&document, base, &choice).map_err(|unknown| {
            UsageError::new(format!(
                "{name} has no operation {unknown}; give its operationId or its service name"
            ))
        })?;
        if api.offers.is_empty() {
            ensure!(!api.skipped.is_empty(), "{name} has no operations under `paths`");
            let reasons: Vec<_> = report::skipped_lines(&api.skipped).collect();
            bail!("no operation can be sold, so nothing was written:\n{}", reasons.join("\n"));
        }
        Ok(api)
    }

    fn terms(&self, api: &Api, json: bool) -> Result<Vec<Terms>> {
        let is_open = self.price.is_none() || self.duration.is_none();
        if is_open && !self.yes && !json && io::stdin().is_terminal() && io::stderr().is_terminal()
        {
            let names: Vec<_> = api.offers.iter().map(|offer| offer.name.as_str()).collect();
            output::log(format!("For sale: {}", names.join(", ")));
            return terms::ask(&names, self.price, self.duration);
        }
        let price = self.price.unwrap_or(Terms::DEFAULT.price);
        let seconds = self.duration.unwrap_or(Terms::DEFAULT.seconds);
        Ok(vec![Terms { price, seconds }; api.offers.len()])
    }
}

/// Writes all of a JSON file or none of it, and never over another file.
fn create(folder: &Path, path: &Path, content: &impl Serialize) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
    let mut file = builder.tempfile_in(folder)?;
    file.write_all((serde_json::to_string_pretty(content)? + "\n").as_bytes())?;
    file.persist_noclobber(path)?;
    Ok(())
}
