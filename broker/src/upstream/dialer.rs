//! Opening connections to Apache's servers.

use std::time::Duration;

use graymq_remoting::client::Client;
use graymq_remoting::connection::Config;
use graymq_remoting::signature::Credentials;
use tokio_rustls::TlsConnector;

use crate::auth::connect::{Connected, connect};
use crate::error::Error;

/// How long one of the gateway's own requests may take.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Dialer {
    pub tls: Option<TlsConnector>,
    /// The account for the gateway's own requests.
    pub account: Option<Credentials>,
}

impl Dialer {
    pub async fn stream(&self, address: &str) -> Result<Connected, Error> {
        let connected = connect(address, self.tls.as_ref()).await;
        connected.map_err(|cause| Error::Upstream(format!("cannot connect to {address}: {cause}")))
    }

    /// A connection for the gateway's own requests.
    pub async fn client(&self, address: &str) -> Result<Client, Error> {
        // Many of Apache's 4.x servers are older than the language code for Rust.
        let config = Config { language: Config::default().language, ..Config::client() };
        let (client, _) = Client::over(self.stream(address).await?.stream, config);
        let client = client.with_timeout(TIMEOUT);
        Ok(self.account.iter().cloned().fold(client, |client, keys| client.with_credentials(keys)))
    }
}
