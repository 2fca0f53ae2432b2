//! The answers of a cluster's brokers to one command.

use crate::admin::{Error, Kind, Partial, Result};

pub(crate) struct Answers<T> {
    /// The successful answers with their brokers, in the order in which those were asked.
    pub found: Vec<(String, T)>,
    /// The first "not found". It is reported only if no broker has found anything, because a topic
    /// or a group need not be on every broker.
    not_found: Option<Error>,
    /// The first error of any other kind.
    refusal: Option<Error>,
    unreachable: Vec<String>,
}

impl<T> FromIterator<(String, Result<T>)> for Answers<T> {
    fn from_iter<I: IntoIterator<Item = (String, Result<T>)>>(all: I) -> Answers<T> {
        let mut answers =
            Answers { found: Vec::new(), not_found: None, refusal: None, unreachable: Vec::new() };
        for (broker, answer) in all {
            match answer {
                Ok(found) => answers.found.push((broker, found)),
                Err(Error { kind: Kind::Unreachable, .. }) => answers.unreachable.push(broker),
                Err(error @ Error { kind: Kind::NotFound, .. }) => {
                    answers.not_found.get_or_insert(error);
                }
                Err(Error { kind, cause }) => {
                    let error = Error::new(kind, format_args!("broker {broker}: {cause}"));
                    answers.refusal.get_or_insert(error);
                }
            }
        }
        answers
    }
}

impl<T> Answers<T> {
    /// Fails if a broker has refused. Unreachable brokers do not matter.
    pub fn require_no_refusal(self) -> Result<()> {
        self.refusal.map_or(Ok(()), Err)
    }

    /// Fails if a broker has refused or is unreachable. A cluster with no brokers is no error.
    pub fn require_all(self) -> Result<Vec<(String, T)>> {
        match self.refusal {
            Some(refusal) => Err(refusal),
            None if self.unreachable.is_empty() => Ok(self.found),
            None => Err(Error::unreachable(&self.unreachable)),
        }
    }

    /// Like [`require_all`](Self::require_all), and also fails if no broker has found anything.
    pub fn require_found(mut self) -> Result<Vec<(String, T)>> {
        let not_found = self.not_found.take();
        let found = self.require_all()?;
        if found.is_empty() {
            return Err(not_found.unwrap_or_else(Error::no_broker));
        }
        Ok(found)
    }

    /// The first broker's answer, for commands that all brokers answer alike.
    pub fn first(self) -> Result<T> {
        Ok(self.require_found()?.swap_remove(0).1)
    }

    /// Merges the answers, and lists the unreachable brokers. Those are an error only if no other
    /// broker has found anything.
    pub fn partial<R>(mut self, merge: impl FnOnce(Vec<(String, T)>) -> R) -> Result<Partial<R>> {
        let mut unreachable = Vec::new();
        if !self.found.is_empty() {
            unreachable = std::mem::take(&mut self.unreachable);
        }
        Ok(Partial { report: merge(self.require_found()?), unreachable })
    }
}
