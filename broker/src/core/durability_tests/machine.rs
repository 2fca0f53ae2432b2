//! A broker whose log and metadata can be frozen at any moment, and clients for it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use graymq_commitlog::simulation::{SimulatedDisk, Snapshot};
use graymq_commitlog::{FlushMode, Options, Placed, Recovery, properties};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::config::{FlushDiskType, Settings};
use crate::core::*;
use crate::filter::Filter;
use crate::group::{Consumer, Subscription};
use crate::model::{GroupName, Lane, QueueOffset, property};
use crate::namesrv::NameServer;
use crate::route::LocalEndpoint;
use crate::storage::{Change, MetadataError, Table};

pub const TOPIC: &str = "Orders";
pub const QUEUES: i32 = 2;
pub const GROUP: &str = "billing";
const PRODUCERS: &str = "shop";
pub const SEGMENT_BYTES: u64 = 8192;

type Rows = BTreeMap<(Table, String), Vec<u8>>;

/// All that is stored at one moment.
#[derive(Clone)]
pub struct Moment {
    pub log: Snapshot,
    pub metadata: Rows,
}

/// Metadata that is durable when a write returns, and that notes the moments around each write.
struct Recorder {
    disk: Weak<SimulatedDisk>,
    rows: Mutex<Rows>,
    moments: Mutex<Vec<Moment>>,
}

impl Recorder {
    fn with(&self, log: Snapshot) -> Moment {
        Moment { log, metadata: self.rows.lock().clone() }
    }

    fn now(&self) -> Moment {
        self.with(self.disk.upgrade().unwrap().snapshot().unwrap())
    }
}

impl Metadata for Recorder {
    fn read(&self, table: Table) -> Result<Vec<(String, Vec<u8>)>, MetadataError> {
        let rows = self.rows.lock().clone().into_iter().filter(|((of, _), _)| *of == table);
        Ok(rows.map(|((_, key), value)| (key, value)).collect())
    }

    fn write(&self, changes: &[Change]) -> Result<(), MetadataError> {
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

struct Deaf;

impl ClientSink for Deaf {
    fn rebalance(&self, _: &GroupName) {}
    fn check_back(&self, _: &CheckBack) {}
}

/// A broker with no housekeeper, so that nothing happens unless a test does it.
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
        let config = |_: &_, _: Option<&_>| Ok(TopicConfig::plain(QUEUES as u32));
        machine.broker.put_topics(&[TOPIC.parse().unwrap()], false, config).unwrap();
        machine.take_moments();
        machine
    }

    /// Another broker, started on what a power cut at `moment` leaves.
    pub fn after_power_cut(&self, moment: &Moment, seed: u64) -> Machine {
        let folder = tempfile::tempdir().unwrap();
        let disk = moment.log.cut_power(folder.path(), seed).unwrap();
        Machine::start(self.flush_disk_type(), disk, moment.metadata.clone(), folder)
    }

    pub fn after_kill(&self, moment: &Moment) -> Machine {
        let folder = tempfile::tempdir().unwrap();
        let disk = moment.log.kill(folder.path()).unwrap();
        Machine::start(self.flush_disk_type(), disk, moment.metadata.clone(), folder)
    }

    fn flush_disk_type(&self) -> FlushDiskType {
        self.broker.settings().flush_disk_type
    }

    fn start(flush: FlushDiskType, disk: Arc<SimulatedDisk>, rows: Rows, folder: TempDir) -> Self {
        let settings = Settings {
            flush_disk_type: flush,
            transaction_check_max: 1_000_000,
            max_store_bytes: Some(2 * SEGMENT_BYTES),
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
        });
        let watcher = Arc::clone(&recorder);
        disk.watch(move |log| watcher.moments.lock().push(watcher.with(log)));

        let ports = BTreeMap::from([(Lane::NORMAL, 10_911)]);
        let advertiser = Arc::new(Advertiser::new(ports, BTreeMap::new(), &settings));
        let name_server = NameServer::open(settings.clone(), recorder.clone()).unwrap();
        let routes = name_server.routes.attach((&settings).into(), advertiser.clone());
        let storage = Storage { log: Arc::new(log), metadata: recorder.clone() };
        let broker = Broker::open(settings, storage, advertiser, routes).unwrap();
        Machine { broker, disk, recovery, recorder, _folder: folder }
    }

    pub fn now(&self) -> Moment {
        self.recorder.now()
    }

    /// The moments before each sync and around each write of metadata, since the last call.
    pub fn take_moments(&self) -> Vec<Moment> {
        std::mem::take(&mut self.recorder.moments.lock())
    }

    pub fn connect(&self, lane: Lane) -> Client {
        let address = SocketAddr::from(([127, 0, 0, 1], 10_911));
        let port = Port { lane, vip: false };
        let session = self.broker.connect(address, LocalEndpoint::LOOPBACK, port, Box::new(Deaf));
        Client { broker: Arc::clone(&self.broker), session, group: GROUP }
    }

    pub fn join(&self, group: &'static str, lane: Lane) -> Client {
        let mut client = self.connect(lane.clone());
        client.group = group;
        let subscription = Subscription { filter: Filter::default(), version: 0 };
        let subscriptions = [(TOPIC.parse().unwrap(), subscription)].into();
        let consumer = Consumer { subscriptions, ..Consumer::default() };
        let heartbeat = Heartbeat {
            client: format!("{group}-{lane}").parse().unwrap(),
            gray_flag: None,
            language: "JAVA",
            version: 0,
            producer_groups: Vec::new(),
            consumers: vec![ConsumerBeat { group: group.parse().unwrap(), consumer }],
        };
        self.broker.heartbeat(&client.requester(), heartbeat).unwrap();
        client
    }

    /// Sends the message whose body is the number `id`.
    pub fn send(&self, id: usize, kind: Kind, lane: Lane) -> Result<Placed, Error> {
        let notes: &[_] = match kind {
            Kind::Plain => &[],
            Kind::Delayed => &[(property::DELAY_LEVEL, "5")],
            Kind::Timed => &[(property::TIMER_DELAY_SECONDS, "90")],
            Kind::Half => {
                &[(property::TRANSACTIONAL, "true"), (property::PRODUCER_GROUP, PRODUCERS)]
            }
        };
        let (mut text, body) = (String::new(), id.to_string());
        notes.iter().for_each(|(name, value)| properties::push(&mut text, name, value));
        let request = SendRequest {
            producer_group: PRODUCERS,
            topic: TOPIC,
            queue: id as i32 % QUEUES,
            template: "",
            template_queues: 0,
            sys_flag: 0,
            born_time: 0,
            reconsume_times: 0,
            max_reconsume_times: None,
            message: Message { flag: 0, body: body.as_bytes(), properties: &text },
            batch: None,
        };
        Ok(self.broker.send(&self.connect(lane).requester(), &request)?.placed[0])
    }

    pub fn decide(&self, half: &Placed, decision: Decision) -> Result<(), Error> {
        let half = HalfId { position: half.entry.position, offset: half.entry.offset };
        self.broker.end_transaction(PRODUCERS, half, decision).map(drop)
    }

    pub fn advance(&self, seconds: u64) {
        self.broker.advance_clock(Duration::from_secs(seconds)).unwrap();
    }
}

/// A connection, which closes when it is dropped.
pub struct Client {
    broker: Arc<Broker>,
    session: Arc<Session>,
    group: &'static str,
}

impl Client {
    fn requester(&self) -> Requester<'_> {
        Requester { session: &self.session, gray_flag: None }
    }

    /// Pulls once from the stored offset and commits. Returns nothing at the queue's end.
    pub fn consume(&self, queue: i32, max_messages: usize) -> Option<Vec<usize>> {
        let (broker, from) = (&self.broker, self.requester());
        let stored = broker.stored_offset(&from, self.group, TOPIC, queue).unwrap();
        let QueueOffset(offset) = stored.unwrap_or_default();
        let request = PullRequest {
            group: self.group,
            topic: TOPIC,
            queue,
            offset: offset as i64,
            max_messages,
            filter: None,
            subscription_version: 0,
            commit: None,
            hold: Duration::ZERO,
        };
        let mut pulled = broker.pull(&from, request).unwrap();
        let batch = loop {
            match pulled {
                Pulled::Ready(batch) => break batch,
                Pulled::Held(held) => {
                    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
                    pulled = runtime.block_on(held.woken())().unwrap();
                }
            }
        };
        broker.commit(&from, self.group, TOPIC, queue, batch.next, false).unwrap();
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
        self.broker.disconnect(&self.session);
    }
}
