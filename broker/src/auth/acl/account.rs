//! One account, and what it is allowed to do.

use std::collections::BTreeMap;
use std::fmt;

use graymq_remoting::signature::Credentials;

use super::Denial;
use super::addresses::WhiteList;
use crate::model::{RETRY_PREFIX, excerpt};

/// What an account must be allowed to do for a request.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Privilege<'a> {
    Admin,
    /// To send to a topic.
    Publish(&'a str),
    /// To read a topic's messages.
    Subscribe(&'a str),
    /// To see a topic's offsets, as both its producers and its consumers may.
    Inspect(&'a str),
    /// To act for a consumer group.
    Group(&'a str),
}

impl fmt::Display for Privilege<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (action, name, permission) = match *self {
            Privilege::Admin => return f.write_str("do this, which needs `admin: true`"),
            Privilege::Publish(topic) => ("send to topic", topic, "PUB"),
            Privilege::Subscribe(topic) => ("read topic", topic, "SUB"),
            Privilege::Inspect(topic) => ("inspect topic", topic, "PUB or SUB"),
            Privilege::Group(group) => ("use group", group, "SUB"),
        };
        write!(f, "{action} {}, which needs {permission}", excerpt(name))
    }
}

/// The default is `DENY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Permission {
    pub publish: bool,
    pub subscribe: bool,
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.publish, self.subscribe) {
            (true, true) => "PUB|SUB",
            (true, false) => "PUB",
            (false, true) => "SUB",
            (false, false) => "DENY",
        })
    }
}

/// An account's permissions on topics, or on groups.
#[derive(Default)]
pub(super) struct Permissions {
    pub named: BTreeMap<String, Permission>,
    pub others: Permission,
}

impl Permissions {
    fn on(&self, name: &str) -> Permission {
        self.named.get(name).copied().unwrap_or(self.others)
    }
}

impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.named.iter().try_for_each(|(name, permission)| write!(f, "{name}={permission} "))?;
        write!(f, "*={}", self.others)
    }
}

pub(crate) struct Account {
    pub(super) credentials: Credentials,
    pub(super) is_admin: bool,
    pub(super) white_list: WhiteList,
    pub(super) topics: Permissions,
    pub(super) groups: Permissions,
}

impl Account {
    pub(super) fn admin(credentials: Credentials) -> Account {
        let (white_list, topics, groups) = Default::default();
        Account { credentials, is_admin: true, white_list, topics, groups }
    }

    pub(super) fn name(&self) -> &str {
        self.credentials.access_key()
    }

    pub fn check(&self, privilege: Privilege<'_>) -> Result<(), Denial> {
        // A retry topic belongs to its group, whose consumers both read it and send to it.
        let privilege = match privilege {
            Privilege::Publish(topic) | Privilege::Subscribe(topic) | Privilege::Inspect(topic) => {
                topic.strip_prefix(RETRY_PREFIX).map_or(privilege, Privilege::Group)
            }
            Privilege::Admin | Privilege::Group(_) => privilege,
        };
        let is_met = match privilege {
            _ if self.is_admin => true,
            Privilege::Admin => false,
            Privilege::Publish(topic) => self.topics.on(topic).publish,
            Privilege::Subscribe(topic) => self.topics.on(topic).subscribe,
            Privilege::Inspect(topic) => self.topics.on(topic) != Permission::default(),
            Privilege::Group(group) => self.groups.on(group).subscribe,
        };
        if is_met {
            return Ok(());
        }
        Err(Denial::Lacking { account: excerpt(self.name()), privilege: privilege.to_string() })
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "account {}: ", self.name())?;
        if self.is_admin {
            f.write_str("admin")?;
        } else {
            write!(f, "topics {}; groups {}", self.topics, self.groups)?;
        }
        if !self.white_list.is_empty() {
            write!(f, "; unchecked from {}", self.white_list)?;
        }
        Ok(())
    }
}
