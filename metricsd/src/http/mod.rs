//! The HTTP interface. `docs/agent.md` is its reference.

mod body;
mod target;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::http::request::Parts;
use hyper::service::Service;
use hyper::{Method, Request, StatusCode};
use metricsd_config::listener::RouterService;
use metricsd_schemas::record::Format;

use crate::intake::{Accepted, Intake, Payloads, Refusal};
use crate::metrics::METRICS;

/// Serves events itself, since routing costs as much as framing one, and leaves the rest to a router.
#[derive(Clone)]
pub struct Api {
    intake: Arc<Intake>,
    others: RouterService<Router>,
}

impl Api {
    pub fn new(intake: Arc<Intake>, others: Router) -> Self {
        let not_found =
            async || error(StatusCode::NOT_FOUND, "no such path; events go to POST /event/{type}");
        Self { intake, others: RouterService::new(others.fallback(not_found)) }
    }
}

impl Service<Request<Incoming>> for Api {
    type Response = Response;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        if target::type_in_path(request.uri().path()).is_none() {
            return Box::pin(self.others.call(request));
        }
        let intake = self.intake.clone();
        Box::pin(async move { Ok(post_event(&intake, request).await) })
    }
}

async fn post_event(intake: &Intake, request: Request<Incoming>) -> Response {
    let (head, mut body) = request.into_parts();
    if head.method != Method::POST {
        let mut response = error(StatusCode::METHOD_NOT_ALLOWED, "events are sent with POST");
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
        return response;
    }
    match accept(intake, &head, &mut body).await {
        Ok(Accepted { events, first_id: Some(id) }) => {
            json(StatusCode::OK, format!("{{\"accepted\":{events},\"first_id\":\"{id}\"}}\n"))
        }
        Ok(Accepted { first_id: None, .. }) => {
            json(StatusCode::OK, "{\"accepted\":0,\"first_id\":null}\n".into())
        }
        Err(refusal) => {
            Box::pin(body::discard(&head, body)).await;
            let status = StatusCode::from_u16(refusal.status()).expect("a refusal has a valid status");
            METRICS.refused.with_label_values(&[status.as_str()]).inc();
            error(status, &refusal.to_string())
        }
    }
}

async fn accept(intake: &Intake, head: &Parts, body: &mut Incoming) -> Result<Accepted, Refusal> {
    let (bytes, memory) = body::read(intake, body).await?;
    let (mut description, inline_payload) = target::parse(&head.uri, bytes.is_empty())?;
    let bytes = inline_payload.map_or(bytes, Into::into);

    let content_type =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let is_one_of = |names: &[&str]| names.iter().any(|name| media_type.eq_ignore_ascii_case(name));
    if is_one_of(&["application/msgpack", "application/x-msgpack", "application/vnd.msgpack"]) {
        description.format = Format::Msgpack;
    }
    let payloads =
        if is_one_of(&["application/x-ndjson"]) { Payloads::Lines(bytes) } else { Payloads::One(bytes) };
    intake.submit(intake.envelope(description)?, payloads, memory).await
}

fn json(status: StatusCode, text: String) -> Response {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn error(status: StatusCode, cause: &str) -> Response {
    let mut response = json(status, format!("{}\n", serde_json::json!({ "error": cause })));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
