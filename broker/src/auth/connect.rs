//! Opening a connection to another server.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Connected {
    pub stream: Either<TcpStream, TlsStream<TcpStream>>,
    /// This machine's end of the connection.
    pub local_ip: IpAddr,
}

/// The connection is plain TCP if `tls` is absent.
pub(crate) async fn connect(
    address: impl ToSocketAddrs,
    tls: Option<&TlsConnector>,
) -> io::Result<Connected> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    stream.set_nodelay(true)?;
    let local_ip = stream.local_addr()?.ip();
    let Some(tls) = tls else { return Ok(Connected { stream: Either::Left(stream), local_ip }) };
    let handshake = tls.connect(stream.peer_addr()?.ip().into(), stream);
    let stream = timeout(CONNECT_TIMEOUT, handshake).await?.map_err(|cause| {
        io::Error::new(cause.kind(), format!("the TLS handshake failed: {cause}"))
    })?;
    Ok(Connected { stream: Either::Right(stream), local_ip })
}
