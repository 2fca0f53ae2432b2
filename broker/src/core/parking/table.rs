//! The index of pending records, by position and by due time.
//!
//! It is a fold over the log. So that a start need not read the whole log, it is stored as of a
//! *checkpoint* in the durable part of the log, and only the records after that are replayed.

use std::collections::{BTreeMap, BTreeSet};

use graymq_commitlog::{Label, Store};
use serde::{Deserialize, Serialize};

use super::retries::Retries;
use crate::core::lookup::unless_gone;
use crate::core::topics::built_in;
use crate::error::Error;
use crate::model::{LogPosition, Timestamp};
use crate::storage::{Change, Metadata, Table};

const CHECKPOINT_KEY: &str = "parked_checkpoint";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// It is delivered when it is due.
    Delayed,
    /// Its producer is asked about it when it is due.
    Half { checks: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pending {
    pub kind: Kind,
    /// In movable time.
    pub due: Timestamp,
}

impl Pending {
    pub fn new(parking_topic: &str, due: Timestamp) -> Pending {
        let kind = if parking_topic == built_in::HALF_MESSAGES {
            Kind::Half { checks: 0 }
        } else {
            Kind::Delayed
        };
        Pending { kind, due }
    }
}

/// How many records of each kind are pending.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ParkedCounts {
    pub delayed: usize,
    pub halves: usize,
}

impl ParkedCounts {
    fn of(&mut self, kind: Kind) -> &mut usize {
        match kind {
            Kind::Delayed => &mut self.delayed,
            Kind::Half { .. } => &mut self.halves,
        }
    }
}

/// A parked record's label holds its due time, since no lane reads a parking topic.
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
    /// How long the journal was.
    edits: usize,
}

#[derive(Default)]
pub(in crate::core) struct Parking {
    pending: BTreeMap<LogPosition, Pending>,
    by_due: BTreeSet<(Timestamp, LogPosition)>,
    counts: ParkedCounts,
    pub(super) retries: Retries,
    journal: Vec<Edit>,
    checkpoint: LogPosition,
}

impl Parking {
    pub fn load(metadata: &dyn Metadata, log: &Store) -> Result<Parking, Error> {
        let stored: LogPosition = metadata.load_state(CHECKPOINT_KEY)?;
        let mut parking = Parking { checkpoint: stored, ..Parking::default() };
        for (position, pending) in metadata.load(Table::Parked)? {
            parking.apply(LogPosition(position), Some(pending));
        }
        parking.forget_before(log.start());
        // Only a damaged log is shorter than the checkpoint. New records will take those positions.
        let lost: Vec<LogPosition> =
            parking.pending.range(log.end()..).map(|(&position, _)| position).collect();
        lost.into_iter().for_each(|position| parking.settle(position, LogPosition::default()));

        for record in log.records_from(stored.min(log.end())) {
            let Some(record) = unless_gone(record)? else { continue };
            if let Some(settled) =
                record.settles().filter(|settled| parking.pending.contains_key(settled))
            {
                parking.settle(settled, record.position());
            }
            if matches!(
                record.topic(),
                built_in::DELAYED | built_in::TIMERS | built_in::HALF_MESSAGES
            ) {
                let Label([due, _]) = record.label();
                parking.add(
                    record.position(),
                    Pending::new(record.topic(), Timestamp(due.cast_signed())),
                );
            }
        }
        // Left past the log's end, the checkpoint would hide what is parked there from the next start.
        if stored > log.end()
            && let Some(checkpoint) = parking.checkpoint(log)
        {
            metadata.write(&checkpoint.changes)?;
            parking.checkpoint_saved(&checkpoint);
        }
        Ok(parking)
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
    pub(super) fn add(&mut self, position: LogPosition, pending: Pending) -> bool {
        self.apply(position, Some(pending));
        self.journal.push(Edit { cause: position, position, pending: Some(pending) });
        self.by_due.first() == Some(&(pending.due, position))
    }

    /// Removes a record that the one at `by` has settled.
    pub(super) fn settle(&mut self, position: LogPosition, by: LogPosition) {
        self.apply(position, None);
        self.retries.remove(position);
        self.journal.push(Edit { cause: by, position, pending: None });
    }

    /// Removes the records before the log's start, which a reset has dropped.
    pub fn forget_before(&mut self, start: LogPosition) {
        let dropped: Vec<LogPosition> =
            self.pending.range(..start).map(|(&position, _)| position).collect();
        dropped.into_iter().for_each(|position| self.settle(position, position));
    }

    pub(super) fn get(&self, position: LogPosition) -> Option<Pending> {
        self.pending.get(&position).copied()
    }

    pub(super) fn positions_from(&self, first: LogPosition) -> impl Iterator<Item = LogPosition> {
        self.pending.range(first..).map(|(&position, _)| position)
    }

    pub(super) fn counts(&self) -> ParkedCounts {
        self.counts
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.by_due.first().map(|&(due, _)| due)
    }

    pub(super) fn first_due(&self, now: Timestamp) -> Option<(LogPosition, Pending)> {
        let &(_, position) = self.by_due.first().filter(|&&(due, _)| due <= now)?;
        Some((position, self.get(position)?))
    }

    pub(super) fn pending_count(&self) -> usize {
        self.pending.len()
    }

    /// Up to `limit` records, in the order in which they are due.
    pub(super) fn soonest(&self, limit: usize) -> Vec<(LogPosition, Pending)> {
        let positions = self.by_due.iter().take(limit);
        positions.filter_map(|&(_, position)| Some((position, self.get(position)?))).collect()
    }

    pub(super) fn oldest(&self) -> Option<LogPosition> {
        self.pending.keys().next().copied()
    }

    /// What to store to move the checkpoint up to the durable end of `log`; nothing if it is there.
    pub(super) fn checkpoint(&self, log: &Store) -> Option<Checkpoint> {
        let at = log.durable_end();
        // A record that came and went between two checkpoints costs one change, not two.
        let durable = self.journal.iter().filter(|edit| edit.cause < at);
        let latest: BTreeMap<_, _> = durable.map(|edit| (edit.position, edit.pending)).collect();
        if at == self.checkpoint && latest.is_empty() {
            return None;
        }
        let change = |(position, pending): (LogPosition, Option<Pending>)| match pending {
            Some(pending) => Change::put(Table::Parked, position, &pending),
            None => Change::delete(Table::Parked, position),
        };
        let changes =
            latest.into_iter().map(change).chain([Change::put(Table::State, CHECKPOINT_KEY, &at)]);
        Some(Checkpoint { changes: changes.collect(), at, edits: self.journal.len() })
    }

    pub(super) fn checkpoint_saved(&mut self, saved: &Checkpoint) {
        self.checkpoint = saved.at;
        self.journal.extract_if(..saved.edits, |edit| edit.cause < saved.at).for_each(drop);
        self.journal.shrink_to(2 * self.journal.len());
    }
}
