//! The consumers and programs that are running.

use graymq_remoting::messages::Record;

use super::Setback;
use super::program::Program;
use crate::model::{ClientId, LogPosition};
use crate::tools::client::{Consumer, Verdict};
use crate::tools::scenario::file::{self, Name};
use crate::tools::scenario::journal::{Journal, Receipt};

/// One instance of a built-in consumer.
pub(super) struct BuiltIn<'a> {
    pub name: &'a Name,
    pub part: &'a file::Consumer,
    pub consumer: Consumer,
    pub stalled: bool,
    pub last_trouble: Option<String>,
}

/// One instance of a user's program.
pub(super) struct Guest<'a> {
    pub name: &'a Name,
    pub program: Program,
    /// The id under which a consumer has joined.
    pub client: Option<ClientId>,
    /// It is a producer, or has been told to stop.
    pub may_end: bool,
}

#[derive(Default)]
pub(super) struct Cast<'a> {
    pub built_in: Vec<BuiltIn<'a>>,
    pub guests: Vec<Guest<'a>>,
}

impl BuiltIn<'_> {
    async fn turn(&mut self, journal: &mut Journal) -> bool {
        let BuiltIn { part, consumer, stalled, .. } = self;
        let client = consumer.client().clone();
        let mut listener = |record: &Record<'_>| {
            if *stalled {
                return Verdict::Busy;
            }
            let Some((message, _)) =
                journal.catalogue.at(LogPosition(record.log_position.cast_unsigned()))
            else {
                return Verdict::Consumed;
            };
            let failing = part
                .fails
                .iter()
                .find(|(name, _)| name.as_str() == journal.catalogue[message].name);
            if failing.is_some_and(|(_, &attempts)| record.reconsume_times < attempts.into()) {
                return Verdict::Failed;
            }
            journal.consumed(
                Receipt { message, client: client.clone(), group: part.group.clone() },
                record.reconsume_times,
                part.broadcast,
            );
            Verdict::Consumed
        };
        consumer.hear_brokers_out().await;
        let progress = consumer.turn(&mut listener).await;
        self.last_trouble =
            consumer.take_trouble().map(|trouble| trouble.to_string()).or(self.last_trouble.take());
        progress
    }
}

impl Cast<'_> {
    /// Gives each built-in consumer a turn, and tells whether any had something to do.
    pub async fn take_turns(&mut self, journal: &mut Journal) -> Result<bool, Setback> {
        for Guest { name, program, .. } in self.guests.iter_mut().filter(|guest| !guest.may_end) {
            if let Some(status) = program.job.status()? {
                return Err(Setback::lasting(format_args!(
                    "{name} ended by itself, with status {status}"
                )));
            }
        }
        let mut progress = false;
        for built_in in &mut self.built_in {
            progress |= built_in.turn(journal).await;
        }
        Ok(progress)
    }

    /// Whether somebody may yet do something unprompted.
    pub fn is_restless(&self) -> bool {
        !self.guests.is_empty()
            || self.built_in.iter().any(|built_in| built_in.consumer.is_retrying())
    }

    /// The client ids of a consumer's running instances.
    pub fn clients(&self, name: &Name) -> Vec<ClientId> {
        let built_in = self
            .built_in
            .iter()
            .filter(|built_in| built_in.name == name)
            .map(|built_in| built_in.consumer.client());
        let guests = self
            .guests
            .iter()
            .filter(|guest| guest.name == name)
            .filter_map(|guest| guest.client.as_ref());
        built_in.chain(guests).cloned().collect()
    }

    /// What each had to say last, for the report of a failure.
    pub fn last_words(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        let troubles = self.built_in.iter().map(|it| {
            (
                format!("last error of {}", it.consumer.client()),
                Vec::from_iter(it.last_trouble.clone()),
            )
        });
        troubles.chain(
            self.guests.iter().map(|guest| {
                (format!("last output of {}", guest.name), guest.program.last_lines())
            }),
        )
    }
}
