//! One connection to one name server, from the first registration to the last.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use graymq_remoting::client::Client;
use graymq_remoting::connection::{CallError, Config};
use graymq_remoting::frame::{Body, ToFields};
use graymq_remoting::messages::{
    BrokerRequest, DataVersion, RegisterBrokerRequest, Registration, TopicConfig, TopicTable,
    body_crc32,
};
use graymq_remoting::signature::Credentials;
use graymq_remoting::{Command, Request, RequestCode, ResponseCode};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::backlog::{Batch, Topics};
use super::{ClientSecurity, NamesrvClient, RegistrationStatus};
use crate::cluster::command_channel::{CommandHandler, LANES_FIELD};
use crate::model::{Lane, Timestamp, TopicName};
use crate::route::{BrokerAddress, LocalEndpoint, TopicQueues};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a stopping broker waits to be unregistered. Closing the connection does it too.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// The time between registrations when nothing changes, as with Apache.
const PERIOD: Duration = Duration::from_secs(30);
/// Few enough for one frame, however long their names are.
const TOPICS_PER_REQUEST: usize = 5000;

#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error(transparent)]
    Connect(#[from] io::Error),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Encode(#[from] serde_json::Error),
    #[error(transparent)]
    Broker(#[from] crate::error::Error),
}

/// Keeps the broker registered with name server number `index`, until it stops.
pub(super) async fn keep_registered(
    namesrv_client: Arc<NamesrvClient>,
    handler: Arc<CommandHandler>,
    security: Arc<ClientSecurity>,
    index: usize,
) {
    while let Some(Err(cause)) = attempt(&namesrv_client, &handler, &security, index).await {
        namesrv_client.report(index, RegistrationStatus::Failed(cause.to_string()));
        namesrv_client.stop.run_until_cancelled(tokio::time::sleep(RECONNECT_PAUSE)).await;
    }
}

/// Ends with an error, or with nothing when the broker stops.
async fn attempt(
    namesrv_client: &NamesrvClient,
    handler: &Arc<CommandHandler>,
    security: &ClientSecurity,
    index: usize,
) -> Option<Result<(), Broken>> {
    let mut session = match namesrv_client
        .stop
        .run_until_cancelled(Session::open(namesrv_client, handler, security, index))
        .await?
    {
        Ok(session) => session,
        Err(cause) => return Some(Err(cause.into())),
    };
    namesrv_client.connections.set(index, Some(session.client.clone()));
    let outcome = namesrv_client.stop.run_until_cancelled(session.run()).await;
    namesrv_client.connections.set(index, None);
    namesrv_client.backlog.acknowledge(index, None);
    if let (None, Some(address)) = (&outcome, session.registered_at.take()) {
        _ = timeout(FAREWELL_TIMEOUT, session.unregister(&address)).await;
    }
    outcome
}

struct Session<'a> {
    namesrv_client: &'a NamesrvClient,
    handler: &'a CommandHandler,
    security: &'a ClientSecurity,
    index: usize,
    client: Client,
    /// The credentials that the name server last accepted.
    accepted: Option<Credentials>,
    /// Whether the broker takes the name server's orders, if that gives any.
    answers_to_it: Option<bool>,
    /// This machine's end of the connection.
    local: IpAddr,
    version: DataVersion,
    registered_at: Option<String>,
}

impl<'a> Session<'a> {
    async fn open(
        namesrv_client: &'a NamesrvClient,
        handler: &'a Arc<CommandHandler>,
        security: &'a ClientSecurity,
        index: usize,
    ) -> io::Result<Session<'a>> {
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(&namesrv_client.addresses[index]))
            .await??;
        stream.set_nodelay(true)?;
        let local = stream.local_addr()?.ip();
        let config = Config { idle_timeout: None, ..Config::default() };
        let (client, mut orders) = match &security.tls {
            Some(tls) => {
                let handshake = tls.connect(stream.peer_addr()?.ip().into(), stream);
                let stream = timeout(CONNECT_TIMEOUT, handshake).await?.map_err(|cause| {
                    io::Error::new(cause.kind(), format!("the TLS handshake failed: {cause}"))
                })?;
                Client::over(stream, config)
            }
            None => Client::over(stream, config),
        };
        let (tasks, obeying) = (namesrv_client.tasks.clone(), Arc::clone(handler));
        namesrv_client.tasks.spawn(namesrv_client.stop.clone().run_until_cancelled_owned(
            async move {
                while let Some(order) = orders.recv().await {
                    tasks.spawn(Arc::clone(&obeying).execute(order));
                }
            },
        ));
        let Timestamp(timestamp) = Timestamp::by_system_clock();
        Ok(Session {
            namesrv_client,
            handler,
            security,
            index,
            accepted: None,
            answers_to_it: None,
            client: client.with_timeout(CALL_TIMEOUT),
            local,
            version: DataVersion { timestamp, ..DataVersion::default() },
            registered_at: None,
        })
    }

    async fn run(&mut self) -> Result<(), Broken> {
        let (namesrv_client, index) = (self.namesrv_client, self.index);
        self.send_changes(namesrv_client.backlog.begin(index)).await?;
        namesrv_client.report(
            index,
            RegistrationStatus::Registered { governs: self.answers_to_it == Some(true) },
        );
        if namesrv_client.is_ungoverned() {
            self.handler.broker.own_policy()?;
        }
        if self.answers_to_it == Some(false) {
            let (address, cause) = (&namesrv_client.addresses[index], CommandHandler::UNGUARDED);
            tracing::warn!(
                "this broker is only routed to by the name server at {address}: {cause}"
            );
        }
        if namesrv_client.host.is_loopback() && !self.local.is_loopback() {
            tracing::warn!(
                "this broker listens on {}, where only its own machine reaches it; to serve others, start it with --host 0.0.0.0",
                namesrv_client.host
            );
        }
        let mut period = tokio::time::interval_at(Instant::now() + PERIOD, PERIOD);
        loop {
            tokio::select! {
                batch = namesrv_client.backlog.next(index) => self.send_changes(batch).await?,
                _ = period.tick() => self.register(&namesrv_client.backlog.all(), false).await?,
                _ = self.client.closed() => return Err(CallError::Closed.into()),
            }
        }
    }

    async fn send_changes(&mut self, Batch { mut topics, change }: Batch) -> Result<(), Broken> {
        match self.register(&topics, true).await {
            // The name server has dropped this broker, for its silence or along with a namesake.
            // Connecting anew would lose the answer to the order that made the change.
            Err(Broken::Call(CallError::Refused {
                code: ResponseCode::ILLEGAL_OPERATION, ..
            })) => {
                topics.extend(self.namesrv_client.backlog.all());
                self.register(&topics, true).await?;
            }
            outcome => outcome?,
        }
        self.namesrv_client.backlog.acknowledge(self.index, Some(change));
        Ok(())
    }

    /// A name server replaces the topics that it knows only under a new version. So a mere renewal
    /// leaves a wiped write permission wiped.
    async fn register(&mut self, topics: &Topics, changed: bool) -> Result<(), Broken> {
        if topics.is_empty() {
            return Ok(());
        }
        let NamesrvClient { broker, .. } = self.namesrv_client;
        let lanes = self.lanes();
        let address =
            lanes[&Lane::NORMAL].clone().resolve(LocalEndpoint::At(self.local)).to_string();
        let lanes = [(LANES_FIELD, serde_json::to_string(&lanes)?)];
        for topics in Vec::from_iter(topics).chunks(TOPICS_PER_REQUEST) {
            self.version.counter += i64::from(changed);
            let body = serde_json::to_vec(&registration(self.version, topics))?;
            let header = RegisterBrokerRequest {
                cluster_name: &broker.cluster,
                broker_name: &broker.name,
                broker_addr: &address,
                broker_id: broker.id.cast_signed(),
                // Apache insists on one, though no replica can copy from it.
                ha_server_addr: &address,
                body_crc32: body_crc32(&body),
                ..RegisterBrokerRequest::default()
            };
            let request = Request::new(RequestCode::REGISTER_BROKER).fields((header, &lanes));
            let reply = self.call(request.body(&body)).await?;
            self.answers_to_it = self.handler.answers_to(&reply);
        }
        // Apache would take the closing of this connection for the end of the old address only.
        match self.registered_at.replace(address.clone()) {
            Some(old) if old != address => Ok(self.unregister(&old).await?),
            _ => Ok(()),
        }
    }

    /// A broker that listens on one address can be reached only there.
    fn lanes(&self) -> BTreeMap<Lane, BrokerAddress> {
        let NamesrvClient { advertiser, host, .. } = self.namesrv_client;
        let mut lanes = advertiser.addresses();
        for place in lanes.values_mut().filter(|_| !host.is_unspecified()) {
            place.host.get_or_insert_with(|| host.to_string());
        }
        lanes
    }

    async fn unregister(&mut self, address: &str) -> Result<(), CallError> {
        let NamesrvClient { broker, .. } = self.namesrv_client;
        let request = Request::new(RequestCode::UNREGISTER_BROKER).fields(BrokerRequest {
            cluster_name: &broker.cluster,
            broker_name: &broker.name,
            broker_addr: address,
            broker_id: Some(broker.id.cast_signed()),
        });
        self.call(request).await.map(drop)
    }

    /// Makes a request that must succeed. Which secret a name server wants shows only by trying.
    async fn call(
        &mut self,
        request: Request<impl ToFields + Clone, impl Body + Clone>,
    ) -> Result<Command<'static>, CallError> {
        let mut candidates = self
            .accepted
            .take()
            .into_iter()
            .chain((self.security.admin_accounts)())
            .chain(self.security.token.clone())
            .peekable();
        while let Some(credentials) = candidates.next() {
            let reply =
                self.client.with_credentials(credentials.clone()).call(request.clone()).await?;
            if reply.status() != ResponseCode::NO_PERMISSION || candidates.peek().is_none() {
                self.accepted = Some(credentials);
                return reply.success();
            }
        }
        self.client.call(request).await?.success()
    }
}

fn registration(data_version: DataVersion, topics: &[(&TopicName, &TopicQueues)]) -> Registration {
    let table = topics.iter().map(|(topic, queues)| {
        let config = TopicConfig {
            topic_name: topic.to_string(),
            read_queue_nums: queues.read,
            write_queue_nums: queues.write,
            perm: queues.permission,
            topic_sys_flag: queues.sys_flag,
            ..TopicConfig::default()
        };
        (topic.to_string(), config)
    });
    let topics = TopicTable { data_version, topic_config_table: table.collect() };
    Registration { filter_server_list: Vec::new(), topics }
}
