//! Keys that graymq does not support. Most are ignored with a warning, so that a production
//! `broker.conf` works unchanged. A key that turns on a security feature is refused, because its
//! user would otherwise believe that the broker is protected.

use std::path::Path;

use super::error::ConfigError;
use super::keys::{Change, KEYS, Key};
use crate::model::excerpt;
use crate::model::words::fold;

/// The default of Apache's `tls.config.file`.
pub(crate) const DEFAULT_TLS_FILE: &str = "/etc/rocketmq/tls.properties";

/// Apache's limits for a pull of messages that are too old to be in the page cache, with their
/// defaults. graymq applies the two `InMemory` keys to every pull.
const DISK_TRANSFER_KEYS: [(&str, u64); 2] =
    [("maxTransferCountOnMessageInDisk", 8), ("maxTransferBytesOnMessageInDisk", 64 * 1024)];

/// A security key of Apache's that graymq cannot honour.
struct SecurityKey {
    key: &'static str,
    feature: &'static str,
    /// Whether a value, which is not empty, asks for nothing that graymq lacks.
    harmless: fn(&str) -> bool,
}

const fn security_key(
    key: &'static str,
    feature: &'static str,
    harmless: fn(&str) -> bool,
) -> SecurityKey {
    SecurityKey { key, feature, harmless }
}

const SECURITY_KEYS: &[SecurityKey] = &[
    security_key("authorizationEnabled", "RocketMQ 5's authorization", is_false),
    security_key("migrateAuthFromV1Enabled", "the migration of ACL accounts", is_false),
    security_key("authenticationProvider", "a custom authentication class", is_apaches_class),
    security_key("authenticationStrategy", "a custom authentication class", is_apaches_class),
    security_key("authenticationWhitelist", "exemptions from authentication", |_| false),
    security_key("configBlackList", "a ban on changing keys", bans_no_changeable_key),
    security_key("enableAllTopicList", "hidden topic lists", is_true),
    security_key("enableTopicList", "hidden topic lists", is_true),
    security_key("tls.enable", "TLS to name servers by another key than useTLS", is_false),
    security_key("tls.client.keyPassword", "an encrypted private key", |_| false),
    security_key("tls.server.keyPassword", "an encrypted private key", |_| false),
    security_key("tls.config.file", "TLS keys from a file that JAVA_OPT does not name", |file| {
        file == DEFAULT_TLS_FILE && !Path::new(file).exists()
    }),
    security_key("rocketmq.acl.plain.file", "accounts from a file other than aclPath", |file| {
        file.trim_start_matches('/') == "conf/plain_acl.yml"
    }),
];

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}

fn is_false(value: &str) -> bool {
    value.eq_ignore_ascii_case("false")
}

fn is_apaches_class(class: &str) -> bool {
    class.starts_with("org.apache.rocketmq.auth.authentication.")
}

fn bans_no_changeable_key(list: &str) -> bool {
    list.split([';', ',']).filter_map(Key::find).all(|key| key.change == Change::AtStart)
}

/// Why common keys of Apache's have no effect here. Names are written as `fold` gives them, and `*`
/// matches any start or end.
const IGNORED_KEYS: &[(&str, &str)] = &[
    (
        "graymq does not replicate",
        "brokerrole brokerip2 halistenport hamasteraddress hasendheartbeatinterval *dleger* \
         *controller* *slave* *replicas allackinsyncstateset supportactingmaster",
    ),
    (
        "graymq sizes its own threads and buffers",
        "*thread* *semaphore* *bufsize *epoll* *pooledbytebuf* transientstorepool* waittimemills* \
         brokerfastfailureenable ospagecachebusytimeoutmills usereentrantlockwhenputmessage",
    ),
    (
        "graymq lays out its own files under storePathRootDir",
        "storepathcommitlog storepathconsumequeue storepathindex storecheckpoint abortfile \
         *filesizeconsumequeue *leastpages *thoroughinterval warmmapedfileenable *rocksdb*",
    ),
    (
        "retention follows fileReservedTime and maxStoreBytes alone",
        "deletewhen diskmaxusedspaceratio diskspace* cleanfileforciblyenable \
         destroymapedfileintervalforcibly redeletehangedfileinterval",
    ),
    ("a retry topic is filtered by its own subscription alone", "filtersupportretry"),
    (
        "users come from initAuthenticationUser and plain_acl.yml alone",
        "authenticationmetadataprovider innerclientauthenticationcredentials authconfigpath \
         usercache* statefulauthentication*",
    ),
    (
        "it only counts with authorizationEnabled",
        "authorizationprovider authorizationmetadataprovider authorizationstrategy \
         authorizationwhitelist aclcache* statefulauthorization*",
    ),
];

/// The defaults of those keys of Apache's name server that graymq does not have.
const NAME_SERVER_DEFAULTS: &str = "\
    productEnvName=center clusterTest=false returnOrderTopicConfigToBroker=true \
    clientRequestThreadPoolNums=8 defaultThreadPoolNums=16 \
    clientRequestThreadPoolQueueCapacity=50000 defaultThreadPoolQueueCapacity=10000 \
    scanNotActiveBrokerInterval=5000 unRegisterBrokerQueueCapacity=3000 \
    supportActingMaster=false notifyMinBrokerIdChanged=false enableControllerInNamesrv=false \
    needWaitForService=false waitSecondsForService=45 deleteTopicWithBrokerRegistration=false \
    serverWorkerThreads=8 serverCallbackExecutorThreads=0 serverSelectorThreads=3 \
    serverOnewaySemaphoreValue=256 serverAsyncSemaphoreValue=64 \
    serverChannelMaxIdleTimeSeconds=120 serverNettyWorkerGroupEnable=true \
    serverPooledByteBufAllocatorEnable=true enableShutdownGracefully=false \
    shutdownWaitTimeSeconds=30 useEpollNativeSelector=false";

/// Whether `key` is one that a name server does not have, and `value` asks for no change to it.
pub(crate) fn is_name_server_default(key: &str, value: &str) -> bool {
    let folded = fold(key);
    let value = value.trim();
    if let Some(security_key) = find_security_key(&folded) {
        return value.is_empty() || (security_key.harmless)(value);
    }
    let mut defaults = NAME_SERVER_DEFAULTS.split(' ').filter_map(|pair| pair.split_once('='));
    defaults.any(|(name, default)| {
        name.eq_ignore_ascii_case(&folded) && default.eq_ignore_ascii_case(value)
    })
}

/// Returns the warning for an ignored key, or refuses the key. Neither contains the value, which
/// may be a secret under a misspelt key.
pub(super) fn ignore_or_refuse(key: &str, value: &str) -> Result<String, ConfigError> {
    let folded = fold(key);
    let why = if let Some(security_key) = find_security_key(&folded) {
        if !value.is_empty() && !(security_key.harmless)(value) {
            return Err(ConfigError::UnsupportedSecurity {
                key: security_key.key,
                feature: security_key.feature,
            });
        }
        "with this value it changes nothing".to_owned()
    } else if let Some(&(key, default)) =
        DISK_TRANSFER_KEYS.iter().find(|(key, _)| key.eq_ignore_ascii_case(&folded))
    {
        let instead =
            format!("{} limits every pull, of old messages too", key.replace("InDisk", "InMemory"));
        // Somebody who lowers the limit wants to protect a disk, and would not get that.
        if !value.parse().is_ok_and(|limit: u64| limit >= default) {
            let cause = format!(
                "expected {default} or more; graymq has no lower limit for reads from the disk, and {instead}"
            );
            return Err(ConfigError::BadValue { key, cause });
        }
        instead
    } else if let Some(why) = why_ignored(&folded) {
        why.to_owned()
    } else if let Some(meant) = similar_key(&folded) {
        format!("there is no such key; did you mean {meant}?")
    } else {
        "graymq has no such key".to_owned()
    };
    Ok(format!("{} is ignored: {why}", excerpt(key)))
}

/// Whether `key` would do something, or be refused, if it were set.
pub(super) fn has_effect(key: &str) -> bool {
    Key::find(key).is_some() || find_security_key(&fold(key)).is_some()
}

fn find_security_key(folded: &str) -> Option<&'static SecurityKey> {
    SECURITY_KEYS.iter().find(|security_key| security_key.key.eq_ignore_ascii_case(folded))
}

fn why_ignored(folded: &str) -> Option<&'static str> {
    let fits = |pattern: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => folded.contains(pattern.trim_matches('*')),
        (Some(end), None) => folded.ends_with(end),
        (None, Some(start)) => folded.starts_with(start),
        (None, None) => folded == pattern,
    };
    IGNORED_KEYS.iter().find(|(_, patterns)| patterns.split(' ').any(fits)).map(|(why, _)| *why)
}

fn similar_key(folded: &str) -> Option<&'static str> {
    const MAX_EDITS: usize = 2;
    KEYS.iter()
        .map(|key| key.name)
        .filter(|name| name.len().abs_diff(folded.len()) <= MAX_EDITS)
        .map(|name| (strsim::osa_distance(&name.to_ascii_lowercase(), folded), name))
        .filter(|&(edits, _)| edits <= MAX_EDITS)
        .min()
        .map(|(_, name)| name)
}
