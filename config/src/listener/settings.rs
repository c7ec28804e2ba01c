use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// What every listener of a process shares.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Listeners")]
pub struct ListenerSettings {
    /// The token that callers must show. Other users can see flags, so prefer the variable or a file
    #[arg(long, value_name = "TOKEN")]
    pub(super) token: Option<String>,
    /// A file of tokens, one a line, any of which lets a caller in
    #[arg(long, value_name = "FILE")]
    pub(super) token_file: Option<PathBuf>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE")]
    pub(super) listen_cert: Option<PathBuf>,
    /// The certificate's PEM private key [default: in the --listen-cert file]
    #[arg(long, value_name = "FILE", requires = "listen_cert")]
    pub(super) listen_key: Option<PathBuf>,
    /// Let in callers whose certificate one of these PEM authorities signed
    #[arg(long, value_name = "FILE", requires = "listen_cert")]
    pub(super) listen_client_ca: Option<PathBuf>,
    /// Listen beyond loopback, and under any host name, with neither token nor client certificates
    #[arg(long)]
    pub(super) allow_unauthenticated: bool,
    /// The most connections to a listener; past it, the one quiet for longest is closed
    #[arg(long, default_value = "4096", value_name = "COUNT")]
    pub(super) max_connections: NonZeroUsize,
}

impl fmt::Debug for ListenerSettings {
    /// Keeps the token out of logs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListenerSettings").finish_non_exhaustive()
    }
}
