//! RocketMQ's remoting protocol, for the broker's ports and the name server's.

mod answer;
mod audit;
mod broker;
mod decode;
mod failure;
mod faults;
mod gateway;
mod java_properties;
mod namesrv;
mod transport;

pub(crate) use broker::{BrokerFront, BrokerPort};
pub(crate) use gateway::GatewayFront;
pub(crate) use namesrv::{NameServerFront, RegistrationRules};
pub(crate) use transport::Transport;
