//! Finding the brokers that have a topic.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cluster::NamesrvClient;
use crate::model::{Lane, TopicName};
use crate::namesrv::{ClientView, NameServer};
use crate::route::{GrpcRoute, LocalEndpoint};

/// The most topics whose last route is kept.
const MAX_KEPT_ROUTES: usize = 50_000;

pub(crate) struct Directory(Source);

enum Source {
    Own(Arc<NameServer>),
    Remote {
        client: Arc<NamesrvClient>,
        /// They are used while no name server answers. The SDKs pick a message group's broker from
        /// the whole route, so a shorter one would send it to another broker.
        last_routes: Mutex<HashMap<TopicName, GrpcRoute>>,
    },
}

impl Directory {
    /// Asks the name server of this process.
    pub fn own(name_server: Arc<NameServer>) -> Directory {
        Directory(Source::Own(name_server))
    }

    /// Asks the name servers that this broker registers with.
    pub fn remote(client: Arc<NamesrvClient>) -> Directory {
        Directory(Source::Remote { client, last_routes: Mutex::default() })
    }

    pub(super) async fn route(&self, topic: &TopicName) -> GrpcRoute {
        match &self.0 {
            Source::Own(name_server) => {
                let view =
                    ClientView { lane: Lane::NORMAL, local_endpoint: LocalEndpoint::LOOPBACK };
                let mut addresses = name_server.routes.grpc_addresses(&view, |_| true);
                let route = name_server.routes.route(topic.as_str(), &view).into_iter();
                route
                    .map(|(broker, queues)| {
                        let address = addresses.remove(&broker.name);
                        (broker.name, (queues, address))
                    })
                    .collect()
            }
            Source::Remote { client, last_routes } => {
                let found = client.find_grpc_route(topic).await;
                let mut last_routes = last_routes.lock();
                let Some(route) = found else {
                    return last_routes.get(topic).cloned().unwrap_or_default();
                };
                last_routes.remove(topic);
                if !route.is_empty() && last_routes.len() < MAX_KEPT_ROUTES {
                    last_routes.insert(topic.clone(), route.clone());
                }
                route
            }
        }
    }
}
