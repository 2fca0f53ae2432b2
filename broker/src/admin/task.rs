//! What all operating commands have in common.

use serde::{Deserialize, Serialize};

use super::error::Result;
use crate::core::Broker;

/// Something that one broker can do.
pub(crate) trait Task: Send + Sync {
    type Output: Send;

    fn on_broker(self, broker: &Broker) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// A report, and the brokers that it leaves out.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Partial<T> {
    #[serde(flatten)]
    pub report: T,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreachable: Vec<String>,
}

impl<T> From<T> for Partial<T> {
    fn from(report: T) -> Partial<T> {
        Partial { report, unreachable: Vec::new() }
    }
}
