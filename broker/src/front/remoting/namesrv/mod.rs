//! The name server's ports: the table of its requests, and what each connection remembers.

mod registration;
mod routes;
mod tools;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use graymq_remoting::connection::{Config, Connection, Peer};
use graymq_remoting::signature::Credentials;
use graymq_remoting::{Command, RequestCode};

use super::answer::{Answer, Handled};
use super::failure::Failure;
use super::faults::Injector;
use super::guard::Service;
use super::transport::Transport;
use crate::admin::Cluster;
use crate::core::{Faults, Requests};
use crate::front::once::LoggedOnce;
use crate::front::{Accepted, ContainerNetwork};
use crate::model::Lane;
use crate::namesrv::{ClientView, ConnectionId, NameServer};

/// How often silent brokers are looked for.
const EXPIRY_SCAN: Duration = Duration::from_secs(1);

/// What becomes of brokers that register from other processes.
pub(crate) struct RegistrationRules {
    /// What their registrations must be signed with, where access control does not see to that.
    pub credentials: Option<Credentials>,
    /// What graymq's brokers then belong to. A name server beside a broker only routes to them.
    pub cluster: Option<Arc<Cluster>>,
    /// Whether it takes a secret to operate the cluster.
    pub guarded: bool,
    /// Tells the brokers in containers beside this one from those on other machines.
    pub network: Arc<ContainerNetwork>,
}

pub(crate) struct NameServerFront {
    rules: RegistrationRules,
    name_server: Arc<NameServer>,
    transport: Arc<Transport>,
    injector: Injector,
    refused_routes: LoggedOnce,
    links: AtomicU64,
}

impl NameServerFront {
    pub fn new(
        name_server: Arc<NameServer>,
        faults: Arc<Faults>,
        transport: Arc<Transport>,
        rules: RegistrationRules,
    ) -> Arc<NameServerFront> {
        Arc::new(NameServerFront {
            rules,
            name_server,
            transport,
            injector: Injector::new(faults),
            refused_routes: LoggedOnce::default(),
            links: AtomicU64::default(),
        })
    }

    /// Serves a connection to the name server port of `lane`.
    pub async fn serve(self: Arc<Self>, accepted: Accepted, lane: Lane) {
        let from = ClientView { lane, local_endpoint: accepted.local_endpoint };
        let connection = Connection::new(Config::default());
        let mut link = self.link(from, accepted.client.ip(), connection.peer());
        let handle = |request: &Command<'_>, answer: &mut Answer<'_>| {
            let Some(effect) = self.injector.strike(request, &[Requests::Route]) else {
                return link.handle(request, answer);
            };
            let (front, from, client) = (Arc::clone(&self), link.from.clone(), link.client);
            let peer = link.peer.clone();
            self.injector.inflict(effect, request, answer, move |request, answer| {
                front.link(from, client, peer).handle(request, answer)
            })
        };
        self.transport.run(Service::NameServer, connection, accepted, handle).await;
    }

    fn link(&self, from: ClientView, client: IpAddr, peer: Peer) -> NamesrvProcessor<'_> {
        let id = ConnectionId(self.links.fetch_add(1, Ordering::Relaxed));
        NamesrvProcessor {
            front: self,
            name_server: &self.name_server,
            id,
            from,
            client,
            peer,
            has_registered: false,
        }
    }

    /// Removes the brokers that have fallen silent, for as long as it is polled.
    pub async fn expire_brokers(self: Arc<Self>) {
        loop {
            tokio::time::sleep(EXPIRY_SCAN).await;
            self.name_server.routes.expire();
        }
    }
}

/// One connection.
struct NamesrvProcessor<'a> {
    front: &'a NameServerFront,
    name_server: &'a NameServer,
    id: ConnectionId,
    from: ClientView,
    client: IpAddr,
    peer: Peer,
    has_registered: bool,
}

impl NamesrvProcessor<'_> {
    fn handle(&mut self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        match request.code() {
            RequestCode::GET_ROUTEINFO_BY_TOPIC => self.route(request, answer),
            RequestCode::GET_BROKER_CLUSTER_INFO => self.cluster_info(answer),
            RequestCode::GET_BROKER_MEMBER_GROUP => self.member_group(request, answer),
            RequestCode::GET_ALL_TOPIC_LIST_FROM_NAMESERVER => self.topics(answer, |_, _| true),
            RequestCode::GET_TOPICS_BY_CLUSTER => self.cluster_topics(request, answer),
            RequestCode::GET_SYSTEM_TOPIC_LIST_FROM_NS => self.system_topics(answer),
            code @ (RequestCode::GET_UNIT_TOPIC_LIST
            | RequestCode::GET_HAS_UNIT_SUB_TOPIC_LIST
            | RequestCode::GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST) => self.unit_topics(code, answer),

            RequestCode::REGISTER_BROKER => self.register(request, answer),
            RequestCode::UNREGISTER_BROKER => self.unregister(request, answer),
            RequestCode::QUERY_DATA_VERSION => self.compare_revision(request, answer),
            RequestCode::BROKER_HEARTBEAT => self.heartbeat(request, answer),

            RequestCode::REGISTER_TOPIC_IN_NAMESRV => self.put_route(request, answer),
            RequestCode::DELETE_TOPIC_IN_NAMESRV => self.delete_route(request, answer),
            RequestCode::WIPE_WRITE_PERM_OF_BROKER => self.wipe_writes(request, answer),
            RequestCode::ADD_WRITE_PERM_OF_BROKER => self.restore_writes(request, answer),
            RequestCode::PUT_KV_CONFIG => self.put_value(request, answer),
            RequestCode::GET_KV_CONFIG => self.value(request, answer),
            RequestCode::DELETE_KV_CONFIG => self.delete_value(request, answer),
            RequestCode::GET_KVLIST_BY_NAMESPACE => self.values(request, answer),
            RequestCode::GET_NAMESRV_CONFIG => self.settings(answer),
            RequestCode::UPDATE_NAMESRV_CONFIG => self.update_settings(request, answer),
            code => Err(Failure::unsupported(code, "name server")),
        }
    }
}

impl Drop for NamesrvProcessor<'_> {
    fn drop(&mut self) {
        if self.has_registered {
            self.name_server.routes.disconnect(self.id);
        }
    }
}
