//! Keeps the broker registered with one name server, and reconnects after a failure.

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
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::lookup::Connections;
use super::status::{RegistrationStatus, Statuses};
use super::topics::{Batch, PublishedTopics, Topics};
use crate::auth::connect::{Connected, connect};
use crate::cluster::command_channel::{
    CommandHandler, Commands, GRPC_FIELD, LANES_FIELD, UNGUARDED_NAME_SERVER,
};
use crate::model::{Lane, Timestamp, TopicName};
use crate::namesrv::BrokerIdentity;
use crate::route::{Advertiser, BrokerAddress, LocalEndpoint, TopicQueues};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a stopping broker waits to be unregistered. Closing the connection unregisters it too.
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// The time between registrations when nothing changes, as with Apache.
const REGISTER_PERIOD: Duration = Duration::from_secs(30);
/// This many topics fit into one frame, however long their names are.
const TOPICS_PER_REQUEST: usize = 5000;

/// How a broker protects its connections to name servers.
pub(crate) struct ClientSecurity {
    /// `None` if the connections are plain TCP.
    pub tls: Option<TlsConnector>,
    /// Returns the keys of the admin accounts. They can change while the broker runs.
    pub admin_accounts: Box<dyn Fn() -> Vec<Credentials> + Send + Sync>,
    /// The keys that are derived from the HTTP token.
    pub token: Option<Credentials>,
}

/// What the tasks of all name servers share.
pub(super) struct Shared {
    pub broker: BrokerIdentity,
    pub advertiser: Arc<Advertiser>,
    /// The address that the broker listens on.
    pub host: IpAddr,
    /// The name servers. The next three fields know each by its index here.
    pub addresses: Vec<String>,
    pub topics: PublishedTopics,
    pub connections: Connections,
    pub statuses: Statuses,
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
enum SessionError {
    #[error(transparent)]
    Connect(#[from] io::Error),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Encode(#[from] serde_json::Error),
    #[error(transparent)]
    Broker(#[from] crate::error::Error),
}

/// The task for one name server.
pub(super) struct Registrar {
    pub shared: Arc<Shared>,
    pub handler: Arc<CommandHandler>,
    pub security: Arc<ClientSecurity>,
    pub index: usize,
}

impl Registrar {
    /// Runs until the broker stops.
    pub async fn keep_registered(self) {
        while let Err(cause) = self.run_session().await {
            self.set_status(RegistrationStatus::Failed(cause.to_string()));
            self.shared.stop.run_until_cancelled(tokio::time::sleep(RECONNECT_PAUSE)).await;
        }
    }

    /// Returns `Ok` only when the broker stops.
    async fn run_session(&self) -> Result<(), SessionError> {
        let Shared { stop, connections, topics, .. } = &*self.shared;
        let Some(connected) = stop.run_until_cancelled(self.connect()).await else { return Ok(()) };
        let mut session = connected?;
        connections.set(self.index, Some(session.client.clone()));
        let outcome = stop.run_until_cancelled(session.run()).await;
        connections.set(self.index, None);
        topics.acknowledge(self.index, None);
        if let Some(failure) = outcome {
            return failure;
        }
        if let Some(address) = session.registered_address.take() {
            _ = timeout(UNREGISTER_TIMEOUT, session.unregister(&address)).await;
        }
        Ok(())
    }

    /// Opens a connection, and starts to execute the commands that arrive on it.
    async fn connect(&self) -> io::Result<Session<'_>> {
        let Connected { stream, local_ip } =
            connect(self.address(), self.security.tls.as_ref()).await?;
        let (client, mut commands) =
            Client::over(stream, Config { idle_timeout: None, ..Config::default() });
        let tasks = self.shared.tasks.clone();
        let handler = Arc::clone(&self.handler);
        self.shared.tasks.spawn(self.shared.stop.clone().run_until_cancelled_owned(async move {
            while let Some(command) = commands.recv().await {
                tasks.spawn(Arc::clone(&handler).execute(command));
            }
        }));
        let Timestamp(timestamp) = Timestamp::by_system_clock();
        Ok(Session {
            registrar: self,
            client: client.with_timeout(CALL_TIMEOUT),
            accepted_credentials: None,
            commands: Commands::NotSent,
            local_ip,
            data_version: DataVersion { timestamp, ..DataVersion::default() },
            registered_address: None,
        })
    }

    fn address(&self) -> &str {
        &self.shared.addresses[self.index]
    }

    fn set_status(&self, status: RegistrationStatus) {
        self.shared.statuses.set(self.index, self.address(), status);
    }
}

/// One connection to the name server.
struct Session<'a> {
    registrar: &'a Registrar,
    client: Client,
    /// The credentials that the name server accepted last. They are tried first.
    accepted_credentials: Option<Credentials>,
    commands: Commands,
    /// This machine's end of the connection.
    local_ip: IpAddr,
    data_version: DataVersion,
    registered_address: Option<String>,
}

impl Session<'_> {
    /// Registers, and then sends every change. It ends only with an error.
    async fn run(&mut self) -> Result<(), SessionError> {
        let Registrar { shared, handler, index, .. } = self.registrar;
        self.send_changes(shared.topics.take_all(*index)).await?;
        self.registrar.set_status(RegistrationStatus::Registered(self.commands));
        if shared.statuses.all_only_route() {
            handler.broker.policy.take_ownership()?;
        }
        self.warn_of_mistakes();
        let mut period =
            tokio::time::interval_at(Instant::now() + REGISTER_PERIOD, REGISTER_PERIOD);
        loop {
            tokio::select! {
                batch = shared.topics.take_changes(*index) => self.send_changes(batch).await?,
                _ = period.tick() => self.register(&shared.topics.all(), false).await?,
                _ = self.client.closed() => return Err(CallError::Closed.into()),
            }
        }
    }

    fn warn_of_mistakes(&self) {
        if self.commands == Commands::Refused {
            tracing::warn!(
                "this broker is only routed to by the name server at {}: {UNGUARDED_NAME_SERVER}",
                self.registrar.address()
            );
        }
        let host = self.registrar.shared.host;
        if host.is_loopback() && !self.local_ip.is_loopback() {
            tracing::warn!(
                "this broker listens on {host}, where only its own machine reaches it; to serve others, start it with --host 0.0.0.0"
            );
        }
    }

    async fn send_changes(
        &mut self,
        Batch { mut topics, change }: Batch,
    ) -> Result<(), SessionError> {
        let Registrar { shared, index, .. } = self.registrar;
        match self.register(&topics, true).await {
            // The name server has removed this broker: its heartbeat timed out, or another broker
            // of the same name has left. It now needs all topics. They are sent on this connection,
            // because the command that made the change must still be answered on it.
            Err(SessionError::Call(CallError::Refused {
                code: ResponseCode::ILLEGAL_OPERATION,
                ..
            })) => {
                topics.extend(shared.topics.all());
                self.register(&topics, true).await?;
            }
            outcome => outcome?,
        }
        shared.topics.acknowledge(*index, Some(change));
        Ok(())
    }

    /// The data version goes up only if the topics have `changed`. A name server replaces known
    /// topics only for a new version, so a periodic registration does not undo `wipeWritePerm`.
    async fn register(&mut self, topics: &Topics, changed: bool) -> Result<(), SessionError> {
        if topics.is_empty() {
            return Ok(());
        }
        let broker = &self.registrar.shared.broker;
        let lanes = self.lane_addresses();
        let address =
            lanes[&Lane::NORMAL].clone().resolve(LocalEndpoint::At(self.local_ip)).to_string();
        let grpc_ports = serde_json::to_string(&self.registrar.shared.advertiser.grpc_ports)?;
        let lanes = [(LANES_FIELD, serde_json::to_string(&lanes)?), (GRPC_FIELD, grpc_ports)];
        for topics in Vec::from_iter(topics).chunks(TOPICS_PER_REQUEST) {
            if changed {
                self.data_version.counter += 1;
            }
            let body = serde_json::to_vec(&registration(self.data_version, topics))?;
            let header = RegisterBrokerRequest {
                cluster_name: &broker.cluster,
                broker_name: &broker.name,
                broker_addr: &address,
                broker_id: broker.id.cast_signed(),
                // Apache's name server requires this field. No replica can copy from the address.
                ha_server_addr: &address,
                body_crc32: body_crc32(&body),
                ..RegisterBrokerRequest::default()
            };
            let request = Request::new(RequestCode::REGISTER_BROKER).fields((header, &lanes));
            let reply = self.call(request.body(&body)).await?;
            self.commands = self.registrar.handler.commands_of(&reply);
        }
        // Apache's name server removes only one address when a connection closes. So if the address
        // has changed, the old one is unregistered now.
        match self.registered_address.replace(address.clone()) {
            Some(old) if old != address => Ok(self.unregister(&old).await?),
            _ => Ok(()),
        }
    }

    fn lane_addresses(&self) -> BTreeMap<Lane, BrokerAddress> {
        let Shared { advertiser, host, .. } = &*self.registrar.shared;
        let mut lanes = advertiser.addresses();
        // A broker that listens on one address can be reached only there.
        if !host.is_unspecified() {
            for address in lanes.values_mut() {
                address.host.get_or_insert_with(|| host.to_string());
            }
        }
        lanes
    }

    async fn unregister(&mut self, address: &str) -> Result<(), CallError> {
        let broker = &self.registrar.shared.broker;
        let request = Request::new(RequestCode::UNREGISTER_BROKER).fields(BrokerRequest {
            cluster_name: &broker.cluster,
            broker_name: &broker.name,
            broker_addr: address,
            broker_id: Some(broker.id.cast_signed()),
        });
        self.call(request).await?;
        Ok(())
    }

    /// Makes a request that must succeed. A name server does not say which credentials it wants, so
    /// they are tried one after another. With none, the request is not signed.
    async fn call(
        &mut self,
        request: Request<impl ToFields + Clone, impl Body + Clone>,
    ) -> Result<Command<'static>, CallError> {
        let security = &self.registrar.security;
        let mut candidates = Vec::from_iter(self.accepted_credentials.take());
        candidates.extend((security.admin_accounts)());
        candidates.extend(security.token.clone());

        let mut refusal = None;
        for credentials in candidates {
            let reply =
                self.client.with_credentials(credentials.clone()).call(request.clone()).await?;
            if reply.status() != ResponseCode::NO_PERMISSION {
                self.accepted_credentials = Some(credentials);
                return reply.success();
            }
            refusal = Some(reply);
        }
        match refusal {
            Some(refusal) => refusal.success(),
            None => self.client.call(request).await?.success(),
        }
    }
}

fn registration(data_version: DataVersion, topics: &[(&TopicName, &TopicQueues)]) -> Registration {
    let table = topics.iter().map(|(topic, queues)| {
        let config = TopicConfig {
            topic_name: topic.to_string(),
            read_queue_nums: queues.read,
            write_queue_nums: queues.write,
            perm: queues.permission,
            topic_sys_flag: queues.unit_flags,
            ..TopicConfig::default()
        };
        (topic.to_string(), config)
    });
    let topics = TopicTable { data_version, topic_config_table: table.collect() };
    Registration { filter_server_list: Vec::new(), topics }
}
