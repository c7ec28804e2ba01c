//! OAUTHBEARER tokens: where they come from, and when to get the next.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use serde_json::Value;

use crate::settings::read_secret;

/// librdkafka asks again only near the expiry that it is told, even if the broker refuses the token.
const ASK_AGAIN_WITHIN: Duration = Duration::from_secs(30);
const REUSE_AT_MOST: Duration = Duration::from_secs(300);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_TOKEN_BYTES: u64 = 1 << 20;

pub(super) enum TokenSource {
    File(PathBuf),
    Command(String),
    #[cfg(feature = "msk-iam")]
    MskIam {
        brokers: String,
    },
}

#[derive(Clone)]
pub(super) struct Token {
    pub text: String,
    pub expiry: Option<SystemTime>,
}

/// Shared by a program's clients, so that they do not each call the identity provider.
pub(super) struct Tokens {
    source: TokenSource,
    /// The latest token, and until when it is handed out.
    latest: Mutex<Option<(Token, SystemTime)>>,
}

impl Tokens {
    pub fn new(source: TokenSource) -> Self {
        Self { source, latest: Mutex::default() }
    }

    pub fn current(&self) -> Result<OAuthToken> {
        let mut latest = self.latest.lock();
        let (token, _) = match &mut *latest {
            Some(latest) if SystemTime::now() < latest.1 => latest,
            stale => stale.insert(self.fetch().context("cannot get a token for Kafka")?),
        };
        let soon = SystemTime::now() + ASK_AGAIN_WITHIN;
        let lifetime = token.expiry.unwrap_or(soon).min(soon).duration_since(SystemTime::UNIX_EPOCH)?;
        // The broker takes the principal from the token.
        let principal_name = String::new();
        Ok(OAuthToken { token: token.text.clone(), principal_name, lifetime_ms: lifetime.as_millis() as i64 })
    }

    fn fetch(&self) -> Result<(Token, SystemTime)> {
        let (token, reuse) = match &self.source {
            TokenSource::File(path) => (parse(&read_secret(path)?)?, Duration::ZERO),
            TokenSource::Command(command) => (parse(&run(command)?)?, REUSE_AT_MOST),
            #[cfg(feature = "msk-iam")]
            TokenSource::MskIam { brokers } => (super::msk::token(brokers)?, REUSE_AT_MOST),
        };
        let now = SystemTime::now();
        let left = token.expiry.map_or(Ok(ASK_AGAIN_WITHIN), |expiry| expiry.duration_since(now));
        Ok((token, now + reuse.min(left.ok().context("the token has expired")? / 2)))
    }
}

/// Takes a bare token or an OAuth token response. Errors never quote it.
fn parse(text: &str) -> Result<Token> {
    let reply: Value = serde_json::from_str(text).unwrap_or_default();
    let text = match &reply {
        Value::Object(_) => reply["access_token"].as_str().context("the JSON has no access_token")?,
        _ => text.trim(),
    };
    ensure!(!text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic()), "the token is not one word");
    let claims = text.split('.').nth(1).and_then(|claims| URL_SAFE_NO_PAD.decode(claims).ok());
    let claims: Value = claims.and_then(|claims| serde_json::from_slice(&claims).ok()).unwrap_or_default();
    let after = |start: SystemTime, seconds: &Value| {
        start.checked_add(Duration::try_from_secs_f64(seconds.as_f64()?).ok()?)
    };
    let expiry = after(SystemTime::UNIX_EPOCH, &claims["exp"]);
    Ok(Token { text: text.into(), expiry: expiry.or_else(|| after(SystemTime::now(), &reply["expires_in"])) })
}

/// The command's own errors go to this program's standard error.
fn run(command: &str) -> Result<String> {
    let mut child =
        Command::new("sh").args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let (stdout, (done, printed)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
    std::thread::spawn(move || done.send(std::io::read_to_string(stdout.take(MAX_TOKEN_BYTES))));
    let Ok(printed) = printed.recv_timeout(COMMAND_TIMEOUT) else {
        child.kill().and_then(|()| child.wait())?;
        bail!("--kafka-token-command did not end in {COMMAND_TIMEOUT:?}");
    };
    let status = child.wait()?;
    ensure!(status.success(), "--kafka-token-command ended with {status}");
    Ok(printed?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_expiry_comes_from_the_claims_or_the_reply() {
        let jwt = format!("e30.{}.", URL_SAFE_NO_PAD.encode(r#"{"exp":1900000000}"#));
        let expiry = SystemTime::UNIX_EPOCH + Duration::from_secs(1_900_000_000);
        assert_eq!(parse(&format!("{jwt}\r\n")).unwrap().expiry, Some(expiry));
        let opaque = parse(r#"{"access_token":"abc","expires_in":60}"#).unwrap();
        assert!(opaque.text == "abc" && opaque.expiry > Some(SystemTime::now()));
        assert_eq!(parse("abc").unwrap().expiry, None);
    }

    #[test]
    fn failures_are_named_without_quoting_the_output() {
        for (command, cause) in [
            ("echo hunter2; exit 3", "exit status: 3"),
            ("echo hunter2 hunter2", "not one word"),
            (r#"echo '{"error":"hunter2"}'"#, "no access_token"),
            (r#"echo '{"access_token":"hunter2","expires_in":0}'"#, "expired"),
        ] {
            let error = Tokens::new(TokenSource::Command(command.into())).current().err().unwrap();
            let message = format!("{error:#}");
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
