//! Whether a group pulls or pops a topic, and which queues each member is to read.

use std::collections::BTreeSet;

use super::pop::refuse_retry_topic;
use crate::config::RequestMode;
use crate::core::{Broker, Requester};
use crate::error::Error;
use crate::group::{AssignmentRequest, BrokerQueue, ReadMode};
use crate::model::{GroupName, TopicName};
use crate::route::Permission;

/// The most queues of one topic, on all brokers together, that are divided.
const MAX_QUEUES: usize = 32_768;

impl Broker {
    pub fn set_read_mode(&self, group: &str, topic: &str, mode: ReadMode) -> Result<(), Error> {
        refuse_retry_topic(&topic.parse()?)?;
        let topic = self.topics.require(topic)?;
        let cell = self.group_for_client(group)?;
        if mode != ReadMode::Pull {
            cell.name.pop_retry_topic(&topic.name)?;
        }
        self.with_group(&cell, |group, _| {
            group.set_read_mode(&topic.name, mode);
            Ok(())
        })
    }

    /// Every mode that has been set.
    pub fn read_modes(&self) -> Vec<(TopicName, GroupName, ReadMode)> {
        let mut modes = Vec::new();
        for cell in self.groups.all() {
            cell.peek(|group| {
                let named =
                    |(topic, mode): (&TopicName, _)| (topic.clone(), cell.name.clone(), mode);
                modes.extend(group.read_modes().map(named));
            });
        }
        modes
    }

    /// The queues of `topic` that consumers may read, on all brokers.
    pub fn readable_queues(
        &self,
        topic: &TopicName,
    ) -> impl Future<Output = Result<BTreeSet<BrokerQueue>, Error>> + use<> {
        let holders = self.routes.find_queues(topic);
        async {
            let mut all = BTreeSet::new();
            for (broker, queues) in holders.await {
                if Permission(queues.permission.cast_unsigned()).allows(Permission::READ) {
                    let count = u32::try_from(queues.read).unwrap_or(0);
                    Error::check_limit("queues to assign", all.len() + count as usize, MAX_QUEUES)?;
                    all.extend(
                        (0..count).map(|id| BrokerQueue { broker: broker.clone(), id: Some(id) }),
                    );
                }
            }
            Ok(all)
        }
    }

    /// How a member is to read, and which queues; none at all if it should keep those that it has.
    pub fn assign(
        &self,
        from: &Requester<'_>,
        group: &str,
        application: &AssignmentRequest,
    ) -> Result<Option<(ReadMode, BTreeSet<BrokerQueue>)>, Error> {
        let Some(cell) = self.groups.get(group) else { return Ok(None) };
        let default = match self.settings().default_message_request_mode {
            RequestMode::Pop if !application.topic.is_retry() => ReadMode::Pop { sharing: 0 },
            _ => ReadMode::Pull,
        };
        let caller = from.caller(&cell.name);
        self.with_group(&cell, |group, cx| {
            let mode = group.read_mode(&application.topic).unwrap_or(default);
            Ok(group.assign(&caller, application, mode, cx).map(|queues| (mode, queues)))
        })
    }
}
