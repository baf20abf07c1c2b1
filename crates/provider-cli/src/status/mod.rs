//! `provider-kit check` and `status`: where a provider stands, and the one command to run next.

mod next;
mod report;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use stellar_agent_gateway::{ConfigFile, Overrides};
use stellar_agent_protocol::{AccountId, Mode};
use stellar_agent_transport::http::Request;
use stellar_agent_transport::{Bytes, HttpClient, Limits};

use self::report::{Report, Running, Stage};
use crate::dev;
use crate::flags::ProjectArgs;
use crate::launch::{Subject, standing};
use crate::output::{print, print_json};
use crate::project::{Project, has_example};

const LOCAL_HEALTH: Limits = Limits { deadline: Duration::from_secs(2), max_body: 4096 };

/// Say whether the provider is running, payable, registered, live and verified, and what is next
#[derive(Args)]
#[command(after_help = "\
Examples:
  provider-kit status
  provider-kit status --manifest https://api.example.com --json")]
pub struct Status {
    #[command(flatten)]
    project: ProjectArgs,
}

/// Find the mistakes in the config, its schemas and its variables, then show the status
#[derive(Args)]
#[command(after_help = "\
Examples:
  provider-kit check
  provider-kit check --config production.json

It exits with 1 on a mistake. A step that is still to be taken is no mistake.")]
pub struct Check {
    #[command(flatten)]
    project: ProjectArgs,
}

impl Status {
    /// It needs none of the upstream's secrets.
    pub async fn run(self, json: bool) -> Result<()> {
        show(&self.project, read(&self.project)?, json).await
    }
}

impl Check {
    /// Fails on anything that would stop the gateway, but a payee or an address not chosen yet.
    pub async fn run(self, json: bool) -> Result<()> {
        let file = read(&self.project)?;
        if let Some(file) = &file {
            let written = file.written();
            file.resolve(&Overrides {
                base_url: unset(file, &written.base_url).map(|_| "https://example.com".to_owned()),
                pay_to: unset(file, &written.pay_to).map(|_| AccountId([1; 32]).into()),
                rpc_url: self.project.rpc.clone(),
                dev: self.project.dev,
                ..Overrides::default()
            })?;
        }
        show(&self.project, file, json).await
    }
}

fn read(args: &ProjectArgs) -> Result<Option<ConfigFile>> {
    Ok(args.manifest.is_none().then(|| ConfigFile::read(&args.config)).transpose()?)
}

async fn show(args: &ProjectArgs, file: Option<ConfigFile>, json: bool) -> Result<()> {
    let lacks_example = file.as_ref().is_some_and(|file| !has_example(file));
    let (running, stage) = match file {
        Some(file) => {
            let (running, missing) = (running(&file).await?, missing(&file, args));
            let stage = if missing.is_empty() {
                on_chain(&Project::from_config(file, args)?).await?
            } else {
                Stage::Local { missing }
            };
            (running, stage)
        }
        None => {
            let project = Project::load(args).await?;
            (Some(Running::Provider(project.base_url.clone())), on_chain(&project).await?)
        }
    };
    let report =
        Report { next: next::step(args, running.as_ref(), &stage, lacks_example), running, stage };
    if json { print_json(&report) } else { print(report) }
}

/// The variable that `value` names, if it is not set.
fn unset<'a>(file: &ConfigFile, value: &'a str) -> Option<&'a str> {
    let name = value.trim().strip_prefix("env:")?.trim();
    file.environment().get(name).is_none().then_some(name)
}

/// What the owner has to choose before the chain has anything to say.
fn missing(file: &ConfigFile, args: &ProjectArgs) -> Vec<String> {
    let written = file.written();
    let is_local = file.base_url().is_ok_and(|url| Mode::for_url(&url) == Mode::Development);
    let needs_address = is_local && !args.dev && written.dev != Some(true);
    let pay_to = unset(file, &written.pay_to);
    let base_url = unset(file, &written.base_url).or(needs_address.then_some("baseUrl"));
    let pay_to = pay_to.map(|name| format!("{name} to your wallet's G… address"));
    let base_url = base_url.map(|name| format!("{name} to the https:// address that buyers use"));
    pay_to.into_iter().chain(base_url).collect()
}

async fn running(file: &ConfigFile) -> Result<Option<Running>> {
    if let Some(manifest_url) = dev::running(file.path())? {
        return Ok(Some(Running::Dev(manifest_url)));
    }
    let listen = file.listen()?;
    let host = if listen.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { listen.ip() };
    let origin = format!("http://{}", SocketAddr::new(host, listen.port()));
    let request = Request::get(format!("{origin}/healthz")).body(Bytes::new())?;
    let answer = HttpClient::trusted().send(request, LOCAL_HEALTH).await;
    Ok(answer.is_ok_and(|it| it.status().is_success()).then_some(Running::Provider(origin)))
}

async fn on_chain(project: &Project) -> Result<Stage> {
    let registries = project.registries(project.rpc().await?);
    let subject = project.subject();
    let standing = standing(&registries, &project.guarded_http(), &subject).await?;
    let Subject { manifest_url, pay_to, agent_id } = subject;
    Ok(Stage::OnChain { network: project.network, manifest_url, pay_to, agent_id, standing })
}
