//! Serving a job's files, from its success until it expires (S8).

use std::{
    io::{self, Seek, SeekFrom},
    ops::Range,
};

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use object_store::{GetOptions, GetResult, GetResultPayload, ObjectStoreExt};
use stellar_agent_protocol::{JobToken, ProblemCode};
use stellar_agent_transport::Causes;
use tokio::{fs::File, io::AsyncReadExt};
use tokio_util::io::ReaderStream;

use super::{FILE, Params, Shared, answer::Rejection, param};
use crate::{FileError, engine::Core, files::key_of, state::Stage, time};

/// Each read of a local file crosses to another thread, and `object_store` reads 8 KiB at a time.
const READ_BYTES: usize = 128 * 1024;

pub(super) async fn download(
    site: Shared,
    path: Params,
    headers: HeaderMap,
) -> Result<Response, Rejection> {
    let core = &site.engine.core;
    let not_found = || Rejection::new(ProblemCode::JobNotFound, "There is no file at this URL.");
    let secret: JobToken = param(&path, FILE).parse().map_err(|_| not_found())?;
    let (_, content_type) = (core.store.find_file(secret.hash()).await?)
        .filter(|(job, _)| job.stage == Stage::Succeeded && !job.is_expired(time::now()))
        .ok_or_else(not_found)?;
    let range = headers.get(header::RANGE).and_then(|range| range.to_str().ok());
    stream(core, &secret, &content_type, range).await.map_err(|error| {
        tracing::error!(error = %Causes(&error), "cannot read a job's file");
        Rejection::unavailable("The provider cannot reach its file store.")
    })
}

async fn stream(
    core: &Core,
    secret: &JobToken,
    content_type: &str,
    range: Option<&str>,
) -> Result<Response, FileError> {
    let (objects, key) = (core.files.objects().await?, key_of(secret.hash()));
    let part = match range {
        Some(range) => one_part(range, objects.head(&key).await?.size),
        None => None,
    };
    let file = objects.get_opts(&key, GetOptions::new().with_range(part.clone())).await?;

    // The content may be a buyer's or an upstream's, and must not run as a page of this origin.
    let is_media = ["image/", "audio/", "video/"].iter().any(|kind| content_type.starts_with(kind));
    let length = (file.range.end - file.range.start).to_string();
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_LENGTH, &length),
        (header::CONTENT_DISPOSITION, if is_media { "inline" } else { "attachment" }),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "private, max-age=300"),
        (header::ACCEPT_RANGES, "bytes"),
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    ];
    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let content_range = part.map(|part| {
        [(
            header::CONTENT_RANGE,
            format!("bytes {}-{}/{}", part.start, part.end - 1, file.meta.size),
        )]
    });
    Ok((status, headers, content_range, body_of(file)?).into_response())
}

fn body_of(GetResult { payload, range, .. }: GetResult) -> io::Result<Body> {
    Ok(match payload {
        GetResultPayload::Stream(stream) => Body::from_stream(stream),
        GetResultPayload::File(mut file, _) => {
            file.seek(SeekFrom::Start(range.start))?;
            let part = File::from_std(file).take(range.end - range.start);
            Body::from_stream(ReaderStream::with_capacity(part, READ_BYTES))
        }
    })
}

/// Players seek with one range. Any other `Range` is ignored, as RFC 9110 allows.
fn one_part(header: &str, size: u64) -> Option<Range<u64>> {
    match http_range_header::parse_range_header(header).ok()?.validate(size).ok()?.as_slice() {
        [part] if size > 0 => Some(*part.start()..part.end() + 1),
        _ => None,
    }
}
