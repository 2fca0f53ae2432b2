//! Name servers and brokers as separate processes.

mod assignment;
mod guards;
mod launch;
mod name_server;
mod operating;
mod policy;
mod registration;
mod releases;

use graymq_remoting::Request;
use graymq_remoting::messages::{RouteRequest, TopicRoute};

use crate::support::{Server, Wire};

pub async fn name_server(flags: &[&str]) -> Server {
    Server::launch("namesrv", flags).await
}

pub async fn broker(name: &str, name_servers: &[&Server], flags: &[&str]) -> Server {
    let addresses: Vec<_> =
        name_servers.iter().map(|server| server.address("normal", "namesrv")).collect();
    let own = ["-n", &addresses.join(";"), "--set", &format!("brokerName={name}")];
    Server::launch("broker", &[&own, flags].concat()).await
}

/// A topic's route, which is empty if it has none.
async fn route(name_server: &Wire, topic: &str) -> TopicRoute {
    let header = RouteRequest { topic, ..RouteRequest::default() };
    let reply = name_server.call(Request::of(header)).await;
    reply.success().map(|reply| reply.json().unwrap()).unwrap_or_default()
}

/// The masters that a lane's clients are sent to for `topic`, in the order of their names.
async fn masters(name_server: &Server, lane: &str, topic: &str) -> Vec<String> {
    let route = route(&name_server.name_server(lane).await, topic).await;
    route.broker_datas.iter().map(|broker| broker.broker_addrs[&0].clone()).collect()
}

/// A name server, and brokers `a` and `b` that both have topic `T` with one queue.
pub async fn cluster() -> (Server, Server, Server) {
    let name_server = name_server(&[]).await;
    let a = broker("a", &[&name_server], &["--topic", "T:1"]).await;
    let b = broker("b", &[&name_server], &["--topic", "T:1"]).await;
    (name_server, a, b)
}

/// The clients that a server's policy has flags for, oldest first.
fn flagged(server: &Server) -> Vec<String> {
    let (_, policy) = server.http("GET", "/api/v1/policy", &[], "");
    let policy: serde_json::Value = serde_json::from_str(&policy).unwrap();
    let flags = policy["flags"].as_array().unwrap().iter();
    flags.map(|flag| flag["client"].as_str().unwrap().to_owned()).collect()
}
