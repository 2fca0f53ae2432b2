//! The name server's state, which knows no protocol. Name servers share no routes: every broker
//! registers with each of them.

mod flags;
mod instance;
mod key_values;
mod known_brokers;
mod routes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use flags::{Flags, next_version};
pub(crate) use instance::{
    BrokerIdentity, BrokerRegistration, ClientView, ConnectionId, DataVersion, Location,
};
pub(crate) use routes::BrokerView;

use self::key_values::KeyValues;
use self::known_brokers::KnownBrokers;
use self::routes::Routes;
use crate::config::{Settings, fold, is_name_server_default};
use crate::error::Error;
use crate::storage::Metadata;

/// The key-value namespace in which Apache's tools keep each ordered topic's `orderTopicConf`.
const ORDERED_TOPICS: &str = "ORDER_TOPIC_CONFIG";
const ORDER_MESSAGE_ENABLE: &str = "orderMessageEnable";

pub(crate) struct NameServer {
    pub routes: Arc<Routes>,
    pub key_values: KeyValues,
    pub known_brokers: KnownBrokers,
    settings: Settings,
    order_message_enable: AtomicBool,
}

impl NameServer {
    /// Whether a name server that runs without a broker uses this setting.
    pub fn reads(key: &str) -> bool {
        const OWN: [&str; 5] = [
            "listenPort",
            "bindAddress",
            "storePathRootDir",
            "testControlsEnable",
            ORDER_MESSAGE_ENABLE,
        ];
        const SECURITY_PREFIXES: [&str; 5] =
            ["acl", "authentication", "initAuthentication", "tls.server.", "tls.test."];
        OWN.contains(&key) || SECURITY_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    }

    pub fn open(settings: Settings, metadata: Arc<dyn Metadata>) -> Result<NameServer, Error> {
        Ok(NameServer {
            routes: Arc::default(),
            known_brokers: KnownBrokers::load(Arc::clone(&metadata))?,
            key_values: KeyValues::load(metadata)?,
            order_message_enable: settings.order_message_enable.into(),
            settings,
        })
    }

    pub fn allows_test_controls(&self) -> bool {
        self.settings.test_controls_enable
    }

    /// The `orderTopicConf` for the route of `topic`: a fixed list of queues for its producers.
    pub fn order_topic_conf(&self, topic: &str) -> Option<String> {
        if !self.order_message_enable.load(Ordering::Relaxed) {
            return None;
        }
        self.key_values.get(ORDERED_TOPICS, topic)
    }

    /// The `orderTopicConf` of every topic, even while `orderMessageEnable` is off.
    pub fn order_topic_confs(&self) -> BTreeMap<String, String> {
        self.key_values.list(ORDERED_TOPICS)
    }

    /// The name server's settings, with their current values.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let order_message_enable = self.order_message_enable.load(Ordering::Relaxed);
        let mut entries = Settings { order_message_enable, ..self.settings.clone() }.entries();
        entries.retain(|(key, _)| Self::reads(key));
        entries
    }

    /// Changes settings until the next start. If one change is refused, none is made. Any key
    /// may be given the value that it has.
    pub fn update_settings<'a>(
        &self,
        changes: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), Error> {
        let mut enable = self.order_message_enable.load(Ordering::Relaxed);
        for (key, value) in changes {
            if !fold(key).eq_ignore_ascii_case(ORDER_MESSAGE_ENABLE) {
                if self.settings.has_value(key, value) || is_name_server_default(key, value) {
                    continue;
                }
                return Err(Error::Forbidden(format!(
                    "a running name server can change only {ORDER_MESSAGE_ENABLE}"
                )));
            }
            let mut settings = self.settings.clone();
            _ = settings.set(key, value).map_err(Error::invalid)?;
            enable = settings.order_message_enable;
        }
        self.order_message_enable.store(enable, Ordering::Relaxed);
        Ok(())
    }
}
