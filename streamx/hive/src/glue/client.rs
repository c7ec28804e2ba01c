//! Glue's protocol: a signed POST of JSON. Its SDK would take longer to build than the rest of streamx.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::identity::Identity;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use aws_types::SdkConfig;
use aws_types::service_config::ServiceConfigKey;
use serde_json::Value;

use crate::catalog::{Failure, Result};

const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Client {
    settings: SdkConfig,
    connector: Connector,
    endpoint: String,
    pub region: String,
    pub credentials: Option<Identity>,
}

struct Reply {
    status: u16,
    error_type: Option<String>,
    body: Option<Value>,
}

impl Client {
    pub async fn new() -> Self {
        let settings = streamx_lake::store::aws_settings().await;
        let region = settings.region().map(ToString::to_string).unwrap_or_default();
        let key =
            ServiceConfigKey::builder().service_id("Glue").env("AWS_ENDPOINT_URL").profile("endpoint_url");
        let configured =
            settings.service_config().zip(key.build().ok()).and_then(|(all, key)| all.load_config(key));
        let endpoint = configured.or(settings.endpoint_url().map(Into::into)).unwrap_or_else(|| {
            format!(
                "https://glue.{region}.amazonaws.com{}",
                if region.starts_with("cn-") { ".cn" } else { "" }
            )
        });
        let endpoint = format!("{}/", endpoint.trim_end_matches('/'));
        let connector = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::Ring)).build();
        Self { settings, connector, endpoint, region, credentials: None }
    }

    pub async fn call(&mut self, action: &str, request: &Value) -> Result<Value> {
        let sent = tokio::time::timeout(TIMEOUT, self.send(action, request.to_string())).await;
        let Reply { status, error_type, body } = sent
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| Failure::Unavailable(format!("{action}: {error:#}")))?;
        let Some(body) = body.filter(Value::is_object) else {
            return Err(Failure::Unavailable(format!("{action}: HTTP status {status}, and no JSON")));
        };
        if status == 200 {
            return Ok(body);
        }
        // In full, a code is `namespace#Code:address`.
        let code = error_type.as_deref().or(body["__type"].as_str()).unwrap_or_default();
        let code = code.split(':').next().and_then(|code| code.rsplit('#').next()).unwrap_or_default();
        // A complaint about a signature goes on to quote the request, with its session token.
        let message =
            body["Message"].as_str().or(body["message"].as_str()).and_then(|text| text.lines().next());
        let failure = match (status, code) {
            (429 | 500.., _) | (_, "ThrottlingException" | "ExpiredTokenException") => Failure::Unavailable,
            (_, "EntityNotFoundException") => Failure::Missing,
            _ => Failure::Refused,
        };
        Err(failure(format!("{action}: {code} (HTTP status {status}): {}", message.unwrap_or_default())))
    }

    async fn send(&mut self, action: &str, body: String) -> anyhow::Result<Reply> {
        let identity = match &self.credentials {
            Some(identity) => identity,
            None => {
                let provider =
                    self.settings.credentials_provider().context("there are no AWS credentials")?;
                self.credentials.insert(provider.provide_credentials().await?.into())
            }
        };
        let target = format!("AWSGlue.{action}");
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
        let signing = SigningParams::builder().identity(identity).region(&self.region).name("glue");
        let signing = signing.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
        let signable = SignableRequest::new(
            "POST",
            &self.endpoint,
            headers.into_iter(),
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (signature, _) = sign(signable, &signing.into())?.into_parts();

        let mut request = hyper::Request::post(&self.endpoint).header("content-length", body.len());
        for (name, value) in headers.into_iter().chain(signature.headers()) {
            request = request.header(name, value);
        }
        let request = HttpRequest::try_from(request.body(SdkBody::from(body))?)?;
        let reply = self.connector.call(request).await?;
        let (status, error_type) =
            (reply.status().as_u16(), reply.headers().get("x-amzn-errortype").map(Into::into));
        let bytes = ByteStream::new(reply.into_body()).collect().await?.into_bytes();
        let body = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).ok();
        Ok(Reply { status, error_type, body })
    }
}
