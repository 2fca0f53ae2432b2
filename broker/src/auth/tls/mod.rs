//! TLS for the remoting ports, and for the connections that graymq opens to name servers and to
//! PostgreSQL.

mod certificate;
mod client;
mod error;
mod pem;
mod pem_file;
mod server;
#[cfg(test)]
mod tests;
mod verify;

pub(crate) use client::{connector, upstream_connector};
pub(crate) use error::TlsError;
pub(crate) use pem_file::PemFile;
pub(crate) use server::{HANDSHAKE, Tls};
pub(crate) use verify::ServerCheck;
