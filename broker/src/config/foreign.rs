//! Keys that are not in the table. Most are passed over with a reason, so that a production
//! `broker.conf` works as it is. One that asks for a protection is refused: starting without it
//! would leave a door open that its owner believes shut.

use super::error::ConfigError;
use super::keys::{Change, KEYS, Key};
use crate::model::excerpt;
use crate::model::words::fold;

/// A security key of Apache's that graymq cannot honour.
struct Guard {
    key: &'static str,
    feature: &'static str,
    /// Whether a value, which is not empty, asks for nothing that graymq lacks.
    harmless: fn(&str) -> bool,
}

const fn guard(key: &'static str, feature: &'static str, harmless: fn(&str) -> bool) -> Guard {
    Guard { key, feature, harmless }
}

const GUARDS: &[Guard] = &[
    guard("authorizationEnabled", "RocketMQ 5's authorization", is_false),
    guard("migrateAuthFromV1Enabled", "the migration of ACL accounts", is_false),
    guard("authenticationProvider", "a custom authentication class", is_apaches_class),
    guard("authenticationStrategy", "a custom authentication class", is_apaches_class),
    guard("authenticationWhitelist", "exemptions from authentication", |_| false),
    guard("configBlackList", "a ban on changing keys", bans_no_changeable_key),
    guard("enableAllTopicList", "hidden topic lists", is_true),
    guard("enableTopicList", "hidden topic lists", is_true),
    guard("tls.enable", "TLS to name servers by another key than useTLS", is_false),
    guard("tls.client.keyPassword", "an encrypted private key", |_| false),
    guard("tls.server.keyPassword", "an encrypted private key", |_| false),
    guard("tls.config.file", "TLS keys from a second file", |_| false),
    guard("rocketmq.acl.plain.file", "accounts from a file other than aclPath", |_| false),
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

/// Why Apache's common keys mean nothing here. Names are folded, and `*` stands for any start or end.
const DEAD: &[(&str, &str)] = &[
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

/// The sentence that says why `key` has no effect, or its refusal. It never holds the value, which
/// may be a secret under a misspelt name.
pub(super) fn pass_over(key: &str, value: &str) -> Result<String, ConfigError> {
    let folded = fold(key);
    let why = if let Some(guard) = find_guard(&folded) {
        if !value.is_empty() && !(guard.harmless)(value) {
            return Err(ConfigError::UnsupportedSecurity {
                key: guard.key,
                feature: guard.feature,
            });
        }
        "with this value it changes nothing".to_owned()
    } else if let Some(why) = why_dead(&folded) {
        why.to_owned()
    } else if let Some(meant) = near_miss(&folded) {
        format!("there is no such key; did you mean {meant}?")
    } else {
        "graymq has no such key".to_owned()
    };
    Ok(format!("{} is ignored: {why}", excerpt(key)))
}

/// Whether `key` would do something, or be refused, if it were set.
pub(super) fn matters(key: &str) -> bool {
    Key::find(key).is_some() || find_guard(&fold(key)).is_some()
}

fn find_guard(folded: &str) -> Option<&'static Guard> {
    GUARDS.iter().find(|guard| guard.key.eq_ignore_ascii_case(folded))
}

fn why_dead(folded: &str) -> Option<&'static str> {
    let fits = |pattern: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => folded.contains(pattern.trim_matches('*')),
        (Some(end), None) => folded.ends_with(end),
        (None, Some(start)) => folded.starts_with(start),
        (None, None) => folded == pattern,
    };
    DEAD.iter().find(|(_, patterns)| patterns.split(' ').any(fits)).map(|(why, _)| *why)
}

fn near_miss(folded: &str) -> Option<&'static str> {
    const MAX_EDITS: usize = 2;
    KEYS.iter()
        .map(|key| key.name)
        .filter(|name| name.len().abs_diff(folded.len()) <= MAX_EDITS)
        .map(|name| (strsim::osa_distance(&name.to_ascii_lowercase(), folded), name))
        .filter(|&(edits, _)| edits <= MAX_EDITS)
        .min()
        .map(|(_, name)| name)
}
