//! `/v1/files`.

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::BytesMut;
use futures_util::stream;
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use serde_json::json;
use skillcell_contract::Error;
use skillcell_contract::text::ESCAPED_IN_URL;
use tokio::io::AsyncReadExt;

use super::answer::{self, Failure};
use super::{Shared, blocking, body};
use crate::Caller;

/// Each piece costs a trip to another thread.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Below {
    #[serde(default)]
    folder: String,
}

pub(super) async fn list(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Query(Below { folder }): Query<Below>,
) -> Result<Response, Failure> {
    let list = move || {
        let (files, is_complete) = server.gateway.files.list(&caller, &folder)?;
        Ok(answer::ok(&json!({ "files": files, "truncated": !is_complete })))
    };
    Ok(blocking(list).await?)
}

pub(super) async fn upload(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
    request: Request,
) -> Result<Response, Failure> {
    let length = body::announced_length(request.headers())?;
    if request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/form-data")) {
        let error =
            crate::util::invalid("the body must be the file itself, not a form").with_hint("Use `curl -T FILE`.");
        return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    let (gateway, owner) = (std::sync::Arc::clone(&server.gateway), caller.clone());
    let mut upload = blocking(move || gateway.files.start_upload(&owner, &path, length)).await?;
    let (mut chunks, mut piece) = (request.into_body().into_data_stream(), Vec::new());
    while let Some(chunk) = body::next_chunk(&mut chunks).await? {
        piece.extend_from_slice(&chunk);
        if piece.len() >= PIECE_BYTES {
            let piece = std::mem::take(&mut piece);
            upload = blocking(move || upload.write(&piece).map(|()| upload)).await?;
        }
    }
    let finish = move || upload.write(&piece).and_then(|()| server.gateway.files.finish_upload(&caller, upload));
    let (file, replaced) = blocking(finish).await?;
    Ok(answer::json(if replaced { StatusCode::OK } else { StatusCode::CREATED }, &file))
}

pub(super) async fn download(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
) -> Result<Response, Failure> {
    let name = path.rsplit('/').next().unwrap_or_default().to_owned();
    attachment(&name, blocking(move || server.gateway.files.read(&caller, &path)).await?)
}

pub(super) fn attachment(name: &str, file: std::fs::File) -> Result<Response, Failure> {
    let name = utf8_percent_encode(name, ESCAPED_IN_URL);
    let length = file.metadata().map_err(|error| Error::unexpected("read the file", error))?.len();
    let pieces = stream::try_unfold(tokio::fs::File::from_std(file).take(length), async |mut file| {
        let mut piece = BytesMut::with_capacity(PIECE_BYTES);
        file.read_buf(&mut piece).await.map(|read| (read > 0).then(|| (piece.freeze(), file)))
    });
    // Someone else wrote it, so no browser may run it with this site's rights.
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".to_owned()),
        (CACHE_CONTROL, "no-store".to_owned()),
        (CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

pub(super) async fn delete(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
) -> Result<StatusCode, Failure> {
    blocking(move || server.gateway.files.delete(&caller, &path)).await?;
    Ok(StatusCode::NO_CONTENT)
}
