//! A broker whose log and metadata can be frozen at any moment, and clients for it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use graymq_commitlog::simulation::{SimulatedDisk, Snapshot};
use graymq_commitlog::{FlushMode, Options, Placed, Recovery};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::admin::controls::advance_clock;
use crate::admission::Admission;
use crate::auth::acl::Principal;
use crate::config::{FlushDiskType, Settings};
use crate::core::{
    self, Broker, Decision, Delivery, GroupQueue, HalfId, LongPoll, LongPollBudget, LongPollMemory,
    Payload, Polled, PullRequest, PullStatus, ReadLimits, RecordFlags, SendRequest, Sender,
    SentMessage, TopicConfig, TopicTemplate,
};
use crate::error::Error;
use crate::filter::Filter;
use crate::group::{ClientLibrary, Committer, Consumer, Subscription};
use crate::groups::{
    CheckBack, ClientCallbacks, ConsumerRegistration, Heartbeat, Requester, Session, SessionInfo,
    Unconfirmed,
};
use crate::model::{GroupName, Lane, QueueId, SessionId, Timestamp};
use crate::namesrv::NameServer;
use crate::route::Advertiser;
use crate::storage::{Change, Metadata, MetadataError, Storage, Table};

const ADDRESS: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 10_911);
const ADMITTED: Admission<'static> =
    Admission { principal: &Principal::Unrestricted, faults: None };
pub const TOPIC: &str = "Orders";
pub const QUEUES: QueueId = 2;
pub const GROUP: &str = "billing";
const PRODUCERS: &str = "shop";
pub const SEGMENT_BYTES: u64 = 8192;

type Rows = BTreeMap<(Table, String), Vec<u8>>;

/// All that is stored at one moment.
#[derive(Clone)]
pub struct DiskState {
    pub log: Snapshot,
    pub metadata: Rows,
}

/// How a test steers and watches the writes of metadata.
#[derive(Default)]
pub struct MetadataControls {
    /// A write waits for as long as a test holds this.
    pub stall: Mutex<()>,
    pub is_full: AtomicBool,
    /// The table and key of each row, for each write so far.
    pub writes: Mutex<Vec<Vec<(Table, String)>>>,
}

/// Metadata that is durable when a write returns, and that notes the moments around each write.
struct Recorder {
    disk: Weak<SimulatedDisk>,
    rows: Mutex<Rows>,
    moments: Mutex<Vec<DiskState>>,
    pub controls: MetadataControls,
}

impl Recorder {
    fn with(&self, log: Snapshot) -> DiskState {
        DiskState { log, metadata: self.rows.lock().clone() }
    }

    fn now(&self) -> DiskState {
        self.with(self.disk.upgrade().unwrap().snapshot().unwrap())
    }
}

impl Metadata for Recorder {
    fn read(&self, table: Table) -> Result<Vec<(String, Vec<u8>)>, MetadataError> {
        let rows = self.rows.lock().clone().into_iter().filter(|((of, _), _)| *of == table);
        Ok(rows.map(|((_, key), value)| (key, value)).collect())
    }

    fn write(&self, changes: &[Change]) -> Result<(), MetadataError> {
        drop(self.controls.stall.lock());
        if self.controls.is_full.load(Ordering::Relaxed) {
            return Err(MetadataError::Store("the disk is full".into()));
        }
        self.controls
            .writes
            .lock()
            .push(changes.iter().map(|change| (change.table, change.key.clone())).collect());
        let before = self.now();
        for Change { table, key, value } in changes.iter().cloned() {
            match value {
                Some(value) => self.rows.lock().insert((table, key), value),
                None => self.rows.lock().remove(&(table, key)),
            };
        }
        let after = self.with(before.log.clone());
        self.moments.lock().extend([before, after]);
        Ok(())
    }
}

/// How a message is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    /// For a minute.
    Delayed,
    /// For a minute and a half.
    Timed,
    Half,
}

struct NoCallbacks;

impl ClientCallbacks for NoCallbacks {
    fn rebalance(&self, _: &GroupName) {}
    fn check_back(&self, _: &CheckBack<'_>) {}
}

/// A broker with no background threads, so that nothing happens unless a test does it.
pub struct Machine {
    pub broker: Arc<Broker>,
    pub disk: Arc<SimulatedDisk>,
    pub recovery: Recovery,
    recorder: Arc<Recorder>,
    _folder: TempDir,
}

impl Machine {
    pub fn new(flush: FlushDiskType) -> Machine {
        let folder = tempfile::tempdir().unwrap();
        let machine = Machine::start(flush, SimulatedDisk::new(folder.path()), Rows::new(), folder);
        let config = |_: &_, _: Option<&_>| Ok(TopicConfig::plain(QUEUES));
        machine.broker.topics.put(&[TOPIC.parse().unwrap()], config).unwrap();
        machine.take_moments();
        machine
    }

    /// Another broker, started on what a power cut at `moment` leaves.
    pub fn after_power_cut(&self, moment: &DiskState, seed: u64) -> Machine {
        let folder = tempfile::tempdir().unwrap();
        let disk = moment.log.cut_power(folder.path(), seed).unwrap();
        Machine::start(self.flush_disk_type(), disk, moment.metadata.clone(), folder)
    }

    pub fn after_kill(&self, moment: &DiskState) -> Machine {
        let folder = tempfile::tempdir().unwrap();
        let disk = moment.log.kill(folder.path()).unwrap();
        Machine::start(self.flush_disk_type(), disk, moment.metadata.clone(), folder)
    }

    fn flush_disk_type(&self) -> FlushDiskType {
        self.broker.settings.get().flush_disk_type
    }

    fn start(flush: FlushDiskType, disk: Arc<SimulatedDisk>, rows: Rows, folder: TempDir) -> Self {
        let settings = Settings {
            flush_disk_type: flush,
            transaction_check_max: 1_000_000,
            max_store_bytes: Some(2 * SEGMENT_BYTES),
            mapped_file_size_commit_log: SEGMENT_BYTES,
            ..Settings::default()
        };
        let mut options = Options { segment_bytes: SEGMENT_BYTES, ..Options::default() };
        if flush == FlushDiskType::Sync {
            options.flush = FlushMode::Sync;
        }
        let (log, recovery) = disk.open(options).unwrap();
        let recorder = Arc::new(Recorder {
            disk: Arc::downgrade(&disk),
            rows: Mutex::new(rows),
            moments: Mutex::default(),
            controls: MetadataControls::default(),
        });
        let watcher = Arc::clone(&recorder);
        disk.watch(move |log| watcher.moments.lock().push(watcher.with(log)));

        let ports = BTreeMap::from([(Lane::NORMAL, 10_911)]);
        let advertiser = Arc::new(Advertiser::new(ports, BTreeMap::new(), &settings));
        let name_server = NameServer::open(settings.clone(), recorder.clone()).unwrap();
        let routes = name_server.routes.attach((&settings).into(), advertiser.clone());
        let storage = Storage { log: Arc::new(log), metadata: recorder.clone(), folder: None };
        let broker = Broker::open(settings, storage, advertiser, routes).unwrap();
        Machine { broker, disk, recovery, recorder, _folder: folder }
    }

    pub fn metadata(&self) -> &MetadataControls {
        &self.recorder.controls
    }

    pub fn now(&self) -> DiskState {
        self.recorder.now()
    }

    /// The moments before each sync and around each write of metadata, since the last call.
    pub fn take_moments(&self) -> Vec<DiskState> {
        std::mem::take(&mut self.recorder.moments.lock())
    }

    pub fn connect(&self, lane: Lane) -> Client {
        let info = SessionInfo {
            id: SessionId::next(),
            address: ADDRESS,
            port_lane: lane,
            sends_heartbeats: true,
        };
        let session = self.broker.membership.open_session(info, Box::new(NoCallbacks));
        Client { broker: Arc::clone(&self.broker), session, group: GROUP }
    }

    pub fn join(&self, group: &'static str, lane: Lane) -> Client {
        let (client, joined) = self.begin_join(group, lane);
        confirm(&self.broker, joined.unwrap());
        client
    }

    /// Sends a heartbeat, and does not wait for its reply.
    pub fn begin_join(
        &self,
        group: &'static str,
        lane: Lane,
    ) -> (Client, Result<Unconfirmed<()>, Error>) {
        let mut client = self.connect(lane.clone());
        client.group = group;
        let subscription = Subscription { filter: Filter::default(), version: 0 };
        let subscriptions = [(TOPIC.parse().unwrap(), subscription)].into();
        let consumer = Consumer { subscriptions, ..Consumer::default() };
        let heartbeat = Heartbeat {
            client: format!("{group}-{lane}").parse().unwrap(),
            gray_flag: None,
            library: ClientLibrary::default(),
            producer_groups: Vec::new(),
            consumers: vec![ConsumerRegistration { group: group.parse().unwrap(), consumer }],
        };
        let joined = self.broker.membership.heartbeat(&client.requester(), heartbeat, |_| {});
        (client, joined)
    }

    /// Sends the message whose body is the number `id`.
    pub fn send(&self, id: usize, kind: Kind, lane: Lane) -> Result<Placed, Error> {
        let delivery = match kind {
            Kind::Plain => Delivery::Now,
            Kind::Delayed => Delivery::Level(5),
            Kind::Timed => Delivery::At(self.broker.clock.wall() + Duration::from_secs(90)),
            Kind::Half => Delivery::Transactional { producer_group: PRODUCERS, check_after: None },
        };
        let body = id.to_string();
        let request = SendRequest {
            topic: TOPIC,
            queue: Some(id as QueueId % QUEUES),
            template: TopicTemplate::default(),
            record_flags: RecordFlags::default(),
            born_time: Timestamp(0),
            store_host: ADDRESS,
            reconsume_times: 0,
            max_reconsume_times: None,
            payload: Payload::One(SentMessage {
                body: body.as_bytes(),
                delivery,
                ..SentMessage::default()
            }),
        };
        // The sender does not wait for a sync, so that a power cut can take its message.
        let (result, _) =
            self.broker.sends.send(&Sender::Operator { lane, address: ADDRESS }, &request)?.split();
        Ok(result.placed[0])
    }

    pub fn decide(&self, half: &Placed, decision: Decision) -> Result<(), Error> {
        let half = HalfId { position: half.entry.position, offset: half.entry.offset };
        self.broker.transactions.end(ADMITTED, PRODUCERS, half, decision).map(drop)
    }

    pub fn advance(&self, seconds: u64) {
        advance_clock(&self.broker, Duration::from_secs(seconds)).unwrap();
    }
}

/// A connection, which closes when it is dropped.
pub struct Client {
    broker: Arc<Broker>,
    session: Arc<Session>,
    group: &'static str,
}

impl Client {
    pub fn requester(&self) -> Requester<'_> {
        Requester { session: &self.session, gray_flag: None, admission: ADMITTED }
    }

    /// Pulls once from the stored offset and commits. Returns nothing at the queue's end.
    pub fn consume(&self, queue: QueueId, max_messages: usize) -> Option<Vec<usize>> {
        let broker = &self.broker;
        let from = self.requester();
        let at = GroupQueue { group: self.group, topic: TOPIC, queue };
        let stored = confirm(broker, broker.consumers.stored_offset(&from, at).unwrap());
        let request = PullRequest {
            group: self.group,
            topic: TOPIC,
            queue,
            offset: Some(stored.unwrap_or_default()),
            limits: ReadLimits { messages: max_messages, bytes: u64::MAX },
            filter: None,
            required_version: None,
            commit: None,
            long_poll: LongPoll {
                timeout: Duration::ZERO,
                budget: &LongPollBudget::new(&LongPollMemory::new(0)),
            },
        };
        let Polled::Ready(batch) = core::pull(&broker.reader, &from, request).unwrap() else {
            panic!("a pull with no time to wait was held")
        };
        let batch = confirm(broker, batch);
        confirm(
            broker,
            broker.consumers.commit(&from, Committer::Consumer, at, batch.next).unwrap(),
        );
        let id = |body| str::from_utf8(body).unwrap().parse().unwrap();
        let ids = batch.records.iter().map(|record| id(record.body())).collect();
        (batch.status != PullStatus::Nothing).then_some(ids)
    }

    pub fn drain(&self) -> Vec<usize> {
        let rest = |queue| std::iter::from_fn(move || self.consume(queue, 32)).flatten();
        (0..QUEUES).flat_map(rest).collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.broker.membership.close_session(&self.session);
    }
}

/// Waits as a front does, and saves the groups in place of their thread if the result needs that.
fn confirm<T>(broker: &Broker, result: Unconfirmed<T>) -> T {
    let result = match result.into_ready() {
        Ok(value) => return value,
        Err(waiting) => waiting,
    };
    if broker.groups.has_replies_waiting() {
        broker.groups.save().unwrap();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(result.confirmed()).unwrap()
}
