//! Asks the name servers for routes. A broker uses the connections that keep it registered.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use graymq_remoting::client::Client;
use graymq_remoting::connection::Config;
use graymq_remoting::messages::{QueueData, RouteRequest, TopicRoute};
use graymq_remoting::{Command, Request, RequestCode, ResponseCode};
use parking_lot::Mutex;
use tokio_rustls::TlsConnector;

use crate::auth::connect::connect;
use crate::cluster::GRPC_FIELD;
use crate::model::TopicName;
use crate::route::{GrpcAddress, GrpcRoute, QueuesByBroker, TopicQueues};

/// A consumer waits 3 s for its assignment, so after this timeout there is time to ask another
/// name server.
const CALL_TIMEOUT: Duration = Duration::from_secs(1);

/// The connection to each name server, while there is one.
pub(super) struct Connections(Mutex<Vec<Option<Client>>>);

impl Connections {
    pub fn new(name_servers: usize) -> Connections {
        Connections(Mutex::new(vec![None; name_servers]))
    }

    pub fn set(&self, index: usize, client: Option<Client>) {
        self.0.lock()[index] = client.map(|client| client.with_timeout(CALL_TIMEOUT));
    }

    /// The topic's queues, from the first name server that has a route for it.
    pub fn find_queues(
        &self,
        topic: TopicName,
    ) -> impl Future<Output = QueuesByBroker> + Send + use<> {
        let clients: Vec<Client> = self.0.lock().iter().flatten().cloned().collect();
        async move {
            for client in clients {
                if let Some(route) = query_route(&client, &topic).await {
                    return route.queue_datas.into_iter().map(broker_queues).collect();
                }
            }
            QueuesByBroker::new()
        }
    }

    /// The same, with the brokers' gRPC addresses. `None` if no name server answers.
    pub async fn find_grpc_route(&self, topic: &TopicName) -> Option<GrpcRoute> {
        let clients: Vec<Client> = self.0.lock().iter().flatten().cloned().collect();
        let mut unknown_topic = None;
        for client in clients {
            let header = RouteRequest { topic: topic.as_str(), accept_standard_json_only: None };
            let request = Request::new(RequestCode::GET_ROUTEINFO_BY_TOPIC);
            let Ok(reply) = client.call(request.fields((header, [(GRPC_FIELD, true)]))).await
            else {
                continue;
            };
            if reply.status() == ResponseCode::TOPIC_NOT_EXIST {
                unknown_topic = Some(GrpcRoute::new());
            } else if let Ok(TopicRoute { queue_datas, .. }) = reply.json() {
                let mut addresses = grpc_addresses(&reply);
                let with_address = |(name, queues): (String, _)| {
                    let address = addresses.remove(&name);
                    (name, (queues, address))
                };
                return Some(
                    queue_datas.into_iter().map(broker_queues).map(with_address).collect(),
                );
            }
        }
        unknown_topic
    }
}

/// Asks one name server for all brokers that serve gRPC, on a connection of its own.
pub(crate) async fn find_grpc_brokers(
    name_server: &str,
    tls: Option<&TlsConnector>,
) -> io::Result<BTreeMap<String, GrpcAddress>> {
    let (client, _) = Client::over(connect(name_server, tls).await?.stream, Config::client());
    let request = Request::new(RequestCode::GET_BROKER_CLUSTER_INFO).fields([(GRPC_FIELD, true)]);
    Ok(grpc_addresses(&client.call(request).await.map_err(io::Error::other)?))
}

/// The gRPC addresses in a name server's reply, by broker name.
fn grpc_addresses(reply: &Command<'_>) -> BTreeMap<String, GrpcAddress> {
    let json = reply.fields.get(GRPC_FIELD);
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

async fn query_route(client: &Client, topic: &TopicName) -> Option<TopicRoute> {
    let header = RouteRequest { topic: topic.as_str(), accept_standard_json_only: Some(true) };
    let reply = client.call(Request::of(header)).await.ok()?;
    reply.success().ok()?.json().ok()
}

fn broker_queues(data: QueueData) -> (String, TopicQueues) {
    let queues = TopicQueues {
        read: data.read_queue_nums,
        write: data.write_queue_nums,
        permission: data.perm,
        unit_flags: data.topic_sys_flag,
    };
    (data.broker_name, queues)
}
