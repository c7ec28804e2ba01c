//! Reads a request's body within the limits on size, memory and time.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use metricsd_schemas::MAX_PAYLOAD_BYTES;

use crate::intake::{Intake, Refusal, Share};

pub(super) async fn read(intake: &Intake, body: &mut Incoming) -> Result<(Bytes, Share), Refusal> {
    let announced = body.size_hint().lower();
    if announced > MAX_PAYLOAD_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    let announced = announced as usize;
    let (mut arrival, mut gathered) = (intake.arrival(), Vec::new());
    while let Some(frame) = arrival.in_time(body.frame()).await? {
        let frame = frame.map_err(|e| Refusal::Invalid(format!("the request body is incomplete: {e}")))?;
        let chunk = frame.into_data().unwrap_or_default();
        if announced > 0 && chunk.len() == announced {
            return Ok((chunk, arrival.finish(announced).await?));
        }
        let total = gathered.len() + chunk.len();
        if total > MAX_PAYLOAD_BYTES {
            return Err(Refusal::TooLarge);
        }
        arrival.grow_to(total).await?;
        if total > gathered.capacity() {
            // The announced length spares copies, but is believed only in step with what has come.
            gathered.reserve(announced.clamp(total, total * 64) - gathered.len());
        }
        gathered.extend_from_slice(&chunk);
    }
    let share = arrival.finish(gathered.len()).await?;
    Ok((gathered.into(), share))
}
