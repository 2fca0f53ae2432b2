//! Background traffic, which puts every step under load.

use super::error::StepError;
use super::sending::Series;
use crate::tools::scenario::file::{Name, Send};
use crate::tools::scenario::history::StoredMessages;

/// The `traffic` steps that have not been stopped.
#[derive(Default)]
pub(super) struct Traffic<'a>(Vec<Series<'a>>);

impl<'a> Traffic<'a> {
    pub fn start(&mut self, series: Series<'a>) {
        self.0.push(series);
    }

    pub fn stop(&mut self, names: &[Name]) {
        self.0.retain(|series| !names.contains(&series.step.name));
    }

    pub fn is_running(&self) -> bool {
        !self.0.is_empty()
    }

    /// Sends as many messages of each series as `count` says for it.
    pub async fn send(
        &mut self,
        count: impl Fn(&Send) -> u32,
        messages: &mut StoredMessages,
    ) -> Result<(), StepError> {
        for series in &mut self.0 {
            series.send(count(series.step), messages).await.map_err(|error| {
                let name = &series.step.name;
                StepError::permanent(format_args!("the traffic {name} failed: {}", error.cause))
            })?;
        }
        Ok(())
    }
}
