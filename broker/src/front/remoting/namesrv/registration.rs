//! The requests of brokers, graymq's and Apache's: registrations and heartbeats.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use graymq_remoting::connection::Peer;
use graymq_remoting::messages::{
    BrokerRequest, DataVersion, DataVersionReply, KvTable, RegisterBrokerReply,
    RegisterBrokerRequest, Registration, body_crc32,
};
use graymq_remoting::signature::Credentials;
use graymq_remoting::{Command, Reply, ResponseCode};
use serde::de::DeserializeOwned;

use crate::admin::Cluster;
use crate::cluster::{CommandSender, GRPC_FIELD, GUARDED_FIELD, LANES_FIELD};
use crate::error::Error;
use crate::front::container::ContainerNetwork;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::{Failure, unsigned};
use crate::model::Lane;
use crate::namesrv::{
    self, BrokerIdentity, BrokerRegistration, ClientView, ConnectionId, Location, NameServer,
};
use crate::route::{BrokerAddress, LocalEndpoint, TopicQueues};

/// For a broker that does not send `heartbeatTimeoutMillis`.
const DEFAULT_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(120);

/// How the registrations of brokers in other processes are checked and used.
pub(crate) struct RegistrationRules {
    /// The keys that registrations must be signed with. `None` if there is no token, or if access
    /// control checks them.
    pub credentials: Option<Credentials>,
    /// The cluster that graymq's brokers join. It is `None` for a name server that has a broker in
    /// its own process, because that one only routes to other brokers.
    pub cluster: Option<Arc<Cluster>>,
    /// Whether operating the cluster needs a token or an account.
    pub guarded: bool,
    /// Shows whether a broker is in another container on this machine.
    pub network: Arc<ContainerNetwork>,
}

/// The other end of a connection.
#[derive(Clone)]
pub(super) struct Caller {
    pub address: SocketAddr,
    pub view: ClientView,
    pub peer: Peer,
}

/// The registrations of one connection. They are removed when this is dropped.
pub(super) struct Registrations<'a> {
    name_server: &'a NameServer,
    rules: &'a RegistrationRules,
    caller: Caller,
    connection: ConnectionId,
    has_registered: bool,
}

impl<'a> Registrations<'a> {
    pub fn new(
        name_server: &'a NameServer,
        rules: &'a RegistrationRules,
        caller: Caller,
        connection: ConnectionId,
    ) -> Registrations<'a> {
        Registrations { name_server, rules, caller, connection, has_registered: false }
    }

    pub fn register(&mut self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.check_token(request)?;
        let header: RegisterBrokerRequest = request.header()?;
        let refuse = |cause| Err(Failure::new(ResponseCode::SYSTEM_ERROR, cause));
        if header.body_crc32 != 0 && header.body_crc32 != body_crc32(&request.body) {
            return refuse("the registration does not match its bodyCrc32");
        }
        if header.compressed {
            return refuse(
                "a compressed registration is not supported; set compressedRegister=false",
            );
        }
        let Registration { topics, .. } =
            if request.body.is_empty() { Registration::default() } else { request.json()? };
        let broker = BrokerIdentity {
            cluster: header.cluster_name.to_owned(),
            name: header.broker_name.to_owned(),
            id: unsigned("brokerId", header.broker_id)?,
        };
        let heartbeat_timeout = match header.heartbeat_timeout_millis {
            Some(millis) => Duration::from_millis(unsigned("heartbeatTimeoutMillis", millis)?),
            None => DEFAULT_HEARTBEAT_TIMEOUT,
        };
        let registration = BrokerRegistration {
            location: self.location(header.broker_addr, request)?,
            replication_address: header.ha_server_addr.to_owned(),
            data_version: from_wire(topics.data_version),
            connection: self.connection,
            heartbeat_timeout,
        };
        let topics = topics.topic_config_table.into_iter().map(|(topic, config)| {
            let queues = TopicQueues {
                read: config.read_queue_nums,
                write: config.write_queue_nums,
                permission: config.perm,
                unit_flags: config.topic_sys_flag,
            };
            (topic, queues)
        });
        self.name_server.routes.register(&broker, registration, topics.collect())?;
        let is_first = !self.has_registered;
        self.has_registered = true;

        let is_graymq_master = request.fields.get(LANES_FIELD).is_some() && broker.id == 0;
        match &self.rules.cluster {
            Some(cluster) if is_graymq_master => {
                let guarded = self.rules.guarded;
                let reply = Reply::success().fields([(GUARDED_FIELD, guarded)]);
                if !is_first {
                    return answer.send(reply);
                }
                // The broker reports that it has started when it gets this reply. So the reply
                // waits until the policy has been sent.
                let channel = Arc::new(CommandSender { peer: self.caller.peer.clone(), guarded });
                let policy_sent = cluster.add_broker(&broker.name, channel)?;
                answer.after(policy_sent, |(), answer| answer.send(reply))
            }
            _ => self.reply_as_apache(&broker, answer),
        }
    }

    /// Tells a replica where its master is, and every broker which topics are ordered.
    fn reply_as_apache(&self, broker: &BrokerIdentity, answer: &mut Answer<'_>) -> Handled {
        let is_replica = broker.id != 0;
        let master = if is_replica { self.name_server.routes.master(&broker.name) } else { None };
        let reply = Reply::success().fields(RegisterBrokerReply {
            master_addr: master.as_ref().map(|master| master.location.address.as_str()),
            ha_server_addr: master.as_ref().map(|master| master.replication_address.as_str()),
        });
        let table = self.name_server.order_topic_confs();
        if table.is_empty() {
            answer.send(reply)
        } else {
            answer.send(reply.json(KvTable { table }))
        }
    }

    fn check_token(&self, request: &Command<'_>) -> Result<(), Error> {
        match &self.rules.credentials {
            Some(credentials) if !credentials.have_signed(request) => Err(Error::Forbidden(
                "this name server has a token; start the broker with the same --http-token"
                    .to_owned(),
            )),
            _ => Ok(()),
        }
    }

    /// A lane's address has no host if the broker listens on all interfaces. If that broker is on
    /// another machine, the address that it connects from becomes the host.
    fn location(&self, address: &str, request: &Command<'_>) -> Result<Location, Error> {
        let mut lanes: BTreeMap<Lane, BrokerAddress> = by_lane(request, LANES_FIELD)?;
        let caller = self.caller.address.ip().to_canonical();
        let is_local = caller.is_loopback()
            || self.caller.view.local_endpoint == LocalEndpoint::At(self.caller.address.ip());
        let is_neighbour = !is_local && self.rules.network.has_neighbour(caller);
        if !is_local && !is_neighbour {
            for lane_address in lanes.values_mut() {
                lane_address.host.get_or_insert_with(|| caller.to_string());
            }
        }
        Ok(Location {
            address: address.to_owned(),
            lanes,
            container: is_neighbour.then_some(caller),
            grpc_ports: by_lane(request, GRPC_FIELD)?,
        })
    }

    pub fn unregister(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.check_token(request)?;
        let BrokerRequest { broker_name, broker_addr, .. } = request.header()?;
        self.name_server.routes.unregister(broker_name, broker_addr);
        answer.done()
    }

    pub fn heartbeat(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.check_token(request)?;
        let BrokerRequest { broker_name, broker_addr, .. } = request.header()?;
        self.name_server.routes.renew(broker_name, broker_addr);
        answer.done()
    }

    pub fn query_data_version(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.check_token(request)?;
        let BrokerRequest { broker_name, broker_addr, .. } = request.header()?;
        let asked = from_wire(request.json()?);
        let known = self.name_server.routes.renew(broker_name, broker_addr);
        let reply = Reply::success().fields(DataVersionReply { changed: known != Some(asked) });
        match known {
            Some(namesrv::DataVersion { counter, state_version, timestamp }) => {
                answer.send(reply.json(DataVersion { counter, state_version, timestamp }))
            }
            None => answer.send(reply),
        }
    }
}

impl Drop for Registrations<'_> {
    fn drop(&mut self) {
        if self.has_registered {
            self.name_server.routes.disconnect(self.connection);
        }
    }
}

/// The JSON object in a field that only graymq's brokers send.
fn by_lane<T: DeserializeOwned>(
    request: &Command<'_>,
    field: &str,
) -> Result<BTreeMap<Lane, T>, Error> {
    serde_json::from_str(request.fields.get(field).unwrap_or("{}"))
        .map_err(|cause| Error::Invalid(format!("{field} cannot be read: {cause}")))
}

fn from_wire(
    DataVersion { counter, state_version, timestamp }: DataVersion,
) -> namesrv::DataVersion {
    namesrv::DataVersion { counter, state_version, timestamp }
}
