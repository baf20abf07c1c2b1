//! `stellar-facilitator`: an x402 facilitator that needs one funded key.

mod arguments;
mod folder;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::Parser;
use serde_json::{Value, json};
use stellar_agent_chain::{Rpc, local_devnet};
use stellar_agent_facilitator::provision::{Cost, Provisioner, channel_keys};
use stellar_agent_facilitator::{Access, ApiKeys, Facilitator};
use stellar_agent_protocol::{AccountId, Network};
use stellar_agent_transport::cli::{self, UsageError};
use stellar_agent_transport::{Server, shutdown_signal};
use tokio_util::sync::CancellationToken;

use crate::arguments::{Arguments, Command, Common, Serve};
use crate::folder::DataFolder;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    cli::init_logging("info");
    cli::exit_code(run(arguments).await)
}

async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let output = Output { json: arguments.json };
    match &arguments.command {
        None => serve(&arguments.common, &arguments.serve, output).await,
        Some(Command::Merge(common)) => merge(common, output).await,
        Some(Command::NewKey) => {
            let key = ApiKeys::generate();
            Ok(output.print(&key, &json!({ "key": key }))?)
        }
        Some(Command::Completions(completions)) => Ok(completions.print::<Arguments>()?),
    }
}

async fn serve(common: &Common, flags: &Serve, output: Output) -> anyhow::Result<()> {
    // Whatever can be found wrong for free is found before any XLM moves.
    let source = common.source()?;
    let (account, network) = (source.account(), common.network);
    let access = flags.access(common.dev)?;
    let mut settings = flags.settings();
    settings.check().map_err(UsageError::new)?;
    let rpc = connect(common).await?;
    let folder = DataFolder::lock(&common.data)?;
    settings.store = folder.store.clone();
    let server = Server::bind(flags.address(common.dev), flags.tls.files()).await?;
    flags.metrics.start().await?;

    let channels = channel_keys(&source, network, flags.channels);
    let provisioner = Provisioner::new(rpc.clone(), source.clone()).await?;
    let cost = provisioner.cost(&channels).await?;
    if cost.channels > 0 {
        agree_to(cost, account, network == Network::Pubnet && !flags.yes)?;
    }

    let stop = CancellationToken::new();
    let (signal, stopper) = (shutdown_signal(), stop.clone());
    tokio::spawn(async move {
        signal.await;
        stopper.cancel();
    });
    let start = async move {
        if cost.channels > 0 {
            provisioner.create(&channels).await.context("cannot create the channel accounts")?;
        }
        anyhow::Ok(Facilitator::start(rpc, source, channels, settings).await?)
    };
    let Some(facilitator) = stop.run_until_cancelled(start).await.transpose()? else {
        return Ok(());
    };

    let (url, channels) = (server.url(), flags.channels);
    if matches!(access, Access::Open) && !server.local_addr().ip().is_loopback() {
        tracing::warn!("anyone who can reach {url} can spend your daily budget of fees");
    }
    output.print(
        &format!("Listening on {url}, with {channels} channels on {network}; {account} pays"),
        &json!({ "listening": url, "network": network, "source": account, "channels": channels }),
    )?;
    tokio::join!(server.serve(facilitator.router_with(access), stop.cancelled()), async {
        stop.cancelled().await;
        facilitator.shutdown().await;
    });
    Ok(())
}

async fn merge(common: &Common, output: Output) -> anyhow::Result<()> {
    let source = common.source()?;
    let account = source.account();
    ensure!(
        common.data.is_dir(),
        "there is no folder {}; pass the --data that the facilitator ran with, so that no \
         settlement is cut short",
        common.data.display()
    );
    let folder = DataFolder::lock(&common.data)?;
    let unresolved = stellar_agent_facilitator::store::unresolved(&folder.store).await?;
    ensure!(
        unresolved == 0,
        "settlements may still land ({unresolved}); run the facilitator until /healthz shows \
         every channel free, stop it, and merge then"
    );

    let provisioner = Provisioner::new(connect(common).await?, source).await?;
    let merged = provisioner.merge_all().await.context("cannot merge the channel accounts")?;
    let (channels, returned) = (merged.channels, merged.returned);
    Ok(output.print(
        &format!("Merged {channels} channels, and returned {returned} to {account}"),
        &json!({ "merged": channels, "returnedStroops": returned.0, "source": account }),
    )?)
}

async fn connect(common: &Common) -> anyhow::Result<Rpc> {
    let given = common.rpc.iter().map(|url| url.trim().to_owned());
    let mut urls: Vec<_> = given.filter(|url| !url.is_empty()).collect();
    if urls.is_empty() {
        urls.push(default_rpc_url(common).await?);
    }
    let rpc = Rpc::connect_all(urls, common.network).await;
    rpc.context("cannot use the Stellar RPC; check --rpc or STELLAR_RPC_URL, and --network")
}

async fn default_rpc_url(common: &Common) -> Result<String, UsageError> {
    let network = common.network;
    if common.dev
        && let Some(origin) = local_devnet(network).await
    {
        tracing::info!("no RPC was given; using the devnet at {origin}");
        return Ok(format!("{origin}/rpc"));
    }
    let url = network.default_rpc_url();
    let url = url.ok_or_else(|| UsageError::new(format!("{network} needs --rpc URL")))?;
    tracing::info!("no RPC was given; using {url}");
    Ok(url.to_owned())
}

/// Shows the cost, and gets a yes if one is needed.
fn agree_to(cost: Cost, source: AccountId, must_ask: bool) -> anyhow::Result<()> {
    let Cost { channels, reserve, max_fees } = cost;
    let mut stderr = io::stderr();
    writeln!(
        stderr,
        "Creating {channels} channel accounts takes {reserve} from {source}, which `merge` \
         returns, and at most {max_fees} in fees."
    )?;
    if !must_ask {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        bail!("nothing was spent: on pubnet, agree in a terminal or pass --yes");
    }
    write!(stderr, "This is real XLM. Go on? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "declined; nothing was spent");
    Ok(())
}

#[derive(Clone, Copy)]
struct Output {
    json: bool,
}

impl Output {
    fn print(self, text: &str, json: &Value) -> io::Result<()> {
        if self.json { writeln!(io::stdout(), "{json}") } else { writeln!(io::stdout(), "{text}") }
    }
}
