//! The table of keys, from which [`Settings`], its defaults and its text form all come.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::credentials::Credentials;
use super::enums::{ClientAuth, FlushDiskType, RequestMode, TlsMode, TopicMessageType};
use super::value_types::{
    Address, Boolean, BrokerId, Capped, DelayLevels, FilePath, Host, HostAndPort, HttpToken,
    Integer, List, Name, Optional, TimeSpan, User, ValueType, Word,
};
use crate::model::GrayQueueRouting;
use crate::model::words::fold;

const KIB: u64 = 1024;
const MIB: u64 = 1024 * KIB;
const GIB: u64 = 1024 * MIB;

/// A message must fit in a 16 MiB frame along with its properties and a header.
const MAX_BODY_BYTES: usize = (16 * MIB - 128 * KIB) as usize;

/// The most messages in one reply to a pull.
const MAX_TRANSFER_COUNT: usize = 65_536;

/// The most queues in one topic.
pub(crate) const MAX_QUEUES: u32 = 1024;

const DEFAULT_DELAY_SECONDS: [u64; 18] =
    [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];

/// When a key can be set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    AtStart,
    /// Whoever uses the setting must read it again each time.
    AnyTime,
}

/// One row of the table.
pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) change: Change,
    pub(super) set: fn(&mut Settings, &str) -> Result<(), String>,
    pub(super) show: fn(&Settings) -> String,
    /// Whether two sets of settings have the same value for this key.
    pub(super) is_same: fn(&Settings, &Settings) -> bool,
}

impl Key {
    pub(super) fn find(name: &str) -> Option<&'static Key> {
        let folded = fold(name);
        KEYS.iter().find(|key| key.name.eq_ignore_ascii_case(&folded))
    }
}

macro_rules! settings {
    ($(
        $(#[$help:meta])+
        $name:literal, $change:ident, $form:expr => $field:ident: $type:ty = $default:expr;
    )+) => {
        /// The broker's settings. Each field is one `broker.conf` key.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[$help])+ #[doc = concat!("\n\nThe key is `", $name, "`.")] pub $field: $type,)+
        }

        impl Default for Settings {
            fn default() -> Settings {
                Settings { $($field: $default,)+ }
            }
        }

        pub(super) const KEYS: &[Key] = &[$(Key {
            name: $name,
            change: Change::$change,
            set: |settings, text| $form.parse(text).map(|value| settings.$field = value),
            show: |settings| $form.show(&settings.$field),
            is_same: |one, other| one.$field == other.$field,
        },)+];
    };
}

settings! {
    /// The broker's name in routes.
    "brokerName", AtStart, Name => broker_name: String = "broker-a".into();
    /// The cluster that the broker belongs to.
    "brokerClusterName", AtStart, Name => broker_cluster_name: String = "DefaultCluster".into();
    /// The broker's id in routes; clients send only to 0.
    "brokerId", AtStart, BrokerId => broker_id: u64 = 0;
    /// The host to put in routes, in place of the address that the client connected to.
    "brokerIP1", AnyTime, Optional(Host) => broker_ip1: Option<String> = None;
    /// The port to listen on. A later change moves only the port in routes.
    "listenPort", AnyTime, Optional(Integer(0..=u16::MAX)) => listen_port: Option<u16> = None;
    /// The address to listen on.
    "bindAddress", AtStart, Optional(Address) => bind_address: Option<IpAddr> = None;
    /// The name servers to register with.
    "namesrvAddr", AtStart, List(HostAndPort, ";") => namesrv_addr: Vec<String> = Vec::new();
    /// Whether a name server's routes carry the fixed queue lists of ordered topics.
    "orderMessageEnable", AtStart, Boolean => order_message_enable: bool = false;
    /// The folder for messages and metadata.
    "storePathRootDir", AtStart, Optional(FilePath) => store_path_root_dir: Option<PathBuf> = None;

    /// The sum of 4 to allow reads and 2 to allow writes.
    "brokerPermission", AnyTime, Integer(0..=7) => broker_permission: u32 = 6;
    /// Whether a send creates its topic.
    "autoCreateTopicEnable", AnyTime, Boolean => auto_create_topic_enable: bool = true;
    /// Whether a consumer creates its group.
    "autoCreateSubscriptionGroup", AnyTime, Boolean => auto_create_subscription_group: bool = true;
    /// The queues of `TBW102`, and so the most that a topic created by a send can have.
    "defaultTopicQueueNums", AnyTime, Capped(1..=MAX_QUEUES) => default_topic_queue_nums: u32 = 8;
    /// The largest body or batch, in bytes.
    "maxMessageSize", AnyTime, Capped(1..=MAX_BODY_BYTES)
        => max_message_size: usize = 4 * MIB as usize;
    /// The most messages in one reply to a pull.
    "maxTransferCountOnMessageInMemory", AnyTime, Capped(1..=MAX_TRANSFER_COUNT)
        => max_transfer_count: usize = 32;
    /// The most bytes of messages in one reply to a pull. The first message may be larger.
    "maxTransferBytesOnMessageInMemory", AnyTime, Capped(1..=MAX_BODY_BYTES as u64)
        => max_transfer_bytes: u64 = 256 * KIB;
    /// The memory that all connections together may use for requests and replies, in bytes.
    "maxConnectionMemoryBytes", AtStart, Integer(64 * MIB as usize..=usize::MAX)
        => max_connection_memory_bytes: usize = 512 * MIB as usize;

    /// The size of one segment of the commit log, in bytes.
    "mappedFileSizeCommitLog", AtStart, Capped(4 * KIB..=GIB)
        => mapped_file_size_commit_log: u64 = 128 * MIB;
    /// Whether a send waits for the disk.
    "flushDiskType", AtStart, Word => flush_disk_type: FlushDiskType = FlushDiskType::Async;
    /// The time between background flushes.
    "flushIntervalCommitLog", AtStart, TimeSpan::millis(1)
        => flush_interval_commit_log: Duration = Duration::from_millis(500);
    /// How long messages are kept.
    "fileReservedTime", AtStart, TimeSpan::hours(0)
        => file_reserved_time: Duration = Duration::from_hours(72);
    /// The size of the commit log beyond which its oldest segments are dropped.
    "maxStoreBytes", AtStart, Optional(Integer(MIB..=u64::MAX))
        => max_store_bytes: Option<u64> = None;
    /// The size at which an in-memory store refuses sends.
    "memoryLimitBytes", AtStart, Integer(MIB..=u64::MAX) => memory_limit_bytes: u64 = GIB;

    /// The delays of level 1 and up, which also space out retries. Never empty.
    "messageDelayLevel", AtStart, DelayLevels
        => message_delay_level: Vec<Duration> = DEFAULT_DELAY_SECONDS.map(Duration::from_secs).into();
    /// How far ahead a timer may be set.
    "timerMaxDelaySec", AnyTime, TimeSpan::seconds(1)
        => timer_max_delay: Duration = Duration::from_hours(72);
    /// The age at which an undecided transaction is first checked.
    "transactionTimeOut", AnyTime, TimeSpan::millis(0)
        => transaction_time_out: Duration = Duration::from_secs(6);
    /// The time between checks of an undecided transaction.
    "transactionCheckInterval", AnyTime, TimeSpan::millis(1)
        => transaction_check_interval: Duration = Duration::from_secs(30);
    /// How many checks a transaction gets before it is given up.
    "transactionCheckMax", AnyTime, Integer(0..=i32::MAX as u32) => transaction_check_max: u32 = 15;
    /// Whether transactional sends are refused.
    "rejectTransactionMessage", AnyTime, Boolean => reject_transaction_message: bool = false;

    /// Whether consumers may subscribe with SQL92.
    "enablePropertyFilter", AnyTime, Boolean => enable_property_filter: bool = true;
    /// How a consumer that asks for an assignment reads a topic for which no mode has been set.
    "defaultMessageRequestMode", AnyTime, Word
        => default_message_request_mode: RequestMode = RequestMode::Pull;
    /// Whether the topic for message traces exists.
    "traceTopicEnable", AtStart, Boolean => trace_topic_enable: bool = true;
    /// Whether producers may recall a timed message.
    "recallMessageEnable", AnyTime, Boolean => recall_message_enable: bool = true;
    /// Whether a gRPC producer's messages must have their topic's `message.type`.
    "enableTopicMessageTypeCheck", AnyTime, Boolean => enable_topic_message_type_check: bool = true;
    /// The `message.type` of a topic that has none.
    "defaultTopicMessageType", AnyTime, Word
        => default_topic_message_type: TopicMessageType = TopicMessageType::Mixed;
    /// How long a client stays a member without a heartbeat.
    "channelExpiredTimeout", AnyTime, TimeSpan::millis(1)
        => channel_expired_timeout: Duration = Duration::from_secs(120);

    /// Whether lanes exist. If not, marks, flags and the lanes of lane ports are ignored.
    "grayEnable", AtStart, Boolean => gray_enable: bool = true;
    /// How long a lane keeps its claim after its last member has left.
    "grayGraceMillis", AtStart, TimeSpan::millis(0) => gray_grace: Duration = Duration::from_secs(45);
    /// How long a client that changes lanes has to release its queues.
    "grayLaneChangeMillis", AtStart, TimeSpan::millis(0)
        => gray_lane_change: Duration = Duration::from_secs(4);
    /// The message properties that carry a mark, in order of precedence.
    "grayProperty", AtStart, List(Name, ",") => gray_property: Vec<String> = vec!["grayFlag".into()];
    /// The entry of the W3C `baggage` property that carries a mark. Unset, baggage is left alone.
    "grayBaggageKey", AtStart, Optional(HttpToken) => gray_baggage_key: Option<String> = None;
    /// How far apart a gateway's ports for two brokers are.
    "gatewayPortStep", AtStart, Integer(1..=10_000) => gateway_port_step: u32 = 100;
    /// How many gray queues a new topic has.
    "grayQueueSize", AnyTime, Integer(0..=MAX_QUEUES - 1) => gray_queue_size: u32 = 0;
    /// Who decides what goes into a new topic's gray queues.
    "grayQueueRouting", AnyTime, Word
        => gray_queue_routing: GrayQueueRouting = GrayQueueRouting::Broker;

    /// Whether the HTTP API may reset the broker, move its clock and add faults.
    "testControlsEnable", AtStart, Boolean => test_controls_enable: bool = true;
    /// Whether requests must be signed by an account of `plain_acl.yml`.
    "aclEnable", AtStart, Boolean => acl_enable: bool = false;
    /// The path of `plain_acl.yml`, or of a folder that holds it or an `acl` folder.
    "aclPath", AtStart, Optional(FilePath) => acl_path: Option<PathBuf> = None;
    /// Whether requests must be signed, as RocketMQ 5 configures it.
    "authenticationEnabled", AtStart, Boolean => authentication_enabled: bool = false;
    /// The user who may sign requests.
    "initAuthenticationUser", AtStart, Optional(User)
        => init_authentication_user: Option<Credentials> = None;

    /// Whether clients may use TLS, or must.
    "tls.server.mode", AtStart, Word => tls_mode: TlsMode = TlsMode::Permissive;
    /// The server's certificate and its chain, in PEM.
    "tls.server.certPath", AtStart, Optional(FilePath) => tls_cert_path: Option<PathBuf> = None;
    /// The certificate's key, in PEM.
    "tls.server.keyPath", AtStart, Optional(FilePath) => tls_key_path: Option<PathBuf> = None;
    /// Whether a self-signed certificate is used when none is given.
    "tls.test.mode.enable", AtStart, Boolean => tls_test_mode: bool = true;
    /// Whether TLS clients are asked for a certificate.
    "tls.server.need.client.auth", AtStart, Word => tls_client_auth: ClientAuth = ClientAuth::None;
    /// Whether clients' certificates are verified. It must be on if clients are asked for one.
    "tls.server.authClient", AtStart, Boolean => tls_verify_clients: bool = false;
    /// The CA certificates that clients' certificates are checked against, in PEM.
    "tls.server.trustCertPath", AtStart, Optional(FilePath) => tls_trust_path: Option<PathBuf> = None;
    /// Whether a broker reaches its name servers by TLS. Unset, it does if it enforces TLS itself.
    "useTLS", AtStart, Optional(Boolean) => use_tls: Option<bool> = None;
    /// Whether a broker verifies the name servers' certificates.
    "tls.client.authServer", AtStart, Boolean => tls_verify_servers: bool = false;
    /// The CA certificates that name servers' certificates are checked against, in PEM.
    "tls.client.trustCertPath", AtStart, Optional(FilePath)
        => tls_client_trust_path: Option<PathBuf> = None;
    /// The certificate that a broker presents to name servers, with its chain, in PEM.
    "tls.client.certPath", AtStart, Optional(FilePath) => tls_client_cert_path: Option<PathBuf> = None;
    /// That certificate's key, in PEM.
    "tls.client.keyPath", AtStart, Optional(FilePath) => tls_client_key_path: Option<PathBuf> = None;
}
