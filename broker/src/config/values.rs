//! The types of settings that are more than a number or a text.

use std::fmt;

use serde::Deserialize;

use crate::model::words::words;

/// When a send is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushDiskType {
    /// Once the message is in the log; it reaches the disk shortly after.
    Async,
    /// Once the message is on the disk.
    Sync,
}

words!(FlushDiskType { Async = "ASYNC_FLUSH", Sync = "SYNC_FLUSH" });

/// How consumers read a topic if they leave the choice to the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestMode {
    /// Each queue has one reader, which commits offsets.
    Pull,
    /// Readers share queues, and acknowledge each message.
    Pop,
}

words!(RequestMode { Pull = "PULL", Pop = "POP" });

/// Which connections the remoting ports take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsMode {
    /// Plain ones alone.
    Disabled,
    /// Both kinds.
    Permissive,
    /// TLS alone.
    Enforcing,
}

words!(TlsMode { Disabled = "disabled", Permissive = "permissive", Enforcing = "enforcing" });

/// Whether a TLS client presents a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    /// It is not asked for one.
    None,
    /// It may.
    Optional,
    /// It must.
    Require,
}

words!(ClientAuth { None = "none", Optional = "optional", Require = "require" });

/// A user who may sign requests. `Debug` hides the password.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    /// What clients call the access key.
    pub username: String,
    /// What clients call the secret key.
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("username", &self.username).finish_non_exhaustive()
    }
}
