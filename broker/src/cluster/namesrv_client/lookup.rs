//! Asks the name servers for a topic's route, over the connections that keep the broker registered.

use std::time::Duration;

use graymq_remoting::Request;
use graymq_remoting::client::Client;
use graymq_remoting::messages::{QueueData, RouteRequest, TopicRoute};
use parking_lot::Mutex;

use crate::model::TopicName;
use crate::route::{QueuesByBroker, TopicQueues};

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
