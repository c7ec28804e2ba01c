//! Amazon MSK's IAM login: the OAUTHBEARER token is a presigned `kafka-cluster:Connect` URL.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use aws_config::{BehaviorVersion, ConfigLoader};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::token::Token;

const LIFETIME: Duration = Duration::from_secs(900);

pub(super) fn token(brokers: &str) -> Result<Token> {
    // The caller's thread may already be inside a runtime.
    let account = std::thread::scope(|scope| scope.spawn(account).join().expect("a panic ends the process"));
    let (credentials, configured) = account?;
    let region = region_in(brokers).or(configured.as_deref()).context("set AWS_REGION to the cluster's")?;
    presign(credentials, region, SystemTime::now())
}

/// Credentials and region, by the standard AWS chain.
fn account() -> Result<(Credentials, Option<String>)> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let tls = Provider::Rustls(CryptoMode::Ring);
        let loader = ConfigLoader::default().behavior_version(BehaviorVersion::latest());
        let https = aws_smithy_http_client::Builder::new().tls_provider(tls).build_https();
        let settings = loader.http_client(https).load().await;
        let provider = settings.credentials_provider().context("there are no AWS credentials")?;
        Ok((provider.provide_credentials().await?, settings.region().map(ToString::to_string)))
    })
}

/// MSK's host names end in `<region>.amazonaws.com`, which may not be this machine's region.
fn region_in(brokers: &str) -> Option<&str> {
    brokers.split_once(".amazonaws.com")?.0.rsplit('.').next()
}

fn presign(credentials: Credentials, region: &str, now: SystemTime) -> Result<Token> {
    let expiry = credentials.expiry().unwrap_or(now + LIFETIME).min(now + LIFETIME);
    let mut settings = SigningSettings::default();
    (settings.signature_location, settings.expires_in) = (SignatureLocation::QueryParams, Some(LIFETIME));
    let identity = credentials.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name("kafka-cluster");
    let parameters = parameters.time(now).settings(settings).build()?.into();
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let request = SignableRequest::new("GET", &url, std::iter::empty(), SignableBody::Bytes(b""))?;
    let mut signed = hyper::Request::get(&url).body(())?;
    sign(request, &parameters)?.into_parts().0.apply_to_request_http1x(&mut signed);
    let text = URL_SAFE_NO_PAD.encode(format!("{}&User-Agent=metricsd", signed.uri()));
    Ok(Token { text, expiry: Some(expiry) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_the_one_that_botocore_makes() {
        let region = region_in("b-1.demo.c2.kafka.eu-west-1.amazonaws.com:9098").unwrap();
        let credentials = Credentials::new("key", "secret", Some("se/ss+ion=".into()), None, "test");
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        let url = URL_SAFE_NO_PAD.decode(presign(credentials, region, now).unwrap().text).unwrap();
        let url = String::from_utf8(url).unwrap();
        let signature = "ece15301b8b5d7ad7a44507bacdbc82783e0a46970a9855262e3216d0ebf5494";
        assert!(url.contains(&format!("&X-Amz-Signature={signature}&")), "{url}");
    }
}
