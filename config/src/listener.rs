//! HTTP listeners that finish their requests before they stop.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::response::Response;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::Service;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
pub use hyper_util::service::TowerToHyperService as RouterService;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::logs::Outage;

/// Longer than Trino's own minute, so that the client is the one to close an idle connection.
const IDLE_LIMIT: Duration = Duration::from_secs(75);
const STOP_GRACE: Duration = Duration::from_secs(5);

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    /// `flag` is the setting that a user would change if the address is taken.
    pub async fn bind(address: &str, flag: &str) -> Result<Self> {
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address} ({flag})"))?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub async fn serve<S>(self, service: S, stop: CancellationToken)
    where
        S: Service<Request<Incoming>, Response = Response, Error = Infallible> + Clone + Send + 'static,
        S::Future: Send,
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT).writev(false);
        let connections = GracefulShutdown::new();
        let outage = Outage::new(format!("accepting connections on {}", self.address));
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok((socket, _)) => {
                    outage.succeeded();
                    let _ = socket.set_nodelay(true);
                    tokio::spawn(
                        connections.watch(http.serve_connection(TokioIo::new(socket), service.clone())),
                    );
                }
                Err(error) => {
                    outage.failed(error);
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        let _ = tokio::time::timeout(STOP_GRACE, connections.shutdown()).await;
    }
}
