//! The broker under load, and the topics and the group that a run makes there and then deletes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use graymq_remoting::client::Client;
use graymq_remoting::messages::{
    ClusterInfo, ConsumerData, CreateTopicRequest, DeleteRouteRequest, Heartbeat, MASTER_ID,
    OffsetReply, PullRequest, QueueRequest, Subscription, TopicRequest, perm,
};
use graymq_remoting::{Request, RequestCode, ResponseCode};

use super::load::{BROKER_TIMEOUT, Load};
use crate::model::hide_secrets;

/// The property that marks a message, and the header field by which a pull names its lane.
pub(super) const GRAY_FLAG: &str = "grayFlag";
pub(super) const GRAY_LANE: &str = "gray";
/// What clients ask for in one pull, and the most that brokers serve by default.
const PULL_BATCH: i32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PullLane {
    Normal,
    Gray,
}

impl PullLane {
    pub fn flag(self) -> Option<&'static str> {
        (self == PullLane::Gray).then_some(GRAY_LANE)
    }
}

pub(super) struct Target {
    name_server: String,
    pub broker_name: String,
    pub broker_address: String,
    pub group: String,
    pub lanes: &'static [PullLane],
    topics: Vec<String>,
    queues_each: i32,
}

impl Target {
    /// Asks the name server for the broker, and picks names that no other run has.
    pub async fn find(load: &Load) -> Result<Target> {
        let name_server = load.name_server.clone();
        let ask = async {
            let request = Request::new(RequestCode::GET_BROKER_CLUSTER_INFO);
            let reply = connect(&name_server).await?.call(request).await?.success()?;
            anyhow::Ok(reply.json::<ClusterInfo>()?)
        };
        let cluster = ask.await.context("no name server answers; start one, or give --namesrv")?;
        let mut masters = cluster
            .broker_addr_table
            .into_iter()
            .filter_map(|(name, mut broker)| Some((name, broker.broker_addrs.remove(&MASTER_ID)?)));
        let (broker_name, broker_address) = match &load.broker {
            Some(wanted) => masters.find(|(name, _)| name == wanted).with_context(|| {
                format!("the name server at {name_server} knows no master named {wanted}")
            }),
            None => masters
                .next()
                .with_context(|| format!("the name server at {name_server} knows no broker")),
        }?;
        let group = format!("graymq-bench-{:08x}", fastrand::u32(..));
        Ok(Target {
            name_server,
            broker_name,
            broker_address,
            lanes: if load.marked_percent > 0 || load.release.is_some() {
                &[PullLane::Normal, PullLane::Gray]
            } else {
                &[PullLane::Normal]
            },
            topics: (0..load.topics).map(|number| format!("{group}-{number}")).collect(),
            queues_each: load.queues.try_into()?,
            group,
        })
    }

    pub fn queues(&self) -> impl Iterator<Item = (&str, i32)> {
        self.topics.iter().flat_map(|topic| (0..self.queues_each).map(|id| (topic.as_str(), id)))
    }

    /// A pull from the start of a queue. It carries its subscription, so it needs no heartbeat.
    pub fn pull<'a>(&'a self, topic: &'a str, queue_id: i32) -> PullRequest<'a> {
        PullRequest {
            consumer_group: &self.group,
            topic,
            queue_id,
            max_msg_nums: PULL_BATCH,
            sys_flag: PullRequest::SUBSCRIPTION,
            subscription: Some("*"),
            expression_type: Some("TAG"),
            ..PullRequest::default()
        }
    }

    pub async fn create(&self) -> Result<()> {
        let broker = connect(&self.broker_address).await?;
        for topic in &self.topics {
            let request = Request::of(CreateTopicRequest {
                topic,
                read_queue_nums: self.queues_each,
                write_queue_nums: self.queues_each,
                perm: perm::READ | perm::WRITE,
                ..CreateTopicRequest::default()
            });
            let created = async { broker.call(request).await?.success() };
            created.await.with_context(|| format!("cannot create topic {topic}"))?;
        }
        Ok(())
    }

    /// A release serves only connections that have sent this.
    pub fn heartbeat(&self, lane: PullLane) -> Heartbeat {
        let subscription = |topic: &String| Subscription {
            topic: topic.clone(),
            sub_string: "*".into(),
            ..Subscription::default()
        };
        let consumer = ConsumerData {
            group_name: self.group.clone(),
            subscriptions: self.topics.iter().map(subscription).collect(),
            ..ConsumerData::default()
        };
        let client_id = format!("bench@{:08x}", fastrand::u32(..));
        let gray_flag = lane.flag().map(Into::into);
        Heartbeat { client_id, gray_flag, consumers: vec![consumer], ..Heartbeat::default() }
    }

    /// Makes the group and the gray lane's claims. The result keeps the members of a release.
    pub async fn subscribe(&self, load: &Load) -> Result<Vec<Client>> {
        let Some(release) = &load.release else {
            return self.pull_in_each_lane().await.map(|()| Vec::new());
        };
        let stable = self.join(PullLane::Normal).await?;
        release.start(&self.group.parse()?)?;
        Ok(vec![stable, self.join(PullLane::Gray).await?])
    }

    async fn join(&self, lane: PullLane) -> Result<Client> {
        let member = connect(&self.broker_address).await?;
        let heartbeat = Request::new(RequestCode::HEART_BEAT).json(self.heartbeat(lane));
        member.call(heartbeat).await?.success()?;
        Ok(member)
    }

    async fn pull_in_each_lane(&self) -> Result<()> {
        let broker = connect(&self.broker_address).await?;
        for topic in &self.topics {
            for lane in self.lanes {
                let pull = self.pull(topic, 0);
                let request = Request::of(pull).fields((pull, [(GRAY_FLAG, lane.flag())]));
                let reply = broker.call(request).await?;
                if reply.status() != ResponseCode::PULL_NOT_FOUND {
                    reply.success().with_context(|| format!("cannot pull from topic {topic}"))?;
                }
            }
        }
        Ok(())
    }

    /// Waits until the queues hold `messages`. Apache's broker fills them after it has answered.
    pub async fn until_readable(&self, messages: u64) -> Result<()> {
        let broker = connect(&self.broker_address).await?;
        let began = Instant::now();
        loop {
            let mut readable = 0;
            for (topic, queue_id) in self.queues() {
                let request = Request::new(RequestCode::GET_MAX_OFFSET)
                    .fields(QueueRequest { topic, queue_id });
                readable += broker.call(request).await?.success()?.header::<OffsetReply>()?.offset;
            }
            if readable >= messages.cast_signed() {
                return Ok(());
            }
            ensure!(
                began.elapsed() < BROKER_TIMEOUT,
                "{messages} messages were acknowledged, and only {readable} are in the queues"
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn remove(&self) -> Result<()> {
        let remove = async {
            let broker = connect(&self.broker_address).await?;
            let name_server = connect(&self.name_server).await?;
            // The heartbeats of a release make a retry topic.
            let retries = (self.lanes.len() > 1).then(|| format!("%RETRY%{}", self.group));
            for topic in self.topics.iter().chain(&retries) {
                let request = Request::new(RequestCode::DELETE_TOPIC_IN_BROKER);
                broker.call(request.fields(TopicRequest { topic })).await?.success()?;
                let request = Request::of(DeleteRouteRequest { topic, cluster_name: None });
                name_server.call(request).await?.success()?;
            }
            let request = Request::new(RequestCode::DELETE_SUBSCRIPTIONGROUP)
                .fields([("groupName", self.group.as_str()), ("cleanOffset", "true")]);
            // A run that only sent has created no group, so a refusal is not an error.
            broker.call(request).await?;
            anyhow::Ok(())
        };
        remove.await.with_context(|| format!("cannot delete the topics named {}-*", self.group))
    }
}

async fn connect(address: &str) -> Result<Client> {
    let client = Client::connect(address).await;
    Ok(client
        .with_context(|| format!("cannot connect to {}", hide_secrets(address)))?
        .with_timeout(BROKER_TIMEOUT))
}
