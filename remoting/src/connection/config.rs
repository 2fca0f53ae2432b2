//! The limits and the identity of a connection.

use std::time::Duration;

use crate::{Encoding, Language};

/// What a buffer shrinks back to when a burst is over.
pub(super) const IDLE_BUFFER_BYTES: usize = 4 << 10;

/// The limits of a connection, and the encoding, language and version that it sends. The default suits a server.
#[derive(Debug, Clone)]
pub struct Config {
    /// Closes the connection when no byte has moved either way for this long. The default is 120 s.
    pub idle_timeout: Option<Duration>,
    /// How long a closing connection may take to send what is already answered. The default is 5 s.
    pub close_timeout: Duration,
    /// At this many bytes of unsent replies the connection is no longer read, and at this many bytes of unsent
    /// requests [`Peer`](super::Peer) refuses more. The default is 64 MiB.
    pub max_unsent_bytes: usize,
    /// At this many deferred replies the connection is not read until one is done. The default is 65,536.
    pub max_deferred: usize,
    /// The encoding of requests from this side; replies mirror their request. The default is JSON.
    pub encoding: Encoding,
    /// The language named in every frame. The default is Java, as for Apache's servers.
    pub language: Language,
    /// The release named in every frame, by which Java clients decide what they may ask. The default is 5.5.0's.
    pub version: i32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            idle_timeout: Some(Duration::from_secs(120)),
            close_timeout: Duration::from_secs(5),
            max_unsent_bytes: 64 << 20,
            max_deferred: 65_536,
            encoding: Encoding::Json,
            language: Language::Java,
            version: 513,
        }
    }
}

impl Config {
    /// The defaults for a client, which says that it is Rust and leaves closing idle connections to the server.
    pub fn client() -> Self {
        Self { idle_timeout: None, language: Language::Rust, ..Self::default() }
    }
}
