//! Recalling a timed message. The SDKs make this call at the address that they were configured
//! with, so it may have to be passed on to the broker that has the message.

use std::error::Error;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use graymq_remoting::messages::RecallHandle;
use http_body_util::{BodyExt, Full, Limited};
use hyper::HeaderMap;
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message as _;

use super::call::{Call, Handled};
use super::failure::Failure;
use super::framing::Requests;
use super::wire::{Code, RecallMessageRequest, RecallMessageResponse, Status};
use super::{MAX_REQUEST_BYTES, SERVICE_PATH, names};
use crate::admission::Operation;
use crate::auth::connect::connect;
use crate::model::{Lane, Timestamp, TopicName, excerpt};
use crate::route::Endpoint;

/// Marks a call that has been passed on, so that it is not passed on again.
const PASSED_ON: &str = "x-graymq-passed-on";
const PASS_ON_TIMEOUT: Duration = Duration::from_secs(10);
/// Before each message are a flag for compression and the message's length.
const PREFIX_BYTES: usize = 5;

pub(super) async fn recall(call: Call, headers: HeaderMap, body: Incoming) -> Handled {
    let requests = Requests::new(body, MAX_REQUEST_BYTES, &call.connection.memory);
    let (request, _counted): (RecallMessageRequest, _) = requests.only().await?;
    let topic = names::topic(request.topic.as_ref())?;
    let broker = call.broker();
    let handle: RecallHandle =
        request.recall_handle.parse().map_err(|cause| Failure::new(Code::BadRequest, cause))?;
    if handle.topic != topic.as_str() {
        let cause = format_args!("the recall handle is for topic {}", excerpt(&handle.topic));
        return Err(Failure::new(Code::BadRequest, cause));
    }
    if handle.broker_name != broker.settings.get().broker_name {
        return call.reply(pass_on(&call, headers, &topic, &handle.broker_name, &request).await?);
    }
    let RecallHandle { unique_key: id, due_timestamp: due, .. } = handle;
    let recalled = broker.schedule.recall(call.admission(), topic.as_str(), &id, Timestamp(due))?;
    recalled.confirmed().await?;
    call.reply(RecallMessageResponse { status: Some(Status::ok()), message_id: id })
}

/// The call keeps its signature, so the other broker checks the client's own account.
async fn pass_on(
    call: &Call,
    mut headers: HeaderMap,
    topic: &TopicName,
    broker: &str,
    request: &RecallMessageRequest,
) -> Result<RecallMessageResponse, Failure> {
    call.admit(Operation::FinishSend { topic: topic.as_str() }).await?;
    let is_first = headers.insert(PASSED_ON, HeaderValue::from_static("true")).is_none();
    headers.remove(CONTENT_LENGTH);
    let found = call.front.directory.route(topic).await.remove(broker).filter(|_| is_first);
    let Some(endpoint) = found.and_then(|(_, address)| address?.direct(&Lane::NORMAL)) else {
        let broker = excerpt(broker);
        let cause =
            format_args!("the recall handle is for broker {broker}, which is not in the route");
        return Err(Failure::new(Code::BadRequest, cause));
    };
    let asked = tokio::time::timeout(PASS_ON_TIMEOUT, ask(call, &endpoint, headers, request)).await;
    asked.unwrap_or_else(|late| Err(late.into())).map_err(|cause| {
        let cause = format_args!("broker {broker} at {endpoint} does not answer: {cause}");
        Failure::new(Code::InternalServerError, cause)
    })
}

async fn ask(
    call: &Call,
    endpoint: &Endpoint,
    headers: HeaderMap,
    request: &RecallMessageRequest,
) -> Result<RecallMessageResponse, Box<dyn Error + Send + Sync>> {
    let mut body = vec![0];
    body.put_u32(request.encoded_len().try_into()?);
    request.encode(&mut body)?;
    let mut request = hyper::Request::post(format!("http://{endpoint}{SERVICE_PATH}RecallMessage"))
        .body(Full::new(Bytes::from(body)))?;
    *request.headers_mut() = headers;

    let address = (endpoint.host.as_str(), endpoint.port);
    let stream = TokioIo::new(connect(address, call.front.connector.as_ref()).await?.stream);
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
    tokio::spawn(connection);
    let reply = Limited::new(sender.send_request(request).await?.into_body(), MAX_REQUEST_BYTES);
    let reply = reply.collect().await?.to_bytes();
    Ok(RecallMessageResponse::decode(reply.get(PREFIX_BYTES..).ok_or("the reply is empty")?)?)
}
