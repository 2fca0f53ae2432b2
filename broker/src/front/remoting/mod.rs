//! RocketMQ's remoting protocol, for the broker's ports and the name server's.

mod answer;
mod broker;
mod failure;
mod faults;
mod guard;
mod java_properties;
mod namesrv;
mod transport;

pub(crate) use broker::BrokerFront;
pub(crate) use namesrv::{NameServerFront, RegistrationRules};
pub(crate) use transport::{SecurityError, Transport};
