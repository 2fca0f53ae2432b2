//! Asking the name servers where a topic is, over the connections that keep the broker registered.

use std::time::Duration;

use graymq_remoting::Request;
use graymq_remoting::client::Client;
use graymq_remoting::messages::{QueueData, RouteRequest, TopicRoute};
use parking_lot::Mutex;

use crate::model::TopicName;
use crate::route::{QueuesByBroker, TopicQueues};

/// A consumer waits 3 s for its assignment, which leaves time to ask another name server.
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

    /// The first answer that names a broker.
    pub fn holders(&self, topic: TopicName) -> impl Future<Output = QueuesByBroker> + Send + use<> {
        let clients: Vec<Client> = self.0.lock().iter().flatten().cloned().collect();
        async move {
            for client in clients {
                if let Some(route) = ask(&client, &topic).await {
                    return route.queue_datas.into_iter().map(holder).collect();
                }
            }
            QueuesByBroker::new()
        }
    }
}

async fn ask(client: &Client, topic: &TopicName) -> Option<TopicRoute> {
    let header = RouteRequest { topic: topic.as_str(), accept_standard_json_only: Some(true) };
    client.call(Request::of(header)).await.ok()?.success().ok()?.json().ok()
}

fn holder(data: QueueData) -> (String, TopicQueues) {
    let QueueData { broker_name, perm, read_queue_nums, write_queue_nums, topic_sys_flag } = data;
    let (read, write) = (read_queue_nums, write_queue_nums);
    (broker_name, TopicQueues { read, write, permission: perm, sys_flag: topic_sys_flag })
}
