use std::{error::Error, net::IpAddr, sync::Arc, time::Duration};

use deadpool_postgres::{Manager, Pool, Runtime};
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

/// In each of the two pools. Ten processes then fit PostgreSQL's default limit of 100.
const CONNECTIONS: usize = 4;
/// For a free connection, and for making a new one.
const CONNECTION_WAIT: Duration = Duration::from_secs(5);

type Cause = Box<dyn Error + Send + Sync>;

pub(super) fn pools(url: &str) -> Result<[Pool; 2], Cause> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err("the URL must start with postgres://; for SQLite, give a plain path".into());
    }
    // Certificates are always verified, so libpq's stricter modes mean `require` here.
    let url = (url.replace("sslmode=verify-full", "sslmode=require"))
        .replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = url.parse()?;
    if config.get_ssl_mode() == SslMode::Prefer && config.get_hosts().iter().all(is_local) {
        config.ssl_mode(SslMode::Disable);
    }
    let tls = tls(config.get_ssl_mode())?;
    let pool = || {
        Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(CONNECTIONS)
            .wait_timeout(Some(CONNECTION_WAIT))
            .create_timeout(Some(CONNECTION_WAIT))
            .runtime(Runtime::Tokio1)
            .build()
    };
    Ok([pool()?, pool()?])
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

fn tls(mode: SslMode) -> Result<MakeRustlsConnect, Cause> {
    let mut roots = RootCertStore::empty();
    if mode != SslMode::Disable {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let config = ClientConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ))
    .with_safe_default_protocol_versions()?
    .with_root_certificates(roots)
    .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}
