//! Comparing an expectation with what has happened, and explaining the messages that differ.

use std::collections::{BTreeMap, BTreeSet};

use graymq_commitlog::properties;

use super::setback::{Setback, Stray};
use super::stage::Stage;
use crate::model::{GroupName, Lane, property};
use crate::tools::scenario::file::{Expect, Messages, Name};
use crate::tools::scenario::journal::{Foresight, MessageId, Whereabouts};

/// How many stray messages a failure explains.
const MOST_EXPLAINED: usize = 20;

/// Whether more time can only add to a set of messages, or can take from it too.
#[derive(Clone, Copy, PartialEq)]
enum Trend {
    Grows,
    Varies,
}

/// What an expectation speaks of.
struct Subject<'a> {
    /// As in "old got" or "nobody got".
    verb: String,
    found: BTreeSet<MessageId>,
    trend: Trend,
    group: Option<&'a GroupName>,
}

impl<'a> Stage<'a> {
    pub fn check(&mut self, expect: &'a Expect) -> Result<(), Setback> {
        let Expect { got, in_order, owed, group, doctor, dead_letters, missed, lost, repeats } =
            expect;
        let caught_up = self.check_programs_have_caught_up();
        // After that check, so that the receipts are at least as new as the offsets that it saw.
        self.take_notes()?;
        if lost.is_some() && caught_up.is_ok() {
            self.look_for_losses(Foresight::Doomed)?;
        }
        let (journal, catalogue) = (&self.journal, &self.journal.catalogue);
        let subject =
            |verb: &str, found, trend| Subject { verb: verb.to_owned(), found, trend, group: None };
        let mut outcomes = vec![caught_up];
        for (name, expected) in got {
            let got = subject(
                &format!("{name} got"),
                journal.got_by(std::slice::from_ref(name)).collect(),
                Trend::Grows,
            );
            outcomes.push(self.compare(
                expected,
                &Subject { group: Some(&self.scenario.consumers[name].group), ..got },
            ));
        }
        outcomes.extend(dead_letters.iter().map(|expected| {
            self.compare(
                expected,
                &subject("the dead letters got", catalogue.dead_letters().collect(), Trend::Grows),
            )
        }));
        outcomes.extend(lost.iter().map(|expected| {
            self.compare(
                expected,
                &subject(
                    "the groups lost",
                    self.promises.lost.keys().copied().collect(),
                    Trend::Grows,
                ),
            )
        }));
        outcomes.extend(missed.iter().map(|expected| {
            self.compare(expected, &subject("everybody missed", journal.missed(), Trend::Varies))
        }));
        outcomes.extend(in_order.iter().map(|names| self.check_order(names.as_slice())));
        outcomes.extend(
            owed.iter().map(|(lane, &expected)| self.check_owed(self.group(group), lane, expected)),
        );
        outcomes.extend(doctor.iter().map(|expected| {
            let found: BTreeSet<_> =
                self.venue.broker().diagnose()?.iter().map(|finding| finding.kind).collect();
            let agrees = found == expected.iter().copied().collect();
            ensure(agrees, || {
                Setback::for_now(format_args!("the doctor finds {}", serde_json::json!(found)))
            })
        }));
        outcomes.extend(repeats.iter().map(|&expected| {
            let cause = || {
                Setback::for_now(format_args!(
                    "there were {} repeats, not {expected}",
                    journal.repeats
                ))
            };
            ensure(journal.repeats == expected, || Setback {
                is_lasting: journal.repeats > expected,
                ..cause()
            })
        }));

        let setbacks = outcomes.into_iter().filter_map(Result::err);
        let combined = setbacks.reduce(|mut all, next| {
            all.strays.extend(next.strays);
            Setback {
                cause: format!("{}; {}", all.cause, next.cause),
                is_lasting: all.is_lasting || next.is_lasting,
                ..all
            }
        });
        if combined.is_none() && lost.is_some() {
            self.known_losses.extend(self.promises.lost.keys());
        }
        combined.map_or(Ok(()), Err)
    }

    fn compare(
        &self,
        expected: &Messages,
        Subject { verb, found, trend, group }: &Subject<'_>,
    ) -> Result<(), Setback> {
        let names = match expected.names_or_count() {
            Ok(names) => names,
            Err(counts) if counts.contains(&found.len()) => return Ok(()),
            Err(counts) => {
                let (min, max) = counts.into_inner();
                let expected = if min == max {
                    min.to_string()
                } else if max == usize::MAX {
                    format!("at least {min}")
                } else {
                    format!("{min} to {max}")
                };
                let is_lasting = *trend == Trend::Grows && found.len() > max;
                return Err(Setback {
                    is_lasting,
                    ..Setback::for_now(format_args!(
                        "{verb} {} of the messages, not {expected}",
                        found.len()
                    ))
                });
            }
        };
        let wanted: BTreeSet<_> = self.journal.catalogue.named(names).collect();
        let (mut causes, mut strays) = (Vec::new(), Vec::new());
        for (odd, amount, complaint) in [
            (found - &wanted, "too many", "was not expected"),
            (&wanted - found, "too few", "is missing"),
        ] {
            if !odd.is_empty() {
                causes.push(format!("{} {amount}", odd.len()));
                strays.extend(odd.into_iter().map(|message| Stray {
                    message,
                    complaint: format!("{complaint} in what {verb}"),
                    group: group.cloned(),
                }));
            }
        }
        let is_lasting = *trend == Trend::Grows && !found.is_subset(&wanted);
        ensure(causes.is_empty(), || Setback {
            cause: format!("{verb} {}", causes.join(" and ")),
            is_lasting,
            strays,
        })
    }

    fn check_order(&self, consumers: &[Name]) -> Result<(), Setback> {
        let catalogue = &self.journal.catalogue;
        let (mut seen, mut newest, mut strays) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
        for id in self.journal.got_by(consumers).filter(|&id| seen.insert(id)) {
            let message = &catalogue[id];
            let Whereabouts::Queued(place) = &message.original else { continue };
            let sequence =
                properties::get(&message.properties, property::KEYS).ok_or(place.queue.id);
            let latest = newest.entry((&message.topic, sequence)).or_insert(id);
            if id < *latest {
                strays.push(Stray {
                    message: id,
                    complaint: format!("came after {}", catalogue[*latest]),
                    group: None,
                });
            }
            *latest = id.max(*latest);
        }
        ensure(!seen.is_empty(), || {
            Setback::for_now("there is no order to check, as nothing has been consumed")
        })?;
        let late = strays.len();
        ensure(late == 0, || Setback {
            strays,
            ..Setback::lasting(format_args!("{late} of the messages came out of order"))
        })
    }

    fn check_owed(&self, group: &GroupName, lane: &Lane, expected: u64) -> Result<(), Setback> {
        let status = self.venue.broker().status(group)?;
        let owed =
            status.lanes.iter().find(|status| status.lane == *lane).map_or(0, |status| status.owed);
        ensure(owed == expected, || {
            Setback::for_now(format_args!("lane {lane} of {group} is owed {owed}, not {expected}"))
        })
    }

    /// Says of each stray what became of it, and why.
    pub fn explain(&self, strays: &[Stray]) -> Vec<String> {
        let mut lines = Vec::new();
        for Stray { message, complaint, group } in strays.iter().take(MOST_EXPLAINED) {
            lines.push(format!("{} {complaint}", self.journal.catalogue[*message]));
            let groups = self
                .scenario
                .groups()
                .into_iter()
                .filter(|known| group.as_ref().is_none_or(|group| group == *known));
            lines.extend(
                groups
                    .flat_map(|group| self.fate(group, *message))
                    .map(|line| format!("    {line}")),
            );
        }
        if strays.len() > MOST_EXPLAINED {
            lines.push(format!("and {} more", strays.len() - MOST_EXPLAINED));
        }
        lines
    }

    fn fate(&self, group: &GroupName, message: MessageId) -> Vec<String> {
        let reason = match self.journal.catalogue.whereabouts(group, message) {
            Whereabouts::Parked => {
                "It waits for a delay or a retry; an `advance` step brings that closer.".to_owned()
            }
            Whereabouts::DeadLetter => format!("It ran out of retries in {group}."),
            Whereabouts::Queued(place) => {
                match self.venue.broker().explain(group, "", Some(place.position)) {
                    Ok(explanations) => {
                        explanations.last().map(ToString::to_string).unwrap_or_default()
                    }
                    Err(error) => error.to_string(),
                }
            }
        };
        let receipts = self
            .journal
            .receipts
            .iter()
            .filter(|receipt| receipt.message == message && receipt.group == *group);
        let consumers =
            receipts.map(|receipt| format!("{} got it.", self.journal.name_of(&receipt.client)));
        reason.lines().map(str::to_owned).chain(consumers).collect()
    }
}

fn ensure(holds: bool, setback: impl FnOnce() -> Setback) -> Result<(), Setback> {
    if holds { Ok(()) } else { Err(setback()) }
}
