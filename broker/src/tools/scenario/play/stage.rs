//! The state of a scenario that is being played, and the one way in which it waits.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use super::cast::{Cast, Guest};
use super::setback::{Setback, Stray};
use super::venue::Venue;
use crate::group::TopicStatus;
use crate::tools::scenario::file::{Scenario, Span, Step};
use crate::tools::scenario::journal::{Catalogue, Foresight, Journal, MessageId, Promises};

const TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT_WITH_PROGRAMS: Duration = Duration::from_secs(60);
/// How often it looks again at something that it cannot be told of, such as a program's commit.
const POLL: Duration = Duration::from_millis(10);
/// An answer that the broker decides on during one round can arrive in the next.
const QUIET_ROUNDS: usize = 2;

pub(super) struct Stage<'a> {
    pub scenario: &'a Scenario,
    /// Where programs run.
    pub folder: &'a Path,
    pub cast: Cast<'a>,
    pub venue: Venue,
    pub journal: Journal,
    pub promises: Promises,
    /// The lost messages that an expectation has named.
    pub known_losses: BTreeSet<MessageId>,
    /// A fault may be holding a request back.
    pub has_delays: bool,
}

impl<'a> Stage<'a> {
    pub fn open(scenario: &'a Scenario, folder: &'a Path) -> Result<Stage<'a>, Setback> {
        let venue = Venue::open(scenario)?;
        let journal = Journal::new(Catalogue::new(scenario, venue.log.clone()));
        let (cast, promises) = (Cast::default(), Promises::default());
        Ok(Stage {
            scenario,
            folder,
            cast,
            venue,
            journal,
            promises,
            known_losses: BTreeSet::new(),
            has_delays: false,
        })
    }

    pub async fn close(self) -> Result<(), Setback> {
        drop(self.cast);
        self.venue.close().await
    }

    /// Performs a step, lets its consequences play out, and checks the promises.
    pub async fn take_step(&mut self, step: &'a Step) -> Result<(), Setback> {
        self.perform(step).await?;
        self.wait_for_broker(async |stage| stage.check_no_lane_change()).await?;
        // Whoever has just changed lanes takes its queues again.
        self.settle().await?;
        let (broker, groups) = (self.venue.broker(), self.scenario.groups());
        let strays = self.promises.strays(broker, &self.journal, groups.iter().copied());
        if !strays.is_empty() {
            let stray = |(message, group, lane)| Stray {
                message,
                complaint: format!("was served to lane {lane}"),
                group: Some(group),
            };
            return Err(Setback {
                strays: strays.into_iter().map(stray).collect(),
                ..Setback::lasting("messages reached the wrong lane")
            });
        }
        self.look_for_losses(Foresight::Passed)
    }

    fn check_no_lane_change(&self) -> Result<(), Setback> {
        for group in self.scenario.groups() {
            let status = self.venue.broker().status(group)?;
            if let Some(member) = status
                .lanes
                .iter()
                .flat_map(|lane| &lane.members)
                .find(|member| member.changing_lane)
            {
                return Err(Setback::for_now(format_args!(
                    "{} is still changing lanes",
                    self.journal.name_of(&member.client_id)
                )));
            }
        }
        Ok(())
    }

    pub fn look_for_losses(&mut self, foresight: Foresight) -> Result<(), Setback> {
        for group in self.scenario.groups() {
            self.promises.look_for_losses(
                self.venue.broker(),
                &mut self.journal,
                group,
                foresight,
            )?;
        }
        Ok(())
    }

    /// Refuses to judge while a program is still being served, or has yet to commit. Until then,
    /// an expectation that it gets nothing could not fail.
    pub fn check_programs_have_caught_up(&self) -> Result<(), Setback> {
        for Guest { name, client, .. } in &self.cast.guests {
            let (Some(client), Some(part)) = (client, self.scenario.consumers.get(name)) else {
                continue;
            };
            let lanes = self.venue.broker().status(&part.group)?.lanes;
            let is_behind = lanes.iter().any(|lane| {
                let member = lane.members.iter().find(|member| member.client_id == *client);
                let is_due = |topic: &TopicStatus| topic.owed > 0 && topic.waits_for.is_none();
                member.is_some_and(|member| {
                    lane.topics.iter().any(|topic| {
                        is_due(topic) && member.subscriptions.contains_key(&topic.topic)
                    })
                })
            });
            if is_behind {
                return Err(Setback::for_now(format_args!(
                    "the lane of {name} has yet to commit what it is owed"
                )));
            }
        }
        Ok(())
    }

    pub async fn check_nothing_is_lost(&mut self) -> Result<(), Setback> {
        self.wait_until(async |stage| stage.check_programs_have_caught_up()).await?;
        self.take_notes()?;
        self.look_for_losses(Foresight::Doomed)?;
        let lost =
            self.promises.lost.iter().filter(|(message, _)| !self.known_losses.contains(message));
        let strays: Vec<_> = lost
            .map(|(&message, group)| Stray {
                message,
                complaint: "was lost".to_owned(),
                group: Some(group.clone()),
            })
            .collect();
        match strays.len() {
            0 => Ok(()),
            lost => Err(Setback {
                strays,
                ..Setback::lasting(format_args!(
                    "{lost} of the messages that a consumer wanted are skipped by its group"
                ))
            }),
        }
    }

    /// Lets things settle and tries `attempt`, again and again until it succeeds. It gives up at
    /// once when nothing more can happen, and otherwise when nothing has for the timeout.
    pub async fn wait_until<T>(
        &mut self,
        attempt: impl AsyncFnMut(&mut Self) -> Result<T, Setback>,
    ) -> Result<T, Setback> {
        self.keep_trying(attempt, |stage| stage.cast.is_restless() || stage.has_delays).await
    }

    /// The same for something that the broker comes to by itself, such as a closed connection.
    pub async fn wait_for_broker(
        &mut self,
        attempt: impl AsyncFnMut(&mut Self) -> Result<(), Setback>,
    ) -> Result<(), Setback> {
        self.keep_trying(attempt, |_| true).await
    }

    async fn keep_trying<T>(
        &mut self,
        mut attempt: impl AsyncFnMut(&mut Self) -> Result<T, Setback>,
        may_change: impl Fn(&Self) -> bool,
    ) -> Result<T, Setback> {
        let default = if self.scenario.has_programs() { TIMEOUT_WITH_PROGRAMS } else { TIMEOUT };
        let timeout = self.scenario.timeout.map_or(default, |Span(timeout)| timeout);
        let (mut last_progress, mut receipts) = (Instant::now(), self.journal.receipts.len());
        loop {
            self.settle().await?;
            if std::mem::replace(&mut receipts, self.journal.receipts.len()) < receipts {
                last_progress = Instant::now();
            }
            let setback = match attempt(self).await {
                Ok(value) => return Ok(value),
                Err(setback) => setback,
            };
            if setback.is_lasting || !may_change(self) {
                return Err(setback);
            }
            if last_progress.elapsed() > timeout {
                let cause = format!(
                    "after {} without progress, {}",
                    humantime::format_duration(timeout),
                    setback.cause
                );
                return Err(Setback { cause, ..setback });
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Has the broker and the built-in consumers do all that they can do without waiting.
    async fn settle(&mut self) -> Result<(), Setback> {
        let mut quiet_rounds = 0;
        while quiet_rounds < QUIET_ROUNDS {
            self.venue.broker().advance_clock(Duration::ZERO)?;
            quiet_rounds =
                if self.cast.take_turns(&mut self.journal).await? { 0 } else { quiet_rounds + 1 };
        }
        self.take_notes()
    }

    /// Brings the journal up to date with what the broker has served and stored.
    pub fn take_notes(&mut self) -> Result<(), Setback> {
        for served in self.venue.served.try_iter() {
            self.journal.served(self.venue.broker(), &served);
            self.promises.note_served(&mut self.journal, &served);
        }
        Ok(self.journal.confirm(self.venue.broker())?)
    }
}
