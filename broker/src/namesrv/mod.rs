//! The name server as a typed API. It shares nothing with other name servers: every broker
//! registers with each of them.

mod flags;
mod key_values;
mod known_brokers;
mod member;
mod routes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use flags::Flags;
pub(crate) use member::{
    BrokerIdentity, BrokerRegistration, ClientView, ConnectionId, Location, Revision,
};
pub(crate) use routes::BrokerView;

use self::key_values::KeyValues;
use self::known_brokers::KnownBrokers;
use self::routes::Routes;
use crate::config::Settings;
use crate::error::Error;
use crate::storage::Metadata;

/// The namespace in which Apache's tools keep the fixed queue lists of ordered topics.
const ORDERED_TOPICS: &str = "ORDER_TOPIC_CONFIG";
const ORDER_KEY: &str = "orderMessageEnable";

pub(crate) struct NameServer {
    pub routes: Arc<Routes>,
    pub key_values: KeyValues,
    pub known_brokers: KnownBrokers,
    settings: Settings,
    order_message_enable: AtomicBool,
}

impl NameServer {
    /// Whether a key of the settings counts for a name server that runs alone.
    pub fn reads(key: &str) -> bool {
        const OWN: [&str; 4] = ["listenPort", "bindAddress", "storePathRootDir", ORDER_KEY];
        const PROTECTIONS: [&str; 5] =
            ["acl", "authentication", "initAuthentication", "tls.server.", "tls.test."];
        OWN.contains(&key) || PROTECTIONS.iter().any(|start| key.starts_with(start))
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

    /// The queue list that replaces a producer's own for `topic`, if there is one in force.
    pub fn fixed_order(&self, topic: &str) -> Option<String> {
        let enabled = self.order_message_enable.load(Ordering::Relaxed);
        enabled.then(|| self.key_values.get(ORDERED_TOPICS, topic))?
    }

    /// The fixed queue list of every ordered topic, in force or not.
    pub fn fixed_orders(&self) -> BTreeMap<String, String> {
        self.key_values.list(ORDERED_TOPICS)
    }

    /// Each of its keys with the value in force.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let order_message_enable = self.order_message_enable.load(Ordering::Relaxed);
        let mut entries = Settings { order_message_enable, ..self.settings.clone() }.entries();
        entries.retain(|(key, _)| Self::reads(key));
        entries
    }

    /// Changes settings until the next start: all of them, or none.
    pub fn update_settings<'a>(
        &self,
        changes: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), Error> {
        let mut enable = self.order_message_enable.load(Ordering::Relaxed);
        for (key, value) in changes {
            if key != ORDER_KEY {
                return Err(Error::Forbidden(format!(
                    "a running name server can change only {ORDER_KEY}"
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
