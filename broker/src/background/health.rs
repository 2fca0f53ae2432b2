//! Which background tasks have died. A server that has lost one still answers requests, but no
//! longer delivers timers or saves offsets, so its health check must fail.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub(crate) struct Health {
    dead: Arc<Mutex<Vec<&'static str>>>,
}

impl Health {
    /// The names of the tasks that have panicked.
    pub fn dead_tasks(&self) -> Vec<&'static str> {
        self.dead.lock().clone()
    }

    /// Runs `task`, and records its name if it panics.
    pub fn watch<T>(&self, name: &'static str, task: impl FnOnce() -> T) -> T {
        let _guard = PanicGuard { health: self, name };
        task()
    }

    /// The same for an async task.
    pub fn watch_future<F: Future>(
        &self,
        name: &'static str,
        task: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let health = self.clone();
        let mut task = Box::pin(task);
        std::future::poll_fn(move |context| health.watch(name, || task.as_mut().poll(context)))
    }
}

struct PanicGuard<'a> {
    health: &'a Health,
    name: &'static str,
}

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            tracing::error!("the background task {} has died; restart the server", self.name);
            self.health.dead.lock().push(self.name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_task_that_panics_counts_as_dead() {
        let health = Health::default();
        tokio::spawn(health.watch_future("finished", async {})).await.unwrap();
        let cancelled =
            tokio::spawn(health.watch_future("cancelled", std::future::pending::<()>()));
        cancelled.abort();
        cancelled.await.unwrap_err();
        tokio::spawn(health.watch_future("broken", async { panic!() })).await.unwrap_err();
        assert_eq!(health.dead_tasks(), ["broken"]);
    }
}
