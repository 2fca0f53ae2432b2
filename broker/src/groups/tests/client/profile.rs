//! What a consumer is: its library, its configuration and its subscriptions.

use std::fmt;
use std::net::SocketAddr;

use crate::filter::Filter;
use crate::group::{
    Capabilities, ClientLibrary, ConsumeFrom, ConsumeType, Consumer, Subscription,
    SubscriptionTable,
};
use crate::groups::tests::world::{ORDERS, topic};
use crate::model::{ClientId, Lane};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Java5,
    Java4,
    Go,
    /// Java's lite pull consumer. The others are push consumers.
    Lite,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub id: ClientId,
    pub address: SocketAddr,
    pub library: Library,
    /// The lane of the port that it connects to.
    pub port: Lane,
    /// The flag in its entry of each heartbeat, which its connection does not remember.
    pub gray_flag: Option<Lane>,
    pub subscriptions: SubscriptionTable,
    pub consume_from: ConsumeFrom,
    pub orderly: bool,
    pub broadcasting: bool,
    pub pops: bool,
    /// It is the new build of a release. Only the checks are told.
    pub is_canary: bool,
    /// It fails every other message, and gives up on half of those.
    pub fails: bool,
    /// The most messages that it asks for, and consumes, at a time.
    pub batch: usize,
}

impl Profile {
    /// A normal push consumer of all orders, on a host of its own.
    pub fn new(id: &str) -> Profile {
        let host = crate::gray::stable_hash(id.as_bytes()).to_be_bytes();
        let profile = Profile {
            id: id.parse().unwrap(),
            address: ([10, host[0], host[1], host[2]], 50_000).into(),
            library: Library::Java5,
            port: Lane::NORMAL,
            gray_flag: None,
            subscriptions: SubscriptionTable::new(),
            consume_from: ConsumeFrom::First,
            orderly: false,
            broadcasting: false,
            pops: false,
            is_canary: false,
            fails: false,
            batch: 32,
        };
        profile.reading(ORDERS, "*")
    }

    /// The same on the gray port.
    pub fn canary(id: &str) -> Profile {
        Profile { port: Lane::gray(), ..Profile::new(id) }
    }

    pub fn reading(mut self, name: &str, tags: &str) -> Profile {
        let filter = Filter::parse("TAG", tags).unwrap();
        self.subscriptions.insert(topic(name), Subscription { filter, version: 1 });
        self
    }

    pub fn using(self, library: Library) -> Profile {
        Profile { library, ..self }
    }

    pub fn in_order(self) -> Profile {
        Profile { orderly: true, ..self }
    }

    pub fn starting_last(self) -> Profile {
        Profile { consume_from: ConsumeFrom::Last, ..self }
    }

    pub fn is_push(&self) -> bool {
        self.library != Library::Lite
    }

    /// Its entry in a heartbeat.
    pub fn consumer(&self) -> Consumer {
        Consumer {
            gray_flag: self.gray_flag.clone(),
            subscriptions: self.subscriptions.clone(),
            broadcasting: self.broadcasting,
            consume_type: if self.is_push() { ConsumeType::Push } else { ConsumeType::Pull },
            consume_from: self.consume_from,
            client_library: ClientLibrary::default(),
            capabilities: Capabilities {
                unlocks_dropped_queues: self.library != Library::Go,
                ..Capabilities::default()
            },
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {} on the {} port", self.library, self.address.ip(), self.port)?;
        if let Some(lane) = &self.gray_flag {
            write!(f, ", grayFlag={lane}")?;
        }
        for (topic, subscription) in &self.subscriptions {
            write!(f, ", {topic}: {}", subscription.filter)?;
        }
        f.write_str(if self.is_canary { ", the new build" } else { "" })?;
        f.write_str(if self.pops { ", popping" } else { "" })?;
        f.write_str(if self.orderly { ", orderly" } else { "" })
    }
}
