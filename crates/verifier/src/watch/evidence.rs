//! The folder of receipts and badges. Each file is named by its receipt's hash, and never changes.

use std::io;
use std::path::PathBuf;

use stellar_agent_protocol::{Digest, Hashed, VerificationReceipt};
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;

use crate::Badge;

#[derive(Debug)]
pub(super) struct Evidence(PathBuf);

impl Evidence {
    pub async fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder).await?;
        Ok(Self(folder))
    }

    /// Returns once the files would survive a power cut: the chain is about to link to them.
    pub async fn write(
        &self,
        receipt: &Hashed<VerificationReceipt>,
        badges: &[Badge],
    ) -> io::Result<()> {
        let hash = receipt.hash();
        self.write_once(&format!("{hash}.json"), receipt.canonical()).await?;
        for badge in badges {
            self.write_once(&badge.file_name(hash), badge.svg(receipt).as_bytes()).await?;
        }
        #[cfg(unix)]
        File::open(&self.0).await?.sync_all().await?;
        Ok(())
    }

    async fn write_once(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.0.join(name);
        if fs::try_exists(&path).await? {
            return Ok(());
        }
        let partial = path.with_added_extension("part");
        let mut file = File::create(&partial).await?;
        file.write_all(bytes).await?;
        file.flush().await?;
        file.sync_all().await?;
        fs::rename(partial, path).await
    }

    pub async fn receipt_bytes(&self, hash: Digest) -> io::Result<Vec<u8>> {
        let bytes = fs::read(self.0.join(format!("{hash}.json"))).await?;
        if Digest::of(&bytes) != hash {
            return Err(io::Error::other(format!(
                "{hash}.json was changed; restore it from a backup"
            )));
        }
        Ok(bytes)
    }

    pub async fn receipt(&self, hash: Digest) -> io::Result<Hashed<VerificationReceipt>> {
        Hashed::read(&self.receipt_bytes(hash).await?).map_err(io::Error::other)
    }

    pub async fn badge(&self, hash: Digest, badge: Badge) -> io::Result<Vec<u8>> {
        fs::read(self.0.join(badge.file_name(hash))).await
    }
}
