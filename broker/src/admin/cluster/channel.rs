//! Sending one command to one broker.

use std::fmt::Display;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::admin::{Error, Kind, Result, Task};

/// A task that a name server can send to a broker.
pub(crate) trait AdminCommand:
    Task<Output: Serialize + DeserializeOwned> + Serialize + DeserializeOwned
{
    /// Its name on the wire.
    const NAME: &'static str;
}

/// The connection over which commands reach one broker.
pub(crate) trait BrokerChannel: Send + Sync {
    /// Returns the broker's answer. If there is none, the error has [`Kind::Unreachable`].
    fn send(&self, name: &'static str, json: &[u8]) -> BoxFuture<'static, Result<Vec<u8>>>;

    fn is_closed(&self) -> bool;
}

/// Sends `command`, and decodes the answer.
pub(super) async fn ask<C: AdminCommand>(
    channel: &dyn BrokerChannel,
    command: &C,
) -> Result<C::Output> {
    let request = serde_json::to_vec(command).expect("commands have only text as map keys");
    let answer = channel.send(C::NAME, &request).await?;
    serde_json::from_slice(&answer).map_err(release_mismatch)?
}

/// The error for a command or an answer that this release cannot decode.
pub(in crate::admin) fn release_mismatch(cause: impl Display) -> Error {
    Error::new(
        Kind::Unavailable,
        format_args!("{cause}; run the same release of graymq everywhere"),
    )
}
