//! TLS for the remoting ports, and for the connections that graymq opens to name servers and to
//! PostgreSQL.

mod client;
mod error;
pub(crate) mod pem;
mod pem_file;
mod server;
mod verify;

pub(crate) use client::connector;
pub(crate) use error::TlsError;
pub(crate) use server::{HANDSHAKE, Tls};
pub(crate) use verify::ServerCheck;
