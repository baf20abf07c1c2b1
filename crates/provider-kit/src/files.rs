//! Files that handlers return, kept outside the job store.

use std::{
    error::Error,
    fs::DirBuilder,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::http::HeaderValue;
use futures_util::future::try_join_all;
use object_store::{
    ObjectStore, ObjectStoreExt, buffered::BufWriter, local::LocalFileSystem, memory::InMemory,
    path::Path as Key,
};
use stellar_agent_database::{DatabaseError, Location};
use stellar_agent_protocol::{Digest, JobToken, TokenHash};
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    sync::OnceCell,
};

use crate::{Settings, state::Record, store::Store};

/// Parts of 10 MiB in flight for one upload.
const UPLOAD_CONCURRENCY: usize = 2;
const DELETE_BATCH: u32 = 32;
/// What file systems allow.
const MAX_NAME_BYTES: usize = 255;

/// Where files are kept. Every process on one job store must name the same place.
///
/// Text converts into [`S3`](Self::S3) if it has a scheme, and into a folder otherwise.
#[derive(Clone, Debug)]
pub enum FileLocation {
    /// A folder, created if it is missing.
    Folder(PathBuf),
    /// `s3://bucket/prefix`. Credentials, region and endpoint come from the `AWS_…` variables.
    S3(String),
    /// Any store of the [`object_store`] crate.
    Store(Arc<dyn ObjectStore>),
}

impl From<&str> for FileLocation {
    fn from(text: &str) -> Self {
        if text.contains("://") { Self::S3(text.into()) } else { Self::Folder(text.into()) }
    }
}

impl From<PathBuf> for FileLocation {
    fn from(folder: PathBuf) -> Self {
        Self::Folder(folder)
    }
}

/// Why a file was not saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The jobs are in PostgreSQL, and no place for files was named.
    #[error("no file store is set; name a shared folder or an s3:// bucket (JOB_FILES)")]
    NoStore,
    /// The name, content type or location is not usable.
    #[error("{0}")]
    Invalid(&'static str),
    /// The content could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file store failed.
    #[error(transparent)]
    Store(#[from] object_store::Error),
    /// The job store failed.
    #[error(transparent)]
    Database(#[from] DatabaseError),
}

pub(crate) struct Files {
    location: Option<FileLocation>,
    /// Opened on first use, so that a provider without files leaves no folder behind.
    objects: OnceCell<Arc<dyn ObjectStore>>,
    jobs: Store,
}

impl Files {
    /// A place that the seller named is tried now, not in the first paid job.
    pub async fn open(settings: &Settings, jobs: Store) -> Result<Self, FileError> {
        let location = settings.files.clone().or_else(|| match &settings.database {
            Location::Memory => Some(FileLocation::Store(Arc::new(InMemory::new()))),
            Location::File(path) => Some(path.with_added_extension("files").into()),
            Location::Url(_) => None,
        });
        let files = Self { location, objects: OnceCell::new(), jobs };
        if settings.files.is_some() {
            let (objects, probe) = (files.objects().await?, key_of(JobToken::random().hash()));
            objects.put(&probe, "probe".into()).await?;
            objects.delete(&probe).await?;
        }
        Ok(files)
    }

    pub async fn objects(&self) -> Result<&Arc<dyn ObjectStore>, FileError> {
        let open = async || match self.location.as_ref().ok_or(FileError::NoStore)? {
            FileLocation::Folder(folder) => open_folder(folder),
            FileLocation::S3(url) => open_s3(url),
            FileLocation::Store(store) => Ok(store.clone()),
        };
        self.objects.get_or_try_init(open).await
    }

    pub async fn save(
        &self,
        job: &Record,
        name: &str,
        content_type: &str,
        mut content: impl AsyncRead + Unpin,
    ) -> Result<String, FileError> {
        if !content_type.contains('/') || HeaderValue::try_from(content_type).is_err() {
            return Err(FileError::Invalid("a content type looks like image/png"));
        }
        let secret = JobToken::random();
        let url = file_url(&job.terms.base_url, &secret, name)
            .ok_or(FileError::Invalid("a file needs a name of 1 to 255 bytes, such as cat.png"))?;
        let objects = self.objects().await?.clone();
        // The row comes first, so that a crash leaves no file that expiry would miss.
        self.jobs.add_file(job.seq, secret.hash(), content_type.to_owned()).await?;

        let mut upload =
            BufWriter::new(objects, key_of(secret.hash())).with_max_concurrency(UPLOAD_CONCURRENCY);
        if let Err(error) = tokio::io::copy(&mut content, &mut upload).await {
            let _ = upload.abort().await;
            return Err(error.into());
        }
        upload.shutdown().await?;
        Ok(url)
    }

    pub async fn delete_expired(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        while self.location.is_some() {
            let expired = self.jobs.expired_files(DELETE_BATCH).await?;
            if expired.is_empty() {
                break;
            }
            try_join_all(expired.into_iter().map(|key| self.delete(key))).await?;
        }
        Ok(())
    }

    async fn delete(&self, key: TokenHash) -> Result<(), FileError> {
        match self.objects().await?.delete(&key_of(key)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => {
                Ok(self.jobs.forget_file(key).await?)
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Neither the file store nor the job store holds the secret that opens a file.
pub(crate) fn key_of(secret_hash: TokenHash) -> Key {
    Digest(secret_hash.0).to_string().into()
}

fn file_url(base_url: &str, secret: &JobToken, name: &str) -> Option<String> {
    // A URL parser drops these names, and control characters.
    let name = name.replace(char::is_control, "_");
    if matches!(name.as_str(), "" | "." | "..") || name.len() > MAX_NAME_BYTES {
        return None;
    }
    let mut url = url::Url::parse(base_url).ok()?;
    url.path_segments_mut().ok()?.pop_if_empty().extend(["files", secret.expose(), &name]);
    Some(url.into())
}

fn open_folder(folder: &Path) -> Result<Arc<dyn ObjectStore>, FileError> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    Ok(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true)))
}

#[cfg(feature = "s3")]
fn open_s3(url: &str) -> Result<Arc<dyn ObjectStore>, FileError> {
    use object_store::{aws::AmazonS3Builder, prefix::PrefixStore};

    let path =
        url.strip_prefix("s3://").ok_or(FileError::Invalid("a bucket is s3://name/prefix"))?;
    let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
    let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).build()?;
    Ok(Arc::new(PrefixStore::new(bucket, prefix)))
}

#[cfg(not(feature = "s3"))]
fn open_s3(_url: &str) -> Result<Arc<dyn ObjectStore>, FileError> {
    Err(FileError::Invalid("this program was built without the `s3` feature"))
}
