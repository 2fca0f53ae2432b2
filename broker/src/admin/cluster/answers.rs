//! What a cluster's brokers have answered to one order, and when that is enough.

use crate::admin::{Error, Kind, Partial, Result};

pub(in crate::admin) struct Answers<T> {
    /// By broker, in the order asked.
    pub found: Vec<(String, T)>,
    /// Not every broker has every topic and group, so this counts only if nothing was found.
    absence: Option<Error>,
    refusal: Option<Error>,
    unreachable: Vec<String>,
}

impl<T> FromIterator<(String, Result<T>)> for Answers<T> {
    fn from_iter<I: IntoIterator<Item = (String, Result<T>)>>(all: I) -> Answers<T> {
        let mut answers =
            Answers { found: Vec::new(), absence: None, refusal: None, unreachable: Vec::new() };
        for (broker, answer) in all {
            match answer {
                Ok(found) => answers.found.push((broker, found)),
                Err(Error { kind: Kind::Unreachable, .. }) => answers.unreachable.push(broker),
                Err(error @ Error { kind: Kind::NotFound, .. }) => {
                    _ = answers.absence.get_or_insert(error)
                }
                Err(Error { kind, cause }) => {
                    answers
                        .refusal
                        .get_or_insert(Error::new(kind, format_args!("broker {broker}: {cause}")));
                }
            }
        }
        answers
    }
}

impl<T> Answers<T> {
    /// Insists only that no broker has refused.
    pub fn require_no_refusal(self) -> Result<()> {
        self.refusal.map_or(Ok(()), Err)
    }

    /// Insists that every broker has done it, even if there is none.
    pub fn require_all(self) -> Result<Vec<(String, T)>> {
        match self.refusal {
            Some(refusal) => Err(refusal),
            None if self.unreachable.is_empty() => Ok(self.found),
            None => Err(Error::unreachable(&self.unreachable)),
        }
    }

    /// Insists that every broker has answered, and that one has found something.
    pub fn require_found(mut self) -> Result<Vec<(String, T)>> {
        let absence = self.absence.take();
        let found = self.require_all()?;
        if found.is_empty() {
            return Err(absence.unwrap_or_else(Error::no_broker));
        }
        Ok(found)
    }

    /// The answer of the first broker, where all of them say the same.
    pub fn first(self) -> Result<T> {
        Ok(self.require_found()?.swap_remove(0).1)
    }

    /// Makes do with the brokers that can be reached, if one of them has found something.
    pub fn partial<R>(mut self, merge: impl FnOnce(Vec<(String, T)>) -> R) -> Result<Partial<R>> {
        let unreachable = match self.found.is_empty() {
            true => Vec::new(),
            false => std::mem::take(&mut self.unreachable),
        };
        Ok(Partial { report: merge(self.require_found()?), unreachable })
    }
}
