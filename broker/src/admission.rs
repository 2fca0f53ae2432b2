//! The one check that every client request passes, whatever its protocol: is its sender allowed to
//! do this, and has a test asked for it to fail?

use crate::auth::acl::{Account, Denial, Principal, Privilege};
use crate::error::Error;
use crate::faults::{Faults, Requests};
use crate::model::{GroupName, TopicName, system_topic};

/// What a request does, with the names that it acts on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation<'a> {
    /// Asks the name server for a topic's route.
    Route {
        topic: &'a str,
    },
    Send {
        topic: &'a str,
    },
    /// Sends the answer to a request-reply message, in the cluster of this name.
    SendReply {
        topic: &'a str,
        cluster: &'a str,
    },
    /// Commits, rolls back or recalls a message that was sent earlier.
    FinishSend {
        topic: &'a str,
    },
    /// Pulls or pops messages.
    Receive {
        group: &'a str,
        topic: &'a str,
    },
    /// Subscribes, or uses offsets, locks or assignments.
    Consume {
        group: &'a str,
        topic: &'a str,
    },
    /// Acknowledges a popped message, or changes its invisible time.
    Acknowledge {
        group: &'a str,
        topic: &'a str,
    },
    /// Joins, leaves or lists a consumer group.
    UseGroup {
        group: &'a str,
    },
    /// Looks messages up without a group.
    Read {
        topic: &'a str,
    },
    /// Asks for a queue's own offsets.
    Inspect {
        topic: &'a str,
    },
    Administer,
}

/// What one request is checked against.
#[derive(Clone, Copy)]
pub(crate) struct Admission<'a> {
    pub principal: &'a Principal,
    /// Absent if no fault applies to the request, as when one has delayed it already.
    pub faults: Option<&'a Faults>,
}

impl Admission<'_> {
    #[inline]
    pub fn check(&self, operation: Operation<'_>) -> Result<(), Error> {
        if let Principal::Account(account) = self.principal {
            authorize(account, operation)?;
        }
        match self.faults {
            Some(faults) if faults.has_any() => inject_fault(faults, operation),
            _ => Ok(()),
        }
    }
}

fn authorize(account: &Account, operation: Operation<'_>) -> Result<(), Denial> {
    let publish = |topic| match topic {
        system_topic::TRACES => Ok(()),
        _ => account.check(Privilege::Publish(topic)),
    };
    // The broker's internal topics hold the pending messages of all other topics.
    let read = |topic: &str| match system_topic::is_internal(topic) {
        true => account.check(Privilege::Admin),
        false => account.check(Privilege::Subscribe(topic)),
    };
    match operation {
        Operation::Route { .. } => Ok(()),
        Operation::SendReply { topic, cluster }
            if topic.strip_suffix(system_topic::REPLIES_SUFFIX) == Some(cluster) =>
        {
            Ok(())
        }
        Operation::Send { topic }
        | Operation::SendReply { topic, .. }
        | Operation::FinishSend { topic } => publish(topic),
        Operation::Receive { group, topic } | Operation::Consume { group, topic } => {
            account.check(Privilege::Group(group))?;
            read(topic)
        }
        Operation::Acknowledge { group, topic } => {
            account.check(Privilege::Group(group))?;
            read(popped_topic(group, topic).as_ref().map_or(topic, TopicName::as_str))
        }
        Operation::UseGroup { group } => account.check(Privilege::Group(group)),
        Operation::Read { topic } => read(topic),
        Operation::Inspect { topic } => account.check(Privilege::Inspect(topic)),
        Operation::Administer => account.check(Privilege::Admin),
    }
}

/// A message that was popped again is acknowledged under the name of a retry topic.
fn popped_topic(group: &str, retry_topic: &str) -> Option<TopicName> {
    group.parse::<GroupName>().ok()?.popped_topic(&retry_topic.parse().ok()?)
}

#[cold]
fn inject_fault(faults: &Faults, operation: Operation<'_>) -> Result<(), Error> {
    let effect = match operation {
        Operation::Route { topic } => faults.match_fault(Requests::Route, topic),
        Operation::Send { topic } | Operation::SendReply { topic, .. } => {
            faults.match_fault(Requests::Send, topic)
        }
        Operation::Receive { topic, .. } => faults.match_fault(Requests::Pull, topic),
        _ => None,
    };
    effect.map_or(Ok(()), |effect| Err(Error::Injected(effect)))
}
