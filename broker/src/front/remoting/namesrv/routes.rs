//! Queries for routes, and for lists of brokers and topics.

use std::collections::BTreeSet;

use graymq_remoting::fastjson::StandardJson;
use graymq_remoting::messages::{
    AUTO_CREATE_TEMPLATE, BrokerData, ClusterInfo, ClusterTopicsRequest, MemberGroup,
    MemberGroupRequest, QueueData, RouteRequest, TopicList, TopicRoute,
};
use graymq_remoting::{Command, Reply, RequestCode, ResponseCode};

use crate::admission::{Admission, Operation};
use crate::cluster::GRPC_FIELD;
use crate::error::Error;
use crate::front::once::LoggedOnce;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::Failure;
use crate::model::TopicName;
use crate::namesrv::{BrokerView, ClientView, NameServer};
use crate::route::TopicQueues;

pub(super) struct RouteQueries<'a> {
    pub name_server: &'a NameServer,
    pub view: ClientView,
    pub refused_routes: &'a LoggedOnce,
}

impl RouteQueries<'_> {
    pub fn route(
        &self,
        admission: Admission<'_>,
        request: &Command<'_>,
        answer: &mut Answer<'_>,
    ) -> Handled {
        let header: RouteRequest = request.header()?;
        admission.check(Operation::Route { topic: header.topic })?;
        let mut route = TopicRoute {
            order_topic_conf: self.name_server.order_topic_conf(header.topic),
            ..TopicRoute::default()
        };
        for (broker, queues) in self.name_server.routes.route(header.topic, &self.view) {
            route.queue_datas.push(QueueData {
                broker_name: broker.name.clone(),
                perm: queues.permission,
                read_queue_nums: queues.read,
                write_queue_nums: queues.write,
                topic_sys_flag: queues.unit_flags,
            });
            route.broker_datas.push(broker_data(broker));
        }
        if route.broker_datas.is_empty() {
            return Err(self.refuse_route(header.topic));
        }
        let has_topic = |name: &str| route.queue_datas.iter().any(|it| it.broker_name == name);
        if let Some(field) = self.grpc_field(request, has_topic)? {
            answer.send(Reply::success().fields([field]).json(route))
        } else if header.wants_standard_json(request.envelope.version) {
            answer.send(Reply::success().body(StandardJson(route)))
        } else {
            answer.send(Reply::success().json(route))
        }
    }

    /// The gRPC addresses of the `chosen` brokers, if the request asks for them.
    fn grpc_field(
        &self,
        request: &Command<'_>,
        chosen: impl Fn(&str) -> bool,
    ) -> Result<Option<(&'static str, String)>, Error> {
        if request.fields.get(GRPC_FIELD).is_none() {
            return Ok(None);
        }
        let addresses = self.name_server.routes.grpc_addresses(&self.view, chosen);
        Ok(Some((GRPC_FIELD, serde_json::to_string(&addresses).map_err(Error::invalid)?)))
    }

    /// Clients report a missing route late and vaguely, so the log says what to do.
    fn refuse_route(&self, topic: &str) -> Failure {
        let topic: TopicName = match topic.parse() {
            Ok(topic) => topic,
            Err(cause) => return Failure::new(ResponseCode::TOPIC_NOT_EXIST, cause),
        };
        // Every new group asks for its retry topic before the heartbeat that creates it.
        let expected = topic.is_retry() || topic.is_dead_letter();
        if !expected && self.refused_routes.should_log(&topic) {
            if self.brokers().is_empty() {
                tracing::info!(
                    "topic {topic} has no route, as no broker has registered; start one with `graymq broker -n ADDR`"
                );
            } else if topic.as_str() == AUTO_CREATE_TEMPLATE {
                tracing::warn!(
                    "a producer wants to create its topic, but no broker has autoCreateTopicEnable on; create the topic first"
                );
            } else {
                tracing::info!(
                    "topic {topic} has no route yet; a producer's first send may create it, but a consumer needs `--topic {topic}` or `graymq topic create {topic}`"
                );
            }
        }
        Error::NoSuchTopic(topic).into()
    }

    fn brokers(&self) -> Vec<BrokerView> {
        self.name_server.routes.brokers(&self.view)
    }

    pub fn cluster_info(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let mut info = ClusterInfo::default();
        for broker in self.brokers() {
            let names = info.cluster_addr_table.entry(broker.cluster.clone()).or_default();
            names.insert(broker.name.clone());
            info.broker_addr_table.insert(broker.name.clone(), broker_data(broker));
        }
        match self.grpc_field(request, |_| true)? {
            Some(field) => answer.send(Reply::success().fields([field]).json(info)),
            None => answer.send(Reply::success().json(info)),
        }
    }

    pub fn member_group(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let MemberGroupRequest { cluster_name, broker_name } = request.header()?;
        let found = self.brokers().into_iter().find(|broker| broker.name == broker_name);
        let broker_member_group = broker_data(BrokerView {
            cluster: cluster_name.to_owned(),
            name: broker_name.to_owned(),
            addresses: found.map(|broker| broker.addresses).unwrap_or_default(),
        });
        answer.send(Reply::success().json(MemberGroup { broker_member_group }))
    }

    pub fn topics(
        &self,
        answer: &mut Answer<'_>,
        chosen: impl Fn(&str, TopicQueues) -> bool,
    ) -> Handled {
        let topic_list = self.name_server.routes.topics(chosen).into_iter().collect();
        answer.send(Reply::success().json(TopicList { broker_addr: None, topic_list }))
    }

    pub fn cluster_topics(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let header: ClusterTopicsRequest = request.header()?;
        self.topics(answer, |cluster, _| cluster == header.cluster)
    }

    /// Lists topics by the bits that Apache's unit mode sets in their flags.
    pub fn unit_topics(&self, code: RequestCode, answer: &mut Answer<'_>) -> Handled {
        const UNIT: i32 = 1;
        const UNIT_SUBSCRIBER: i32 = 2;
        let (mask, wanted) = match code {
            RequestCode::GET_UNIT_TOPIC_LIST => (UNIT, UNIT),
            RequestCode::GET_HAS_UNIT_SUB_TOPIC_LIST => (UNIT_SUBSCRIBER, UNIT_SUBSCRIBER),
            _ => (UNIT | UNIT_SUBSCRIBER, UNIT_SUBSCRIBER),
        };
        self.topics(answer, |_, queues| queues.unit_flags & mask == wanted)
    }

    /// Lists the topics that are named after clusters and brokers. The reply also names a broker,
    /// which the tool asks for the other system topics.
    pub fn system_topics(&self, answer: &mut Answer<'_>) -> Handled {
        let brokers = self.brokers();
        let broker_addr =
            brokers.iter().find_map(|broker| broker.addresses.values().next().cloned());
        let names: BTreeSet<_> =
            brokers.into_iter().flat_map(|broker| [broker.cluster, broker.name]).collect();
        let topic_list = names.into_iter().collect();
        answer.send(Reply::success().json(TopicList { broker_addr, topic_list }))
    }
}

fn broker_data(BrokerView { cluster, name, addresses }: BrokerView) -> BrokerData {
    let broker_addrs =
        addresses.into_iter().map(|(id, address)| (id.cast_signed(), address)).collect();
    BrokerData { broker_addrs, broker_name: name, cluster }
}
