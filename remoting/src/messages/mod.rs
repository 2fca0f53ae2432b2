//! Typed headers and bodies. Each can be both read and written, so the same types serve a server and a client.
//!
//! Headers borrow their text: read one with [`Command::header`](crate::Command::header) and write one with
//! [`Request::of`](crate::Request::of) or [`fields`](crate::frame::Outgoing::fields). JSON bodies own theirs: read one
//! with [`Command::json`](crate::Command::json) and write one with [`json`](crate::frame::Outgoing::json). Numbers keep
//! the signed types of the wire, as judging their range is the server's business. Times are epoch milliseconds.
//!
//! Headers and bodies gain fields as RocketMQ's do, so build them with `..Default::default()`.

pub mod batch;
pub mod properties;

mod callback;
mod connections;
mod consumers;
mod groups;
mod lookup;
mod macros;
mod membership;
mod offset_id;
mod offsets;
mod parse_error;
mod pop;
mod progress;
mod pull;
mod record;
mod registration;
mod route;
mod send;
mod statistics;
mod topic;
mod transaction;

pub use callback::*;
pub use lookup::*;
pub use membership::*;
pub use offset_id::*;
pub use offsets::*;
pub use parse_error::*;
pub use pop::*;
pub use pull::*;
pub use record::*;
pub use route::*;
pub use send::*;
pub use topic::*;
pub use transaction::*;
// What only admin tools and brokers say. It is shared with graymq, and no part of the stable interface.
#[doc(hidden)]
pub use {connections::*, consumers::*, groups::*, progress::*, registration::*, statistics::*};

pub(crate) use macros::{header, wire_enum};
