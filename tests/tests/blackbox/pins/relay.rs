//! Stands between a broker and its name server, and notes what they say to each other.
//!
//! Of a pinned request or answer it passes on only the pinned fields. So each side is tested with
//! what the release would send it.

use std::sync::{Arc, Mutex};

use graymq_remoting::client::{Client, Incoming};
use graymq_remoting::connection::Config;
use graymq_remoting::{Command, Reply, Request, RequestCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::SetOnce;

use super::{first_word, json_values, pattern};
use crate::support::PATIENCE;

const ADMIN_COMMAND: RequestCode = RequestCode(29_001);
const NAME_FIELD: &str = "order";
const GUARDED_FIELD: &str = "graymqGuarded";
const LANES_FIELD: &str = "graymqLanes";

/// A cluster command, or graymq's part of a registration.
#[derive(Clone)]
pub struct Exchange {
    pub name: String,
    request: Value,
    answer: Value,
}

impl Exchange {
    /// `None` if the line has only a name.
    pub fn parse(line: &str) -> Option<Exchange> {
        let (name, values) = first_word(line);
        let [request, answer] = json_values(values).try_into().ok()?;
        Some(Exchange { name: name.to_owned(), request, answer })
    }

    pub fn values(&self) -> Vec<Value> {
        vec![self.request.clone(), self.answer.clone()]
    }
}

/// The exchanges of the current step.
#[derive(Default)]
pub struct Log {
    pinned: Mutex<Vec<Exchange>>,
    seen: Mutex<Vec<Exchange>>,
}

impl Log {
    pub fn expect(&self, pinned: Vec<Exchange>) {
        *self.pinned.lock().unwrap() = pinned;
    }

    pub fn take(&self) -> Vec<Exchange> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }

    /// The pinned fields of a request or an answer. If it matches no pin, all of it.
    fn pinned_part(&self, name: &str, value: &Value, side: fn(&Exchange) -> &Value) -> Value {
        let pinned = self.pinned.lock().unwrap();
        let mut of_this_name = pinned.iter().filter(|exchange| exchange.name == name);
        let part = of_this_name.find_map(|exchange| pattern::select(side(exchange), value).ok());
        part.unwrap_or_else(|| value.clone())
    }
}

pub struct Relay {
    /// What the broker is given as its name server's address.
    pub address: String,
    broker: Arc<SetOnce<Client>>,
}

impl Relay {
    pub async fn start(name_server: &str, log: Arc<Log>) -> Relay {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let relay = Relay { address, broker: Arc::default() };
        let (name_server, mut commands) =
            Client::connect_with(name_server, Config::client()).await.unwrap();
        let name_server = name_server.with_timeout(PATIENCE);
        let connected = Arc::clone(&relay.broker);
        tokio::spawn(async move {
            let (stream, _) = listener.accept().await.unwrap();
            let (broker, mut requests) = Client::over(stream, Config::client());
            let broker = broker.with_timeout(PATIENCE);
            connected.set(broker.clone()).unwrap();
            loop {
                tokio::select! {
                    Some(command) = commands.recv() => {
                        tokio::spawn(pass_command(command, broker.clone(), Arc::clone(&log)));
                    }
                    Some(request) = requests.recv() => {
                        tokio::spawn(pass_request(request, name_server.clone(), Arc::clone(&log)));
                    }
                    else => return,
                }
            }
        });
        relay
    }

    /// Sends the broker a command of the test's own.
    pub async fn command(&self, name: &str, request: &str) -> Value {
        let fields = [(NAME_FIELD, name), (GUARDED_FIELD, "false")];
        let request = Request::new(ADMIN_COMMAND).fields(fields).body(request);
        let reply = self.broker.wait().await.call(request).await.unwrap();
        serde_json::from_slice(&reply.success().unwrap().body).unwrap()
    }
}

async fn pass_command(incoming: Incoming, broker: Client, log: Arc<Log>) {
    let Command { fields, body, .. } = &incoming.request;
    assert_eq!(incoming.request.code(), ADMIN_COMMAND);
    assert_eq!(fields.get(GUARDED_FIELD), Some("false"));
    let name = fields.get(NAME_FIELD).unwrap().to_owned();
    let request: Value = serde_json::from_slice(body).unwrap();
    let body = log.pinned_part(&name, &request, |pinned| &pinned.request).to_string();
    let Ok(reply) = broker.call(Request::new(ADMIN_COMMAND).fields(fields).body(body)).await else {
        return;
    };
    let answer: Value = serde_json::from_slice(&reply.success().unwrap().body).unwrap();
    let body = log.pinned_part(&name, &answer, |pinned| &pinned.answer).to_string();
    log.seen.lock().unwrap().push(Exchange { name, request, answer });
    incoming.reply(Reply::success().body(body));
}

async fn pass_request(incoming: Incoming, name_server: Client, log: Arc<Log>) {
    let Command { fields, body, .. } = &incoming.request;
    let request = Request::new(incoming.request.code()).fields(fields).body(&**body);
    let Ok(reply) = name_server.call(request).await else { return };
    if let Some(lanes) = fields.get(LANES_FIELD) {
        log.seen.lock().unwrap().push(Exchange {
            name: "registration".to_owned(),
            request: json!({ LANES_FIELD: json_values(lanes)[0] }),
            answer: json!({ GUARDED_FIELD: reply.fields.get(GUARDED_FIELD) }),
        });
    }
    incoming.reply(Reply::new(reply.status()).fields(reply.fields).body(reply.body.into_owned()));
}
