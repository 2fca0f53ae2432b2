//! A scenario's server.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use graymq_commitlog::Store;

use super::error::StepError;
use crate::config::Settings;
use crate::core::{Broker, Delivered, TopicConfig};
use crate::model::Lane;
use crate::server::{LaneAddresses, LanePorts, Location, Options, Server};
use crate::storage;
use crate::tools::scenario::file::{Scenario, Topic};

pub(super) struct TestServer {
    server: Server,
    options: Options,
    /// Only `advance` steps move the clock, so a slow machine changes nothing. Programs need real time.
    is_frozen: bool,
    pub log: Arc<Store>,
    delivery_observer: mpsc::Sender<Delivered>,
    pub served: mpsc::Receiver<Delivered>,
}

impl TestServer {
    pub fn open(scenario: &Scenario) -> Result<TestServer, StepError> {
        let mut settings = Settings::default();
        if !scenario.has_programs() {
            // The built-in consumers release their queues at once when they change lanes.
            settings.gray_lane_change = Duration::ZERO;
        }
        for (key, value) in &scenario.settings {
            _ = settings.set(key, &value.to_string())?;
        }
        let storage = storage::in_memory(&settings)?;
        let options = Options {
            location: Location::Open(storage.clone()),
            lanes: scenario
                .lanes()
                .into_iter()
                .filter(|lane| !lane.is_normal())
                .map(|lane| (lane.clone(), LanePorts::default()))
                .collect(),
            groups: scenario.groups().into_iter().cloned().collect(),
            fifo_groups: scenario.fifo_groups.iter().cloned().collect(),
            ..Options::for_tests(settings)
        };
        let (delivery_observer, served) = mpsc::channel();
        let server = TestServer {
            server: Server::start(options.clone())?,
            options,
            is_frozen: !scenario.has_programs(),
            log: storage.log,
            delivery_observer,
            served,
        };
        server.watch();
        let names: Vec<_> = scenario.topics.keys().cloned().collect();
        server.broker().topics.put(&names, |name, _| {
            Ok(match scenario.topics[name] {
                Topic::Queues(queues) => TopicConfig::new(name, queues, &server.options.settings),
                Topic::Table { queues, gray_queues, gray_routing } => TopicConfig {
                    gray_queue_size: gray_queues,
                    gray_queue_routing: gray_routing,
                    ..TopicConfig::plain(queues)
                },
            })
        })?;
        Ok(server)
    }

    fn watch(&self) {
        self.broker().reader.set_delivery_observer(self.delivery_observer.clone());
        if self.is_frozen {
            self.broker().clock.freeze();
        }
    }

    pub fn broker(&self) -> &Arc<Broker> {
        self.server.broker().expect("a scenario's server runs a name server and a broker")
    }

    /// The name server of a lane that the scenario names.
    pub fn name_server(&self, lane: &Lane) -> String {
        let address = self.addresses(lane).namesrv;
        address.expect("a scenario's server runs a name server and a broker").to_string()
    }

    /// The gRPC address of such a lane, unless the build has no gRPC.
    pub fn grpc_endpoints(&self, lane: &Lane) -> Option<String> {
        Some(self.addresses(lane).grpc?.to_string())
    }

    fn addresses(&self, lane: &Lane) -> &LaneAddresses {
        let addresses = self.server.addresses();
        addresses.lanes.get(lane).unwrap_or(&addresses.normal)
    }

    pub fn http_url(&self) -> String {
        format!("http://{}", self.server.addresses().http)
    }

    pub async fn restart(&mut self) -> Result<(), StepError> {
        self.server.restart(self.options.clone()).await?;
        self.watch();
        Ok(())
    }

    pub async fn close(self) -> Result<(), StepError> {
        Ok(self.server.stop().await?)
    }
}
