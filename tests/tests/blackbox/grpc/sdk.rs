//! A client that makes the calls of an SDK one by one, so that a test decides each step.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::client::SendRequest;
use h2::{RecvStream, SendStream};
use prost::Message as Proto;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::wire::*;
use crate::support::{PATIENCE, Server, until};

pub const TOPIC: &str = "T";
pub const GROUP: &str = "G";

pub fn named(name: &str) -> Option<Resource> {
    Some(Resource { name: name.to_owned(), ..Resource::default() })
}

pub fn seconds(seconds: i64) -> Option<prost_types::Duration> {
    Some(prost_types::Duration { seconds, nanos: 0 })
}

/// A message for [`TOPIC`] whose id is its body.
pub fn message(body: &str, change: impl FnOnce(&mut SystemProperties)) -> Message {
    let mut system = SystemProperties { message_id: body.to_owned(), ..Default::default() };
    change(&mut system);
    let body = Bytes::copy_from_slice(body.as_bytes());
    Message { topic: named(TOPIC), system_properties: Some(system), body, ..Message::default() }
}

pub fn system(message: &Message) -> &SystemProperties {
    message.system_properties.as_ref().unwrap()
}

pub fn bodies(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| str::from_utf8(&message.body).unwrap()).collect()
}

#[track_caller]
pub fn assert_ok(status: Option<Status>) {
    let status = status.unwrap();
    assert_eq!(status.code(), Code::Ok, "{}", status.message);
}

#[track_caller]
pub fn assert_refused(status: Option<Status>, code: Code, cause: &str) {
    let status = status.unwrap();
    assert!(status.code() == code && status.message.contains(cause), "{status:?}");
}

/// One call. Dropping it cancels the call.
pub struct Stream {
    _requests: SendStream<Bytes>,
    replies: RecvStream,
    unread: BytesMut,
}

impl Stream {
    pub async fn next<T: Proto + Default>(&mut self) -> Option<T> {
        loop {
            let length = self.unread.get(1..5).map(|mut length| length.get_u32() as usize);
            if let Some(length) = length.filter(|length| self.unread.len() >= 5 + length) {
                return Some(T::decode(&self.unread.split_to(5 + length)[5..]).unwrap());
            }
            let data = timeout(PATIENCE, self.replies.data()).await.unwrap()?.unwrap();
            self.replies.flow_control().release_capacity(data.len()).unwrap();
            self.unread.put(data);
        }
    }
}

/// One client on one connection, which closes when this is dropped.
pub struct Sdk {
    pub id: String,
    pub address: String,
    pub headers: Vec<(&'static str, String)>,
    sender: SendRequest<Bytes>,
    connection: JoinHandle<Result<(), h2::Error>>,
}

impl Drop for Sdk {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Sdk {
    pub async fn of(server: &Server, lane: &str) -> Sdk {
        Sdk::connect(&server.address(lane, "grpc")).await
    }

    pub async fn connect(address: &str) -> Sdk {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (sender, connection) = h2::client::handshake(stream).await.unwrap();
        Sdk {
            id: format!("host@1@{}@0", COUNT.fetch_add(1, Ordering::Relaxed)),
            address: address.to_owned(),
            headers: vec![("x-mq-language", "GO".to_owned())],
            sender,
            connection: tokio::spawn(connection),
        }
    }

    /// Begins a call. Only a telemetry stream stays open after its first request.
    pub async fn open(&self, method: &str, request: impl Proto) -> Result<Stream, h2::Error> {
        let uri = format!("http://{}/apache.rocketmq.v2.MessagingService/{method}", self.address);
        let mut head = ureq::http::Request::post(uri).header("x-mq-client-id", &self.id);
        for (name, value) in &self.headers {
            head = head.header(*name, value);
        }
        let mut body = vec![0];
        body.put_u32(request.encoded_len() as u32);
        request.encode(&mut body).unwrap();
        let mut sender = self.sender.clone().ready().await?;
        let (reply, mut requests) = sender.send_request(head.body(()).unwrap(), false)?;
        requests.send_data(body.into(), method != "Telemetry")?;
        let replies = timeout(PATIENCE, reply).await.unwrap()?.into_body();
        Ok(Stream { _requests: requests, replies, unread: BytesMut::new() })
    }

    pub async fn call<T: Proto + Default>(&self, method: &str, request: impl Proto) -> T {
        self.open(method, request).await.unwrap().next().await.unwrap()
    }

    pub async fn status(&self, method: &str, request: impl Proto) -> Option<Status> {
        self.call::<StatusResponse>(method, request).await.status
    }

    /// The name and the address of each broker of [`TOPIC`].
    pub async fn route(&self) -> Vec<(String, String)> {
        let (host, port) = self.address.split_once(':').unwrap();
        let addresses = vec![Address { host: host.to_owned(), port: port.parse().unwrap() }];
        let endpoints = Some(Endpoints { addresses, ..Endpoints::default() });
        let request = QueryRouteRequest { topic: named(TOPIC), endpoints };
        let reply: QueryRouteResponse = self.call("QueryRoute", request).await;
        assert_ok(reply.status);
        let describe = |queue: MessageQueue| {
            let Broker { name, endpoints } = queue.broker.unwrap();
            let Address { host, port } = &endpoints.unwrap().addresses[0];
            (name, format!("{host}:{port}"))
        };
        let mut brokers: Vec<_> = reply.message_queues.into_iter().map(describe).collect();
        brokers.dedup();
        brokers
    }

    /// Sends settings on a new telemetry stream, and waits for their answer.
    pub async fn declare(&self, settings: Settings) -> Stream {
        let command = TelemetryCommand { settings: Some(settings), ..Default::default() };
        let mut stream = self.open("Telemetry", command).await.unwrap();
        assert_ok(stream.next::<TelemetryCommand>().await.unwrap().status);
        stream
    }

    pub async fn try_send(&self, message: Message) -> SendMessageResponse {
        let messages = vec![message.encode_to_vec().into()];
        self.call("SendMessage", SendMessageRequest { messages }).await
    }

    pub async fn send_message(&self, message: Message) -> SendResultEntry {
        let SendMessageResponse { status, mut entries } = self.try_send(message).await;
        assert_ok(status);
        entries.remove(0)
    }

    pub async fn send(&self, body: &str) {
        self.send_message(message(body, |_| {})).await;
    }

    pub async fn send_in_group(&self, group: &str, body: &str) {
        self.send_message(message(body, |it| it.message_group = Some(group.to_owned()))).await;
    }

    /// Joins [`GROUP`] as a push consumer of [`TOPIC`].
    pub async fn join(self, tags: &str) -> Consumer {
        let filter = FilterExpression { expression: tags.to_owned(), ..Default::default() };
        let entry = SubscriptionEntry { topic: named(TOPIC), expression: Some(filter.clone()) };
        let subscription =
            Subscription { group: named(GROUP), subscriptions: vec![entry], ..Default::default() };
        self.declare(Settings { subscription: Some(subscription), ..Settings::default() }).await;
        Consumer { sdk: self, filter }
    }
}

pub struct Consumer {
    pub sdk: Sdk,
    filter: FilterExpression,
}

impl Consumer {
    pub async fn join(server: &Server, lane: &str) -> Consumer {
        Sdk::of(server, lane).await.join("*").await
    }

    pub fn request(&self, wait: Duration) -> ReceiveMessageRequest {
        ReceiveMessageRequest {
            group: named(GROUP),
            message_queue: Some(MessageQueue { topic: named(TOPIC), ..Default::default() }),
            filter_expression: Some(self.filter.clone()),
            batch_size: 32,
            auto_renew: true,
            long_polling_timeout: wait.try_into().ok(),
            ..Default::default()
        }
    }

    pub async fn receive_with(&self, request: ReceiveMessageRequest) -> Vec<Message> {
        let mut stream = self.sdk.open("ReceiveMessage", request).await.unwrap();
        let mut messages = Vec::new();
        while let Some(ReceiveMessageResponse { status, message, .. }) = stream.next().await {
            if status.as_ref().is_some_and(|status| status.code() != Code::MessageNotFound) {
                assert_ok(status);
            }
            messages.extend(message);
        }
        messages
    }

    /// What is there for it now.
    pub async fn receive(&self) -> Vec<Message> {
        self.receive_with(self.request(Duration::ZERO)).await
    }

    /// Receives until as many messages have come as `expected` has, and compares them.
    pub async fn expect(&self, expected: &[&str]) -> Vec<Message> {
        let mut got = Vec::new();
        until(&format!("{expected:?}"), async || {
            got.extend(self.receive().await);
            got.len() >= expected.len()
        })
        .await;
        assert_eq!(bodies(&got), expected);
        got
    }

    pub async fn heartbeat(&self) {
        let request =
            HeartbeatRequest { group: named(GROUP), client_type: ClientType::PushConsumer.into() };
        assert_ok(self.sdk.status("Heartbeat", request).await);
    }

    pub async fn try_ack(&self, messages: &[Message]) -> Option<Status> {
        let entry = |message| AckMessageEntry {
            receipt_handle: system(message).receipt_handle().to_owned(),
            ..Default::default()
        };
        let entries = messages.iter().map(entry).collect();
        let request = AckMessageRequest { group: named(GROUP), topic: named(TOPIC), entries };
        self.sdk.status("AckMessage", request).await
    }

    pub async fn ack(&self, messages: &[Message]) {
        assert_ok(self.try_ack(messages).await);
    }

    /// Fails a message as a push consumer does, with a retry after so many seconds.
    pub async fn fail(&self, message: &Message, delay: i64) {
        let request = ChangeInvisibleDurationRequest {
            group: named(GROUP),
            topic: named(TOPIC),
            receipt_handle: system(message).receipt_handle().to_owned(),
            invisible_duration: seconds(delay),
            suspend: false,
        };
        assert_ok(self.sdk.status("ChangeInvisibleDuration", request).await);
    }

    /// Makes a message a dead letter, as a FIFO consumer does after its last attempt.
    pub async fn give_up(&self, message: &Message) {
        let request = ForwardMessageToDeadLetterQueueRequest {
            group: named(GROUP),
            topic: named(TOPIC),
            receipt_handle: system(message).receipt_handle().to_owned(),
        };
        assert_ok(self.sdk.status("ForwardMessageToDeadLetterQueue", request).await);
    }
}

/// Sets how often [`GROUP`] retries a message.
pub async fn set_retries(server: &Server, retries: u32) {
    use graymq_remoting::{Request, RequestCode};

    let body = format!(r#"{{"groupName":"{GROUP}","retryMaxTimes":{retries}}}"#);
    let request = Request::new(RequestCode::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP);
    server.wire("normal").await.ok(request.body(body.as_str())).await;
}

pub async fn dead_letters(server: &Server) -> Vec<String> {
    server.wire("normal").await.dump(&format!("%DLQ%{GROUP}")).await
}
