//! Describing a test broker, and starting it on a thread and a runtime of its own.

use std::sync::{Arc, mpsc};

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use super::{Error, TestBroker, refusal};
use crate::config::{Applied, Settings};
use crate::model::Lane;
use crate::server::{LanePorts, Options, Server};

/// Tests run side by side, each with a broker, so none takes a thread for every core.
const WORKER_THREADS: usize = 2;

/// What a [`TestBroker`] starts with. Mistakes are reported by [`start`](Self::start).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    topics: Vec<(String, u32)>,
    groups: Vec<String>,
    fifo_groups: Vec<String>,
    lanes: Vec<String>,
    settings: Vec<(String, String)>,
}

impl Builder {
    /// Declares a topic, so that consumers find its route before the first send.
    pub fn topic(mut self, name: &str, queues: u32) -> Builder {
        self.topics.push((name.to_owned(), queues));
        self
    }

    /// Declares a consumer group, which spares its clients a 30 s wait for their first retry.
    pub fn group(mut self, name: &str) -> Builder {
        self.groups.push(name.to_owned());
        self
    }

    /// Declares a consumer group whose gRPC consumers get each message group in order.
    pub fn fifo_group(mut self, name: &str) -> Builder {
        self.fifo_groups.push(name.to_owned());
        self
    }

    /// Gives a lane beside `gray` ports of its own.
    pub fn lane(mut self, name: &str) -> Builder {
        self.lanes.push(name.to_owned());
        self
    }

    /// Sets one key of `broker.conf`.
    pub fn set(mut self, key: &str, value: &str) -> Builder {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Starts the broker. Its ports work and its topics have routes when this returns.
    pub fn start(self) -> Result<TestBroker, Error> {
        let options = self.into_options().map_err(refusal)?;
        let (report, started) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let serve = async move |report: mpsc::Sender<_>| match Server::start(options) {
            Ok(server) => {
                let parts = (
                    Arc::clone(server.broker().expect("it runs both halves")),
                    server.addresses().clone(),
                    Handle::current(),
                );
                _ = report.send(Ok(parts));
                _ = stopped.await;
                // Nothing is on disk, so a failure to save loses nothing.
                _ = server.stop().await;
            }
            Err(cause) => _ = report.send(Err(refusal(cause))),
        };
        // A runtime can be neither driven nor dropped inside another, as the caller may be.
        let host = move || match runtime::Builder::new_multi_thread()
            .worker_threads(WORKER_THREADS)
            .enable_all()
            .build()
        {
            Ok(runtime) => runtime.block_on(serve(report)),
            Err(cause) => _ = report.send(Err(refusal(cause))),
        };
        let thread =
            std::thread::Builder::new().name("graymq".to_owned()).spawn(host).map_err(refusal)?;
        let (broker, addresses, runtime) =
            started.recv().map_err(|_| refusal("the broker has panicked"))??;
        Ok(TestBroker { broker, addresses, runtime, running: Some((stop, thread)) })
    }

    fn into_options(self) -> anyhow::Result<Options> {
        let mut settings = Settings::default();
        for (key, value) in &self.settings {
            if let Applied::Ignored { reason } = settings.set(key, value)? {
                tracing::warn!("{reason}");
            }
        }
        let mut options = Options::for_tests(settings);
        for (name, queues) in self.topics {
            options.topics.insert(name.parse()?, Some(queues));
        }
        for name in self.groups {
            options.groups.push(name.parse()?);
        }
        for name in self.fifo_groups {
            options.fifo_groups.push(name.parse()?);
        }
        for name in self.lanes {
            let lane: Lane = name.parse()?;
            if !lane.is_normal() {
                options.lanes.insert(lane, LanePorts::default());
            }
        }
        Ok(options)
    }
}
