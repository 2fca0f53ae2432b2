//! The messages of the protobuf package `apache.rocketmq.v2`, with only the fields that are used.
//!
//! The members of a `oneof` are plain optional fields here, which is the same on the wire.

mod calls;
mod message;
mod route;
mod settings;
mod status;
mod time;

pub use calls::*;
pub use message::*;
pub use route::*;
pub use settings::*;
pub use status::*;
pub use time::*;
