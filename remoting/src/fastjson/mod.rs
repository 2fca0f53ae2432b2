//! The JSON dialect of RocketMQ's bodies, for any serde type.
//!
//! Apache writes with fastjson, which leaves integer keys unquoted and writes objects as keys. Its clients in other
//! languages quote numbers, send enums as ordinals and spell an absent value as null, and some write keys in
//! another letter case. [`from_slice`] reads all of that.
//! [`to_vec`] writes compact text, which Go needs as it cuts some bodies at commas and colons.
//!
//! ```
//! use std::collections::BTreeMap;
//! use graymq_remoting::{fastjson, messages::MessageQueue};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Tables {
//!     addresses: BTreeMap<i64, String>,
//!     #[serde(serialize_with = "fastjson::object_keys")]
//!     offsets: BTreeMap<MessageQueue, i64>,
//! }
//!
//! let text = br#"{"addresses":{0:"a:1"},"offsets":{{"brokerName":"b","queueId":0,"topic":"T"}:7}}"#;
//! let tables: Tables = fastjson::from_slice(text)?;
//! assert_eq!(fastjson::to_vec(&tables)?, text);
//! # Ok::<(), fastjson::Error>(())
//! ```

mod error;
mod read;
mod write;

pub use error::Error;
pub use read::from_slice;
pub use write::{Json, StandardJson, object_keys, to_vec};
pub(crate) use write::{append, append_standard};

pub use crate::json::SyntaxError;
