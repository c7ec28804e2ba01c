//! Reads a request's body within the limits on size, memory and time.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::EXPECT;
use hyper::http::request::Parts;
use metricsd_schemas::MAX_PAYLOAD_BYTES;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use crate::intake::{Intake, Refusal};

const STALL_LIMIT: Duration = Duration::from_secs(30);
const DISCARD_FOR: Duration = Duration::from_secs(2);

pub(super) async fn read(
    intake: &Intake,
    body: &mut Incoming,
) -> Result<(Bytes, OwnedSemaphorePermit), Refusal> {
    let announced = body.size_hint().lower();
    if announced > MAX_PAYLOAD_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    let announced = announced as usize;
    let mut memory = intake.reserve(announced).await?;
    let mut gathered = Vec::new();
    while let Some(chunk) = next_chunk(body).await? {
        if announced > 0 && chunk.len() == announced {
            return Ok((chunk, memory));
        }
        let total = gathered.len() + chunk.len();
        if total > MAX_PAYLOAD_BYTES {
            return Err(Refusal::TooLarge);
        }
        if total > memory.num_permits() {
            memory.merge(intake.reserve(total - memory.num_permits()).await?);
        }
        gathered.reserve(announced.max(total) - gathered.len());
        gathered.extend_from_slice(&chunk);
    }
    Ok((gathered.into(), memory))
}

async fn next_chunk(body: &mut Incoming) -> Result<Option<Bytes>, Refusal> {
    match timeout(STALL_LIMIT, body.frame()).await {
        Ok(None) => Ok(None),
        Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
        Ok(Some(Err(error))) => Err(Refusal::Invalid(format!("the request body is incomplete: {error}"))),
        Err(_) => Err(Refusal::Invalid(format!("no more of the request body came for {STALL_LIMIT:?}"))),
    }
}

/// Reads past a refused body: a client that is still sending would see a reset, not the reason.
pub(super) async fn discard(head: &Parts, mut body: Incoming) {
    if !head.headers.contains_key(EXPECT) {
        let _ = timeout(DISCARD_FOR, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
}
