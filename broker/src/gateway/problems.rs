//! What `graymq doctor` must tell about a gateway: the clients that it has refused lately, and its
//! own work that keeps failing. Each problem is also logged, once.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::GroupLane;
use crate::model::{GroupName, Lane};

/// How long a refusal is reported after it last happened.
const REFUSAL_MEMORY: Duration = Duration::from_mins(10);
/// The most refusals that are remembered, and so the most that are logged in that time.
const MAX_REFUSALS: usize = 100;

/// One finding about a gateway.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Problem {
    /// The one group that it is about, if any.
    pub group: Option<GroupName>,
    pub problem: String,
    pub advice: String,
}

/// A part of the gateway's own work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Saving,
    Bindings,
    Moves,
    Lane(GroupLane),
}

/// Why a client is not served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Refusal {
    pub group: Option<GroupName>,
    pub cause: String,
    pub advice: &'static str,
}

impl Refusal {
    pub fn new(cause: impl Display, advice: &'static str) -> Refusal {
        Refusal { group: None, cause: cause.to_string(), advice }
    }

    pub fn of(self, group: &GroupName) -> Refusal {
        Refusal { group: Some(group.clone()), ..self }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}; {}", self.cause, self.advice)
    }
}

#[derive(Default)]
pub(super) struct Problems {
    refusals: Mutex<BTreeMap<(Lane, Refusal), Instant>>,
    failures: Mutex<BTreeMap<Subject, String>>,
}

impl Problems {
    /// A client on the port of `lane` has been refused.
    pub fn refused(&self, lane: &Lane, client: impl Display, refusal: &Refusal) {
        let key = (lane.clone(), refusal.clone());
        let mut refusals = self.refusals.lock();
        refusals.retain(|_, last| last.elapsed() < REFUSAL_MEMORY);
        let has_room = refusals.len() < MAX_REFUSALS || refusals.contains_key(&key);
        if has_room && refusals.insert(key, Instant::now()).is_none() {
            tracing::warn!("refused the client at {client} on the port of lane {lane}: {refusal}");
        }
    }

    /// Notes the latest outcome of some work that is tried until it succeeds.
    pub fn note(&self, subject: Subject, outcome: Result<(), impl Display>) {
        let Err(cause) = outcome else { return self.clear(&subject) };
        let problem = match &subject {
            Subject::Saving => format!("claims cannot be saved: {cause}"),
            Subject::Bindings => format!("clients that have gone cannot be forgotten: {cause}"),
            Subject::Moves => format!("marked messages wait, and so do those behind them: {cause}"),
            Subject::Lane(GroupLane { group, lane }) => {
                format!("lane {lane} of {group} cannot be opened or merged: {cause}")
            }
        };
        if self.failures.lock().insert(subject, problem.clone()).as_ref() != Some(&problem) {
            tracing::warn!("{problem}");
        }
    }

    pub fn clear(&self, subject: &Subject) {
        if let Some(problem) = self.failures.lock().remove(subject) {
            tracing::info!("this has ended: {problem}");
        }
    }

    pub fn all(&self) -> Vec<Problem> {
        let mut all = Vec::new();
        for (subject, problem) in self.failures.lock().iter() {
            let group = match subject {
                Subject::Lane(key) => Some(key.group.clone()),
                Subject::Saving | Subject::Bindings | Subject::Moves => None,
            };
            let advice = "remove that cause; the gateway keeps trying".to_owned();
            all.push(Problem { group, problem: problem.clone(), advice });
        }
        for ((lane, Refusal { group, cause, advice }), last) in self.refusals.lock().iter() {
            if last.elapsed() < REFUSAL_MEMORY {
                let problem = format!(
                    "in the last 10 minutes, a client on the {lane} port was refused: {cause}"
                );
                all.push(Problem { group: group.clone(), problem, advice: (*advice).to_owned() });
            }
        }
        all
    }
}
