//! The settings that are one of a few words.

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

/// Which messages gRPC producers may send to a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicMessageType {
    /// Those that are none of the next three.
    Normal,
    /// Those that have a message group.
    Fifo,
    /// Those that have a delivery time.
    Delay,
    /// Transactional ones.
    Transaction,
    /// All of them.
    Mixed,
}
words!(TopicMessageType {
    Normal = "NORMAL",
    Fifo = "FIFO",
    Delay = "DELAY",
    Transaction = "TRANSACTION",
    Mixed = "MIXED"
});

/// Which connections the remoting and gRPC ports take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsMode {
    /// Only plain connections.
    Disabled,
    /// Both kinds.
    Permissive,
    /// Only TLS connections.
    Enforcing,
}

words!(TlsMode { Disabled = "disabled", Permissive = "permissive", Enforcing = "enforcing" });

/// Whether a TLS client presents a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    /// It is not asked for one.
    None,
    /// It may present one.
    Optional,
    /// It must present one.
    Require,
}

words!(ClientAuth { None = "none", Optional = "optional", Require = "require" });
