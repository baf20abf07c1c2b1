use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::ServerError;
use crate::BoxError;

/// A server's certificate and key, read once when it binds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    /// The PEM certificate chain, the server's own certificate first.
    pub cert: PathBuf,
    /// The PEM private key.
    pub key: PathBuf,
}

impl TlsFiles {
    pub(super) async fn acceptor(self) -> Result<TlsAcceptor, ServerError> {
        let chain = self.chain().await;
        let chain =
            chain.map_err(|source| ServerError::Certificate { path: self.cert.clone(), source })?;
        let config = self.config(chain).await;
        let config = config.map_err(|source| ServerError::Key { path: self.key, source })?;
        Ok(Arc::new(config).into())
    }

    async fn chain(&self) -> Result<Vec<CertificateDer<'static>>, BoxError> {
        let pem = tokio::fs::read(&self.cert).await?;
        let chain = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>()?;
        if chain.is_empty() { Err(pem::Error::NoItemsFound.into()) } else { Ok(chain) }
    }

    async fn config(&self, chain: Vec<CertificateDer<'static>>) -> Result<ServerConfig, BoxError> {
        // The parser's errors quote the line they stumbled on, which here would be secret.
        let key = PrivateKeyDer::from_pem_slice(&tokio::fs::read(&self.key).await?)
            .map_err(|_| "it holds no unencrypted PKCS#8, PKCS#1 or SEC1 key")?;
        // Named, because the default is ambiguous once another crate enables a second provider.
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }
}
