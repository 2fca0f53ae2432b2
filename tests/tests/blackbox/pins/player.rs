//! Carries out the steps of a transcript.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use graymq_remoting::client::Client;
use graymq_remoting::connection::Config;
use graymq_remoting::messages::{self, MessageModel};
use graymq_remoting::{Command, Language, Request, RequestCode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::relay::{Log, Relay};
use super::{first_word, json_values, readers};
use crate::support::{Member, PATIENCE, Server, Wire, copy_of_fixture, graymq, run};

pub struct Player {
    pub relay_log: Arc<Log>,
    relay: Option<Relay>,
    /// HTTP requests and commands go to the first. Clients connect to the last.
    servers: Vec<Server>,
    members: BTreeMap<String, Member>,
    data: TempDir,
    /// What each `$NAME` in a step stands for.
    variables: BTreeMap<String, String>,
}

impl Player {
    pub fn new() -> Player {
        Player {
            relay_log: Arc::default(),
            relay: None,
            servers: Vec::new(),
            members: BTreeMap::new(),
            data: tempfile::tempdir().unwrap(),
            variables: BTreeMap::new(),
        }
    }

    /// Carries out one step, and returns its answer if that kind of step has one.
    ///
    /// | step | answer |
    /// | --- | --- |
    /// | `fixture NAME`: makes `$DATA` a copy of that folder | |
    /// | `start ROLE FLAGS`, `stop`: starts a server, or stops all | |
    /// | `relay`: makes `$RELAY` the way to the name server | |
    /// | `METHOD PATH [BODY]`: an HTTP request under `/api/v1` | status, body |
    /// | `graymq WORDS` | exit status, JSON output |
    /// | `help WORDS` | flags and arguments |
    /// | `metrics PREFIX` | types and labels |
    /// | `table FOLDER NAME` | rows |
    /// | `command NAME JSON`: a cluster command to the broker | its answer |
    /// | `join CLIENT LANE GROUP OPTIONS`, `leave CLIENT` | |
    /// | `consume CLIENT TOPIC` | message bodies |
    /// | `request CLIENT CODE FIELDS [BODY]`: `CLIENT` may be `broker` or `namesrv` | code, reply |
    ///
    /// `$id` and `$next` are those fields of the latest HTTP or command answer that had them.
    pub async fn step(&mut self, step: &str) -> Option<Vec<Value>> {
        let mut step = step.replace("$DATA", self.data.path().to_str().unwrap());
        for (name, value) in &self.variables {
            step = step.replace(&format!("${name}"), value);
        }
        let (verb, rest) = first_word(&step);
        let words: Vec<&str> = rest.split_whitespace().collect();
        let answer = match verb {
            "GET" | "PUT" | "POST" | "DELETE" => self.http(verb, rest),
            "graymq" => self.run_command(&words),
            "help" => vec![readers::flags(&run(graymq().args(words).arg("-h"), 0))],
            "metrics" => {
                vec![readers::metrics(&self.servers[0].http("GET", "/metrics", &[], "").1, rest)]
            }
            "table" => vec![readers::table(Path::new(words[0]), words[1])],
            "command" => {
                let (name, request) = first_word(rest);
                vec![self.relay.as_ref().unwrap().command(name, request).await]
            }
            "consume" => vec![self.members[words[0]].consume(words[1]).await.into()],
            "request" => self.request(rest).await,
            _ => {
                self.arrange(verb, &words).await;
                return None;
            }
        };
        Some(answer)
    }

    async fn arrange(&mut self, verb: &str, words: &[&str]) {
        match (verb, words) {
            ("fixture", [name]) => self.data = copy_of_fixture(name),
            ("start", [role, flags @ ..]) => {
                let server = Server::launch(role, flags).await;
                if *role != "broker" {
                    self.variables.insert("NAMESRV".into(), server.address("normal", "namesrv"));
                }
                self.servers.push(server);
            }
            ("stop", []) => {
                while let Some(mut server) = self.servers.pop() {
                    assert!(server.stop().success());
                }
            }
            ("relay", []) => {
                let relay = Relay::start(&self.variables["NAMESRV"], self.relay_log.clone()).await;
                self.variables.insert("RELAY".into(), relay.address.clone());
                self.relay = Some(relay);
            }
            ("join", [client, lane, group, options @ ..]) => {
                let wire = self.servers.last().unwrap().wire(lane).await;
                let member = wire.join_with(&heartbeat(client, group, options)).await;
                self.members.insert(client.to_string(), member);
            }
            ("leave", [client]) => self.members.remove(*client).unwrap().client.close().await,
            _ => panic!("there is no step {verb} {words:?}"),
        }
    }

    fn http(&mut self, method: &str, rest: &str) -> Vec<Value> {
        let (path, body) = first_word(rest);
        let headers = [("Content-Type", "application/json")];
        let (status, body) =
            self.servers[0].http(method, &format!("/api/v1{path}"), &headers, body);
        self.answer(status.into(), &body)
    }

    fn run_command(&mut self, words: &[&str]) -> Vec<Value> {
        let mut command = graymq();
        if let Some(server) = self.servers.first() {
            command.env("GRAYMQ_SERVER", server.url());
        }
        let output = command.args(words).output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        self.answer(output.status.code().into(), str::from_utf8(&output.stdout).unwrap())
    }

    fn answer(&mut self, status: Value, json: &str) -> Vec<Value> {
        let body = json_values(json).pop().unwrap_or_default();
        for name in ["id", "next"] {
            if let Some(value) = body.get(name) {
                self.variables.insert(name.into(), value.to_string().trim_matches('"').into());
            }
        }
        vec![status, body]
    }

    async fn request(&self, rest: &str) -> Vec<Value> {
        let (client, rest) = first_word(rest);
        let (code, rest) = first_word(rest);
        let values = json_values(rest);
        let fields: Vec<(&String, &str)> = (values[0].as_object().unwrap().iter())
            .map(|(name, value)| (name, value.as_str().unwrap()))
            .collect();
        let body = values.get(1).map(Value::to_string).unwrap_or_default();
        let request = Request::new(RequestCode(code.parse().unwrap())).fields(&*fields).body(body);
        let reply = match client {
            "broker" => {
                // Only a Java client is taken for an admin tool.
                let config = Config { language: Language::Java, ..Config::client() };
                let address = self.servers.last().unwrap().address("normal", "broker");
                let (tool, _) = Client::connect_with(address, config).await.unwrap();
                tool.with_timeout(PATIENCE).call(request).await.unwrap()
            }
            "namesrv" => self.servers[0].name_server("normal").await.call(request).await,
            member => self.members[member].call(request).await,
        };
        vec![reply.status().0.into(), describe(&reply)]
    }
}

/// The options are `TOPIC:TAGS`, `TOPIC?SQL`, `flag=LANE`, `id=CLIENT_ID` and `broadcast`.
fn heartbeat(client: &str, group: &str, options: &[&str]) -> messages::Heartbeat {
    let filters: Vec<_> = options.iter().filter_map(|word| word.split_once([':', '?'])).collect();
    let value_of = |option| options.iter().find_map(|word| word.strip_prefix(option));
    let mut heartbeat = Wire::heartbeat(value_of("id=").unwrap_or(client), group, &filters);
    let consumer = &mut heartbeat.consumers[0];
    for subscription in &mut consumer.subscriptions {
        if options.contains(&&*format!("{}?{}", subscription.topic, subscription.sub_string)) {
            subscription.expression_type = "SQL92".to_owned();
        }
    }
    if options.contains(&"broadcast") {
        consumer.message_model = MessageModel::Broadcasting;
    }
    consumer.gray_flag = value_of("flag=").map(Into::into);
    heartbeat
}

/// The parts of a reply that show stored state.
fn describe(reply: &Command<'_>) -> Value {
    let mut parts = json!({});
    for name in ["offset", "nextBeginOffset", "orderCountInfo", "value"] {
        if let Some(value) = reply.fields.get(name) {
            parts[name] = value.into();
        }
    }
    if let Ok(json) = serde_json::from_slice::<Value>(&reply.body) {
        parts["json"] = json;
    } else if let Ok(records) = messages::records(&reply.body).collect::<Result<Vec<_>, _>>()
        && !records.is_empty()
    {
        let describe = |record: &messages::Record<'_>| {
            json!([String::from_utf8_lossy(record.body), record.reconsume_times])
        };
        parts["messages"] = records.iter().map(describe).collect();
    }
    parts
}
