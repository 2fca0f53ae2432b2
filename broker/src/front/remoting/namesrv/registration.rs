//! What brokers tell a name server, be they graymq's or Apache's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use graymq_remoting::messages::{
    BrokerRequest, DataVersion, DataVersionReply, KvTable, RegisterBrokerReply,
    RegisterBrokerRequest, Registration, body_crc32,
};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::{NamesrvProcessor, RegistrationRules};
use crate::cluster::{CommandSender, GUARDED_FIELD, LANES_FIELD};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::{Failure, unsigned};
use crate::model::Lane;
use crate::namesrv::{BrokerIdentity, BrokerRegistration, Location, Revision};
use crate::route::{BrokerAddress, LocalEndpoint, TopicQueues};

/// How long a broker may stay silent, unless it says.
const PATIENCE: Duration = Duration::from_secs(120);

impl NamesrvProcessor<'_> {
    pub(super) fn register(&mut self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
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
        let heartbeat_timeout =
            header.heartbeat_timeout_millis.map(|ms| unsigned("heartbeatTimeoutMillis", ms));
        let registration = BrokerRegistration {
            location: self.location(header.broker_addr, request)?,
            replication_address: header.ha_server_addr.to_owned(),
            revision: revision(topics.data_version),
            link: self.id,
            heartbeat_timeout: heartbeat_timeout
                .transpose()?
                .map_or(PATIENCE, Duration::from_millis),
        };
        let topics = topics.topic_config_table.into_iter().map(|(topic, config)| {
            let queues = TopicQueues {
                read: config.read_queue_nums,
                write: config.write_queue_nums,
                permission: config.perm,
                sys_flag: config.topic_sys_flag,
            };
            (topic, queues)
        });
        let routes = &self.name_server.routes;
        routes.register(&broker, registration, topics.collect())?;
        let is_first = !std::mem::replace(&mut self.has_registered, true);

        let RegistrationRules { cluster, guarded, .. } = &self.front.rules;
        let is_ours = request.fields.get(LANES_FIELD).is_some() && broker.id == 0;
        if let Some(cluster) = cluster.as_ref().filter(|_| is_ours) {
            let reply = Reply::success().fields([(GUARDED_FIELD, *guarded)]);
            if !is_first {
                return answer.send(reply);
            }
            // The broker says that it has started on this reply, so the policy goes first.
            let channel = Arc::new(CommandSender { peer: self.peer.clone(), guarded: *guarded });
            return answer
                .after(cluster.admit(&broker.name, channel)?, |(), answer| answer.send(reply));
        }
        let master = routes.master(&broker.name).filter(|_| broker.id != 0);
        let reply = Reply::success().fields(RegisterBrokerReply {
            master_addr: master.as_ref().map(|master| master.location.address.as_str()),
            ha_server_addr: master.as_ref().map(|master| master.replication_address.as_str()),
        });
        // Apache's broker learns from this which of its topics are ordered.
        match self.name_server.fixed_orders() {
            table if table.is_empty() => answer.send(reply),
            table => answer.send(reply.json(KvTable { table })),
        }
    }

    fn check_token(&self, request: &Command<'_>) -> Result<(), Error> {
        match &self.front.rules.credentials {
            Some(credentials) if !credentials.have_signed(request) => Err(Error::Forbidden(
                "this name server has a token; start the broker with the same --http-token"
                    .to_owned(),
            )),
            _ => Ok(()),
        }
    }

    /// A broker that names no host listens everywhere. On another machine, it is where it calls from.
    fn location(&self, address: &str, request: &Command<'_>) -> Result<Location, Error> {
        let json = request.fields.get(LANES_FIELD).unwrap_or("{}");
        let mut lanes: BTreeMap<Lane, BrokerAddress> = serde_json::from_str(json)
            .map_err(|cause| Error::Invalid(format!("{LANES_FIELD} cannot be read: {cause}")))?;
        let caller = self.client.to_canonical();
        let is_here =
            caller.is_loopback() || self.from.local_endpoint == LocalEndpoint::At(self.client);
        let is_beside = !is_here && self.front.rules.network.has_neighbour(caller);
        if !is_here && !is_beside {
            for place in lanes.values_mut() {
                place.host.get_or_insert_with(|| caller.to_string());
            }
        }
        Ok(Location { address: address.to_owned(), lanes, container: is_beside.then_some(caller) })
    }

    pub(super) fn unregister(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.check_token(request)?;
        let BrokerRequest { broker_name, broker_addr, .. } = request.header()?;
        self.name_server.routes.unregister(broker_name, broker_addr);
        answer.done()
    }

    pub(super) fn heartbeat(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.check_token(request)?;
        let BrokerRequest { broker_name, broker_addr, .. } = request.header()?;
        self.name_server.routes.renew(broker_name, broker_addr);
        answer.done()
    }

    pub(super) fn compare_revision(
        &self,
        request: &Command<'_>,
        answer: &mut Answer<'_>,
    ) -> Handled {
        self.check_token(request)?;
        let BrokerRequest { broker_name, broker_addr, .. } = request.header()?;
        let asked = revision(request.json()?);
        let known = self.name_server.routes.renew(broker_name, broker_addr);
        let reply = Reply::success().fields(DataVersionReply { changed: known != Some(asked) });
        match known {
            Some(Revision { counter, epoch, timestamp }) => {
                answer.send(reply.json(DataVersion { counter, state_version: epoch, timestamp }))
            }
            None => answer.send(reply),
        }
    }
}

fn revision(DataVersion { counter, state_version, timestamp }: DataVersion) -> Revision {
    Revision { counter, epoch: state_version, timestamp }
}
