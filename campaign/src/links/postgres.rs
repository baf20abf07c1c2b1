//! The link to PostgreSQL. TCP repeats nothing, so here bytes are only late, or the connection
//! breaks: before a `COMMIT` arrives, or before its answer does.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use url::Url;

use crate::evidence::Harm;
use crate::run::Run;
use crate::schedule::{Fault, Weather, dice};

const DEFAULT_PORT: u16 = 5432;
/// A job takes dozens of packets, so only one in this many is exposed to the weather.
const EXPOSED_ONE_IN: u8 = 10;

/// Gives `database`'s URL by way of a new proxy.
pub async fn open(run: &Arc<Run>, seller: &'static str, database: &Url) -> Result<Url> {
    let host = database.host_str().context("the PostgreSQL URL names no host")?;
    let server = format!("{host}:{}", database.port().unwrap_or(DEFAULT_PORT));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut url = database.clone();
    url.set_host(Some("127.0.0.1"))?;
    url.set_port(Some(listener.local_addr()?.port())).ok().context("the URL takes no port")?;
    let shared = run.clone();
    run.spawn(async move {
        for number in 0.. {
            let Ok((client, _)) = listener.accept().await else { break };
            let (run, server) = (shared.clone(), server.clone());
            shared.spawn(async move { drop(relay(&run, seller, client, &server, number).await) });
        }
    });
    Ok(url)
}

async fn relay(
    run: &Run,
    seller: &str,
    mut client: TcpStream,
    server: &str,
    number: u64,
) -> Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut dice = dice(run.options.seed, "postgres", number);
    tokio::select! {
        ended = pump(run, seller, from_client, to_server, dice.fork()) => ended,
        ended = pump(run, seller, from_server, to_client, dice) => ended,
    }
}

async fn pump(
    run: &Run,
    seller: &str,
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut dice: Rng,
) -> Result<()> {
    let mut packet = Vec::with_capacity(16 * 1024);
    while from.read_buf(&mut packet).await? > 0 {
        let weather = Weather::at(run.options.seed, "postgres weather", run.storm_age());
        match weather.fault(&mut dice).filter(|_| dice.u8(..EXPOSED_ONE_IN) == 0) {
            None | Some(Fault::Repeat(_)) => {}
            Some(Fault::DelayRequest(wait) | Fault::DelayAnswer(wait)) => {
                run.befall(seller, None, Harm::DatabaseLink, wait);
                sleep(wait).await;
            }
            Some(_) => {
                run.count("PostgreSQL connections broken");
                run.befall(seller, None, Harm::DatabaseLink, Duration::ZERO);
                bail!("broken");
            }
        }
        to.write_all(&packet).await?;
        packet.clear();
    }
    Ok(())
}
