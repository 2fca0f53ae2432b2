//! Waiting for a group to reach a state, so that a test need not sleep.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::core::Broker;
use crate::error::Error;
use crate::group::Goal;
use crate::model::{GroupName, Lane};
use crate::sys::blocking;

const POLL: Duration = Duration::from_millis(10);
/// Counting a large backlog is slow, so a pause is at least this many times as long as a look.
const REST_FACTOR: u32 = 10;
/// A look is also slow when a broker of a cluster does not answer.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// A goal for `lane`, or else for the whole group. Neither need exist yet.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Awaited {
    pub group: GroupName,
    pub lane: Option<Lane>,
    pub goal: Goal,
}

impl Awaited {
    /// Waits until `look` finds no shortfall.
    pub async fn poll<E: From<Error>, F: Future<Output = Result<Option<String>, E>>>(
        &self,
        timeout: Duration,
        look: impl Fn() -> F,
    ) -> Result<(), E> {
        let (Awaited { group, lane, goal }, began) = (self, Instant::now());
        loop {
            let looked = Instant::now();
            let Some(shortfall) = look().await? else { return Ok(()) };
            let left = timeout.saturating_sub(began.elapsed());
            if left.is_zero() {
                let lane = lane.as_ref().map(|lane| format!("lane {lane} of ")).unwrap_or_default();
                let goal = match goal {
                    Goal::Members(1) => "have 1 member".to_owned(),
                    Goal::Members(members) => format!("have {members} members"),
                    Goal::Drained => "drain".to_owned(),
                };
                return Err(Error::Inapplicable(format!(
                    "gave up after {} s waiting for {lane}group {group} to {goal}: {shortfall}",
                    timeout.as_secs_f64(),
                ))
                .into());
            }
            tokio::time::sleep(POLL.max(looked.elapsed() * REST_FACTOR).min(MAX_PAUSE).min(left))
                .await;
        }
    }
}

impl Broker {
    /// Waits until `lane`, or else the whole group, is at `goal`.
    pub async fn wait(
        &self,
        group: &GroupName,
        lane: Option<&Lane>,
        goal: Goal,
        timeout: Duration,
    ) -> Result<(), Error> {
        let awaited = Awaited { group: group.clone(), lane: lane.cloned(), goal };
        awaited.poll(timeout, || async { self.short_of(&awaited) }).await
    }

    /// What still keeps a group from its goal.
    pub fn short_of(
        &self,
        Awaited { group, lane, goal }: &Awaited,
    ) -> Result<Option<String>, Error> {
        let Some(cell) = self.groups.get(group.as_str()) else {
            return Ok(
                (*goal != Goal::Members(0)).then(|| "no client has named that group".to_owned())
            );
        };
        Ok(blocking(|| {
            self.inspect_group(&cell, |group, cx| group.short_of(*goal, lane.as_ref(), cx))
        })?)
    }
}
