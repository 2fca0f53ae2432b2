//! Carrying out an injected fault on a remoting connection.

use std::sync::Arc;

use graymq_remoting::{Command, ResponseCode};
use tokio::sync::Semaphore;

use super::answer::{Answer, Handled};
use super::failure::Failure;
use crate::faults::Effect;

/// The most that the delayed requests of one front may hold. Further ones are refused as busy.
const MAX_DELAYED_BYTES: usize = 256 * 1024 * 1024;

pub(super) struct Injector {
    room: Arc<Semaphore>,
}

impl Default for Injector {
    fn default() -> Injector {
        Injector { room: Arc::new(Semaphore::new(MAX_DELAYED_BYTES)) }
    }
}

impl Injector {
    /// After a delay, `handle` is called to handle the request without any fault.
    #[cold]
    pub fn inject(
        &self,
        effect: Effect,
        request: &Command<'_>,
        answer: &mut Answer<'_>,
        handle: impl FnOnce(&Command<'_>, &mut Answer<'_>) -> Handled + Send + 'static,
    ) -> Handled {
        let delay = match effect {
            Effect::Code(_) | Effect::Disconnect => return Err(Failure::Injected(effect)),
            Effect::Delay(delay) => delay,
        };
        let fields = request.fields.iter().map(|(name, value)| name.len() + value.len());
        let bytes = request.body.len() + request.remark.len() + fields.sum::<usize>();
        let Ok(room) = Arc::clone(&self.room).try_acquire_many_owned(bytes as u32) else {
            return Err(Failure::new(
                ResponseCode::SYSTEM_BUSY,
                "injected faults delay too many requests",
            ));
        };
        let request = request.clone().into_owned();
        answer.after(tokio::time::sleep(delay), move |(), answer| {
            let _room = room;
            handle(&request, answer)
        })
    }
}
