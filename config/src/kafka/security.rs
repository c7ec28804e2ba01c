//! TLS and SASL settings, as librdkafka properties.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::token::TokenSource;
use crate::settings::read_secret;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mechanism {
    Plain,
    #[value(name = "scram-sha-256")]
    ScramSha256,
    #[value(name = "scram-sha-512")]
    ScramSha512,
    Oauthbearer,
    MskIam,
}

/// Not `Debug`: it may hold a password.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Kafka security")]
pub(super) struct Security {
    /// Connect with TLS. Every other setting in this group implies it
    #[arg(long)]
    kafka_tls: bool,
    /// Authorities that sign the brokers' certificates, as PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    kafka_ca_file: Option<PathBuf>,
    /// This client's certificate for mutual TLS, as PEM
    #[arg(long, value_name = "FILE", requires = "kafka_key_file")]
    kafka_cert_file: Option<PathBuf>,
    /// That certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "kafka_cert_file")]
    kafka_key_file: Option<PathBuf>,
    /// How to log in
    #[arg(long, value_name = "MECHANISM", ignore_case = true)]
    kafka_sasl: Option<Mechanism>,
    /// The user, for plain and scram
    #[arg(long, value_name = "NAME", requires = "kafka_sasl")]
    kafka_user: Option<String>,
    /// The user's password. Give it as a variable or in the settings file: others can see a flag
    #[arg(long, value_name = "TEXT", requires = "kafka_user", conflicts_with = "kafka_password_file")]
    kafka_password: Option<String>,
    /// A file that holds the user's password
    #[arg(long, value_name = "FILE", requires = "kafka_user")]
    kafka_password_file: Option<PathBuf>,
    /// For oauthbearer: a file in which another program keeps a fresh token
    #[arg(long, value_name = "FILE", requires = "kafka_sasl", conflicts_with = "kafka_token_command")]
    kafka_token_file: Option<PathBuf>,
    /// For oauthbearer: a shell command that prints a token, or a token endpoint's JSON reply
    #[arg(long, value_name = "COMMAND", requires = "kafka_sasl")]
    kafka_token_command: Option<String>,
}

impl Security {
    pub fn properties(&self) -> Result<Vec<(&'static str, String)>> {
        let mut properties = Vec::new();
        for (property, flag, path) in [
            ("ssl.ca.location", "--kafka-ca-file", &self.kafka_ca_file),
            ("ssl.certificate.location", "--kafka-cert-file", &self.kafka_cert_file),
            ("ssl.key.location", "--kafka-key-file", &self.kafka_key_file),
        ] {
            let Some(path) = path else { continue };
            std::fs::File::open(path).with_context(|| format!("cannot read {} ({flag})", path.display()))?;
            properties.push((property, path.display().to_string()));
        }
        let Some(mechanism) = self.kafka_sasl else {
            if self.kafka_tls || !properties.is_empty() {
                properties.push(("security.protocol", "SSL".into()));
            }
            return Ok(properties);
        };
        let name = match mechanism {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
            Mechanism::Oauthbearer | Mechanism::MskIam => "OAUTHBEARER",
        };
        properties.extend([("security.protocol", "SASL_SSL".into()), ("sasl.mechanisms", name.into())]);
        if name != "OAUTHBEARER" {
            let user = self.kafka_user.clone().with_context(|| format!("SASL {name} needs --kafka-user"))?;
            properties.extend([("sasl.username", user), ("sasl.password", self.password()?)]);
        }
        Ok(properties)
    }

    fn password(&self) -> Result<String> {
        let password = match (&self.kafka_password, &self.kafka_password_file) {
            (Some(password), _) => password.clone(),
            (_, Some(path)) => read_secret(path).context("bad --kafka-password-file")?,
            _ => bail!("--kafka-user needs --kafka-password-file, or the setting kafka_password"),
        };
        ensure!(!password.is_empty() && !password.contains('\0'), "the Kafka password is empty or not text");
        Ok(password)
    }

    #[cfg_attr(not(feature = "msk-iam"), expect(unused_variables))]
    pub fn token_source(&self, brokers: &str) -> Result<Option<TokenSource>> {
        let given = self.kafka_token_file.clone().map(TokenSource::File);
        let given = given.or_else(|| self.kafka_token_command.clone().map(TokenSource::Command));
        match (self.kafka_sasl, given) {
            (Some(Mechanism::Oauthbearer), None) => {
                bail!("--kafka-sasl oauthbearer needs --kafka-token-file or --kafka-token-command")
            }
            (Some(Mechanism::Oauthbearer), given) => Ok(given),
            (_, Some(_)) => bail!("a Kafka token is only used with --kafka-sasl oauthbearer"),
            #[cfg(feature = "msk-iam")]
            (Some(Mechanism::MskIam), _) => Ok(Some(TokenSource::MskIam { brokers: brokers.to_owned() })),
            #[cfg(not(feature = "msk-iam"))]
            (Some(Mechanism::MskIam), _) => {
                bail!("this build lacks --kafka-sasl msk-iam; build with `--features msk-iam`")
            }
            _ => Ok(None),
        }
    }
}
