//! The index of pending records, by position and by due time.
//!
//! It can be rebuilt from the log. So that a start need not read the whole log, it is stored as of
//! a checkpoint in the durable part of the log. Only the records after that are read again.

use std::collections::{BTreeMap, BTreeSet};

use graymq_commitlog::{Label, Store};
use serde::{Deserialize, Serialize};

use super::waiting_retries::WaitingRetries;
use crate::core::messages::readable;
use crate::error::Error;
use crate::model::{LogPosition, Timestamp, system_topic};
use crate::storage::{Change, Metadata, Table};

const CHECKPOINT_KEY: &str = "parked_checkpoint";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PendingKind {
    /// It is delivered when it is due.
    Delayed,
    /// Its producer is asked about it when it is due.
    Half { checks: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub kind: PendingKind,
    /// In movable time.
    pub due: Timestamp,
}

impl Pending {
    pub fn new(stored_in: &str, due: Timestamp) -> Pending {
        let kind = if stored_in == system_topic::HALF_MESSAGES {
            PendingKind::Half { checks: 0 }
        } else {
            PendingKind::Delayed
        };
        Pending { kind, due }
    }
}

/// How many records of each kind are pending.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PendingCounts {
    pub delayed: usize,
    pub halves: usize,
}

impl PendingCounts {
    fn of(&mut self, kind: PendingKind) -> &mut usize {
        match kind {
            PendingKind::Delayed => &mut self.delayed,
            PendingKind::Half { .. } => &mut self.halves,
        }
    }
}

/// A pending record's label holds its due time, since no lane reads its topic.
pub(super) fn label_of(due: Timestamp) -> Label {
    Label([due.0.cast_unsigned(), 0])
}

/// A change that the stored table lacks.
struct Edit {
    /// The record that made it. It must not be stored before that is durable.
    cause: LogPosition,
    position: LogPosition,
    pending: Option<Pending>,
}

pub(super) struct Checkpoint {
    pub changes: Vec<Change>,
    at: LogPosition,
    /// How many unsaved edits there were.
    edits: usize,
}

#[derive(Default)]
pub(super) struct PendingTable {
    pending: BTreeMap<LogPosition, Pending>,
    by_due: BTreeSet<(Timestamp, LogPosition)>,
    counts: PendingCounts,
    pub retries: WaitingRetries,
    unsaved: Vec<Edit>,
    checkpoint: LogPosition,
}

impl PendingTable {
    pub fn load(metadata: &dyn Metadata, log: &Store) -> Result<PendingTable, Error> {
        let stored: LogPosition = metadata.load_state(CHECKPOINT_KEY)?;
        let mut table = PendingTable { checkpoint: stored, ..PendingTable::default() };
        for (position, pending) in metadata.load(Table::Pending)? {
            table.apply(LogPosition(position), Some(pending));
        }
        table.forget_before(log.start());
        // Only a damaged log is shorter than the checkpoint. New records will take those positions.
        let lost: Vec<LogPosition> =
            table.pending.range(log.end()..).map(|(&position, _)| position).collect();
        lost.into_iter().for_each(|position| table.complete(position, LogPosition::default()));

        for record in log.records_from(stored.min(log.end())) {
            let Some(record) = readable(record) else { continue };
            if let Some(completed) =
                record.settles().filter(|completed| table.pending.contains_key(completed))
            {
                table.complete(completed, record.position());
            }
            if matches!(
                record.topic(),
                system_topic::DELAYED | system_topic::TIMERS | system_topic::HALF_MESSAGES
            ) {
                let Label([due, _]) = record.label();
                table.add(
                    record.position(),
                    Pending::new(record.topic(), Timestamp(due.cast_signed())),
                );
            }
        }
        // Left past the log's end, the checkpoint would hide what is pending there from the next start.
        if stored > log.end()
            && let Some(checkpoint) = table.checkpoint(log)
        {
            metadata.write(&checkpoint.changes)?;
            table.checkpoint_saved(&checkpoint);
        }
        Ok(table)
    }

    fn apply(&mut self, position: LogPosition, pending: Option<Pending>) {
        if let Some(old) = self.pending.remove(&position) {
            self.by_due.remove(&(old.due, position));
            *self.counts.of(old.kind) -= 1;
        }
        if let Some(pending) = pending {
            self.pending.insert(position, pending);
            self.by_due.insert((pending.due, position));
            *self.counts.of(pending.kind) += 1;
        }
    }

    /// Adds or reschedules a record, and tells whether it is now the first to be due.
    pub fn add(&mut self, position: LogPosition, pending: Pending) -> bool {
        self.apply(position, Some(pending));
        self.unsaved.push(Edit { cause: position, position, pending: Some(pending) });
        self.by_due.first() == Some(&(pending.due, position))
    }

    /// Removes a record that the one at `by` has completed.
    pub fn complete(&mut self, position: LogPosition, by: LogPosition) {
        self.apply(position, None);
        self.retries.remove(position);
        self.unsaved.push(Edit { cause: by, position, pending: None });
    }

    /// Removes the records before the log's start, which a reset has dropped.
    pub fn forget_before(&mut self, start: LogPosition) {
        let dropped: Vec<LogPosition> =
            self.pending.range(..start).map(|(&position, _)| position).collect();
        dropped.into_iter().for_each(|position| self.complete(position, position));
    }

    pub fn get(&self, position: LogPosition) -> Option<Pending> {
        self.pending.get(&position).copied()
    }

    pub fn positions_from(&self, first: LogPosition) -> impl Iterator<Item = LogPosition> {
        self.pending.range(first..).map(|(&position, _)| position)
    }

    pub fn counts(&self) -> PendingCounts {
        self.counts
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.by_due.first().map(|&(due, _)| due)
    }

    pub fn first_due(&self, now: Timestamp) -> Option<(LogPosition, Pending)> {
        let &(_, position) = self.by_due.first().filter(|&&(due, _)| due <= now)?;
        Some((position, self.get(position)?))
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Up to `limit` records, in the order in which they are due.
    pub fn soonest(&self, limit: usize) -> Vec<(LogPosition, Pending)> {
        let positions = self.by_due.iter().take(limit);
        positions.filter_map(|&(_, position)| Some((position, self.get(position)?))).collect()
    }

    pub fn oldest(&self) -> Option<LogPosition> {
        self.pending.keys().next().copied()
    }

    /// What to store to move the checkpoint up to the durable end of `log`; nothing if it is there.
    pub fn checkpoint(&self, log: &Store) -> Option<Checkpoint> {
        let at = log.durable_end();
        // A record that came and went between two checkpoints costs one change, not two.
        let durable = self.unsaved.iter().filter(|edit| edit.cause < at);
        let latest: BTreeMap<_, _> = durable.map(|edit| (edit.position, edit.pending)).collect();
        if at == self.checkpoint && latest.is_empty() {
            return None;
        }
        let change = |(position, pending): (LogPosition, Option<Pending>)| match pending {
            Some(pending) => Change::put(Table::Pending, position, &pending),
            None => Change::delete(Table::Pending, position),
        };
        let changes =
            latest.into_iter().map(change).chain([Change::put(Table::State, CHECKPOINT_KEY, &at)]);
        Some(Checkpoint { changes: changes.collect(), at, edits: self.unsaved.len() })
    }

    pub fn checkpoint_saved(&mut self, saved: &Checkpoint) {
        self.checkpoint = saved.at;
        self.unsaved.extract_if(..saved.edits, |edit| edit.cause < saved.at).for_each(drop);
        self.unsaved.shrink_to(2 * self.unsaved.len());
    }
}
