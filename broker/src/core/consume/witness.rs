//! Who hears of what each client is served: the counters, and a test runner, which cannot look
//! inside users' programs.

use std::sync::mpsc::Sender;

use graymq_commitlog::Record;

use crate::core::Broker;
use crate::core::groups::GroupCell;
use crate::group::Caller;
use crate::model::{ClientId, GroupName, Lane, LogPosition, TopicName};

/// The messages of one answer to a consumer.
#[derive(Clone, Debug)]
pub(crate) struct Served {
    pub group: GroupName,
    pub lane: Lane,
    /// Absent before the connection's first heartbeat.
    pub client: Option<ClientId>,
    pub positions: Vec<LogPosition>,
}

impl Broker {
    /// Reports all that is served from now on. A broker has one witness; a second is ignored.
    pub fn set_witness(&self, witness: Sender<Served>) {
        _ = self.witness.set(witness);
    }

    pub(super) fn note_served<'a>(
        &self,
        cell: &GroupCell,
        topic: &TopicName,
        lane: &Lane,
        caller: &Caller,
        records: impl IntoIterator<Item = &'a Record> + Clone,
    ) {
        if let Some(witness) = self.witness.get() {
            let positions = records.clone().into_iter().map(Record::position).collect();
            _ = witness.send(Served {
                group: cell.name.clone(),
                lane: lane.clone(),
                client: caller.client.clone(),
                positions,
            });
        }
        self.count_served(cell, topic, lane, records);
    }
}
