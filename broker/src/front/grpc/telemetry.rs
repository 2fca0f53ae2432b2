//! Clients coming and going: their settings, their heartbeats and their goodbye.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::stream;
use graymq_commitlog::Record;
use hyper::body::Incoming;
use tokio::sync::mpsc;

use super::call::{Call, Handled};
use super::client::{Declared, MAX_TOPICS};
use super::failure::Failure;
use super::framing::{self, Requests, Response};
use super::wire::{
    ClientType, Code, ExponentialBackoff, HeartbeatRequest, Metric, NotifyClientTerminationRequest,
    Publishing, RetryPolicy, Settings, Status, Subscription, TelemetryCommand, from_duration,
    to_duration,
};
use super::{MAX_REQUEST_BYTES, check_backs, group_settings, names, receive};
use crate::admission::Operation;
use crate::error::Error;
use crate::filter::Filter;
use crate::model::{GroupName, TopicName};

/// The client property that names a client's lane.
const GRAY_FLAG: &str = "grayFlag";

/// One telemetry stream. Its end does not end the client, as some SDKs open no new one for minutes.
struct Telemetry {
    call: Call,
    requests: Requests<TelemetryCommand>,
    /// Check-backs begin after the settings have been answered.
    check_backs: Option<mpsc::Receiver<Record>>,
}

pub(super) fn open(call: Result<Call, Failure>, body: Incoming) -> Response {
    let call = match call {
        Ok(call) => call,
        Err(failure) => return failure.into_grpc_status().into_http(),
    };
    let memory = call.connection.memory.clone();
    let requests = Requests::new(body, MAX_REQUEST_BYTES, &memory);
    let telemetry = Telemetry { call, requests, check_backs: None };
    let commands =
        stream::try_unfold(telemetry, async |mut telemetry| match telemetry.next_command().await {
            Ok(command) => Ok(command.map(|command| (command, telemetry))),
            Err(failure) => Err(failure.into_grpc_status()),
        });
    framing::reply_stream(commands, &memory)
}

impl Telemetry {
    /// What to tell the client next. There is nothing more once it has ended its side.
    async fn next_command(&mut self) -> Result<Option<TelemetryCommand>, Failure> {
        loop {
            let check_back = async { self.check_backs.as_mut()?.recv().await };
            let request = tokio::select! {
                Some(half) = check_back => return Ok(Some(check_backs::command(&half))),
                request = self.requests.next() => request?,
            };
            let Some((request, _counted)) = request else { return Ok(None) };
            if let Some(settings) = request.settings {
                self.call.find_client_again()?;
                let settings = answer(&self.call, settings).await.inspect_err(|failure| {
                    if let Failure::Refused(status) = failure {
                        self.call.warn(&status.message);
                    }
                })?;
                if self.check_backs.as_ref().is_none_or(mpsc::Receiver::is_closed) {
                    self.check_backs = Some(self.call.client.check_backs.open());
                }
                return Ok(Some(TelemetryCommand {
                    status: Some(Status::ok()),
                    settings: Some(settings),
                    recover_orphaned_transaction_command: None,
                }));
            }
        }
    }
}

/// Registers the client, and returns its settings with the server's own added.
///
/// Most SDKs wait for this answer for ever, whatever else the stream brings. So a topic or a group
/// that the client may not use is only left out here. Its sends and receives are told why.
async fn answer(call: &Call, mut settings: Settings) -> Result<Settings, Failure> {
    refuse_lite(settings.client_type())?;
    let broker = call.broker();
    let gray_flag = settings.client_properties.get(GRAY_FLAG).map(String::as_str);
    let mut declared = Declared {
        gray_flag: broker.settings.parse_gray_flag(gray_flag)?,
        request_timeout: settings.request_timeout.and_then(from_duration),
        produces: Vec::new(),
        consumes: None,
    };
    match (&mut settings.subscription, &mut settings.publishing) {
        (Some(subscription), None) => {
            let group = names::group(subscription.group.as_ref())?;
            let filters = allowed_filters(call, &group, subscription)?;
            let allowed = call.admission().check(Operation::UseGroup { group: group.as_str() });
            let handle = allowed.and_then(|()| broker.groups.for_client(group.as_str()));
            let config = handle.inspect_err(|refusal| call.warn(refusal)).map(|it| it.config());
            declared.consumes = config.is_ok().then_some((group, filters));
            let config = config.unwrap_or_default();
            subscription.fifo = Some(config.is_fifo());
            subscription.receive_batch_size = Some(receive::MAX_MESSAGES as i32);
            subscription.long_polling_timeout = Some(to_duration(receive::MAX_WAIT));
            settings.backoff_policy = Some(group_settings::retry_policy(&config));
            call.client.header_flag(call.gray_flag.as_ref());
        }
        (None, Some(publishing)) => {
            declared.produces = allowed_topics(call, publishing)?;
            let own = broker.settings.get();
            publishing.max_body_size = own.max_message_size.try_into().unwrap_or(i32::MAX);
            publishing.validate_message_type = own.enable_topic_message_type_check;
            settings.backoff_policy = Some(send_retry_policy());
        }
        _ => {
            let cause = "the settings must be either a producer's or a consumer's";
            return Err(Failure::new(Code::UnrecognizedClientType, cause));
        }
    }
    let registered = async { call.client.declare(call.registrar(), declared)?.confirmed().await };
    if let Err(refusal) = registered.await {
        call.warn(refusal);
    }
    // Clients would otherwise start to export metrics.
    settings.metric = Some(Metric { on: false });
    Ok(settings)
}

fn refuse_lite(client_type: ClientType) -> Result<(), Failure> {
    match client_type {
        ClientType::LitePushConsumer | ClientType::LiteSimpleConsumer => {
            Err(Failure::unsupported("lite topics"))
        }
        _ => Ok(()),
    }
}

fn allowed_filters(
    call: &Call,
    group: &GroupName,
    Subscription { subscriptions, .. }: &Subscription,
) -> Result<BTreeMap<TopicName, Filter>, Failure> {
    Error::check_limit("subscriptions in one consumer", subscriptions.len(), MAX_TOPICS)?;
    let mut filters = BTreeMap::new();
    for entry in subscriptions {
        let topic = names::topic(entry.topic.as_ref())?;
        let consume = Operation::Consume { group: group.as_str(), topic: topic.as_str() };
        let allowed = call.admission().check(consume).map_err(Failure::from);
        match allowed
            .and_then(|()| names::filter(entry.expression.as_ref(), &call.broker().settings))
        {
            Ok(filter) => _ = filters.insert(topic, filter),
            Err(failure) => call.warn(failure.into_status().message),
        }
    }
    Ok(filters)
}

/// A check-back shows a half message, so only those who may send to its topic can be asked.
fn allowed_topics(call: &Call, publishing: &Publishing) -> Result<Vec<TopicName>, Failure> {
    Error::check_limit("topics of one producer", publishing.topics.len(), MAX_TOPICS)?;
    let topics = publishing.topics.iter().map(|topic| names::topic(Some(topic)));
    let mut topics = topics.collect::<Result<Vec<_>, _>>()?;
    topics
        .retain(|it| call.admission().check(Operation::FinishSend { topic: it.as_str() }).is_ok());
    Ok(topics)
}

/// Apache's. The Java and Node.js SDKs take only an exponential one for a producer.
fn send_retry_policy() -> RetryPolicy {
    RetryPolicy {
        max_attempts: 3,
        exponential_backoff: Some(ExponentialBackoff {
            initial: Some(to_duration(Duration::from_millis(10))),
            max: Some(to_duration(Duration::from_secs(1))),
            multiplier: 2.0,
        }),
        customized_backoff: None,
    }
}

pub(super) async fn heartbeat(call: &Call, request: HeartbeatRequest) -> Handled {
    refuse_lite(request.client_type())?;
    if matches!(request.client_type(), ClientType::PushConsumer | ClientType::SimpleConsumer) {
        let group = names::group(request.group.as_ref())?;
        call.admit(Operation::UseGroup { group: group.as_str() }).await?;
        call.client.header_flag(call.gray_flag.as_ref());
    }
    call.client.heartbeat(call.registrar())?.confirmed().await?;
    call.done()
}

pub(super) async fn terminate(call: &Call, _: NotifyClientTerminationRequest) -> Handled {
    call.front.close(call.front.clients.remove(&call.client.key));
    call.done()
}
