//! What a route is made of: a broker's addresses and a topic's queues. Brokers publish routes, and
//! name servers hand them to clients.

mod advertiser;
mod grpc;
mod topic;

pub(crate) use advertiser::{Advertiser, BrokerAddress, Endpoint, LocalEndpoint};
pub(crate) use grpc::{GrpcAddress, GrpcPorts, GrpcRoute};
pub(crate) use topic::{Permission, QueuesByBroker, RouteSink, TopicQueues};
