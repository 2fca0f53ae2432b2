//! Protobuf messages in the bodies of HTTP/2 requests and replies.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use parking_lot::Mutex;
use tonic::Streaming;
use tonic::body::Body;
use tonic::codec::{BufferSettings, EncodeBody, SingleMessageCompressionOverride};
use tonic_prost::{ProstDecoder, ProstEncoder};

use super::failure::Failure;
use super::memory::{ConnectionMemory, Counted};
use super::wire::{Code, StatusResponse};

pub(super) type Response = hyper::Response<Body>;

/// The first size of a call's buffers, which grow as needed.
const BUFFER_BYTES: usize = 512;
/// About what a call takes besides its messages.
const CALL_BYTES: usize = 4096;
/// Up to this many bytes of a reply's messages are written together.
const CHUNK_BYTES: usize = 64 << 10;
/// How long a client may take to send a request that is not a stream.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

fn buffers() -> BufferSettings {
    BufferSettings::new(BUFFER_BYTES, CHUNK_BYTES)
}

/// The messages that a client sends in one call.
pub(super) struct Requests<T> {
    messages: Streaming<T>,
    max_bytes: usize,
    memory: ConnectionMemory,
    /// What has been read of the next message.
    read: Arc<Mutex<Counted>>,
}

impl<T: prost::Message + Default + 'static> Requests<T> {
    /// Each message may have up to `max_bytes`.
    pub fn new(body: Incoming, max_bytes: usize, memory: &ConnectionMemory) -> Requests<T> {
        let read = Arc::new(Mutex::new(memory.counter()));
        let counter = Arc::clone(&read);
        let frames = body.into_data_stream().map(move |chunk| {
            let chunk = chunk.map_err(|cause| tonic::Status::aborted(cause.to_string()))?;
            if !counter.lock().try_add(chunk.len()) {
                return Err(tonic::Status::resource_exhausted(""));
            }
            Ok(Frame::data(chunk))
        });
        let decoder = ProstDecoder::new(buffers());
        let messages =
            Streaming::new_request(decoder, StreamBody::new(frames), None, Some(max_bytes));
        Requests { messages, max_bytes, memory: memory.clone(), read }
    }

    /// The next message, and what counts its memory.
    pub async fn next(&mut self) -> Result<Option<(T, Counted)>, Failure> {
        let message = self.messages.message().await.map_err(|error| match error.code() {
            tonic::Code::ResourceExhausted => memory_is_short(),
            tonic::Code::OutOfRange => Failure::new(
                Code::PayloadTooLarge,
                format_args!("the request has more than {} bytes", self.max_bytes),
            ),
            _ => Failure::new(
                Code::BadRequest,
                format_args!("the request cannot be read: {}", error.message()),
            ),
        })?;
        let counted = std::mem::replace(&mut *self.read.lock(), self.memory.counter());
        Ok(message.map(|message| (message, counted)))
    }

    /// The message of a call that has just one.
    pub async fn only(mut self) -> Result<(T, Counted), Failure> {
        if !self.read.lock().try_add(CALL_BYTES) {
            return Err(memory_is_short());
        }
        let read = async {
            let first = self.next().await?;
            // A reply to a request that has not ended would reset its stream.
            match (first, self.next().await?) {
                (Some(only), None) => Ok(only),
                _ => Err(Failure::new(Code::BadRequest, "the call must have exactly one request")),
            }
        };
        let late = |_| {
            let cause = format_args!("the request took more than {READ_TIMEOUT:?} to arrive");
            Failure::new(Code::BadRequest, cause)
        };
        tokio::time::timeout(READ_TIMEOUT, read).await.map_err(late)?
    }
}

pub(super) fn memory_is_short() -> Failure {
    let cause = "requests and replies take too much memory at present; the limits are 64 MiB for one connection and maxConnectionMemoryBytes for all";
    Failure::new(Code::TooManyRequests, cause)
}

/// A reply whose messages are made as the client takes them.
pub(super) fn reply_stream<T: prost::Message + 'static>(
    messages: impl Stream<Item = Result<T, tonic::Status>> + Send + 'static,
    memory: &ConnectionMemory,
) -> Response {
    let memory = memory.clone();
    let inherit = SingleMessageCompressionOverride::default();
    let body = EncodeBody::new_server(ProstEncoder::new(buffers()), messages, None, inherit, None)
        .map_frame(move |frame| frame.map_data(|data| memory.until_sent(data)));
    let mut response = Response::new(Body::new(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

pub(super) fn reply<T: prost::Message + 'static>(
    message: T,
    memory: &ConnectionMemory,
) -> Response {
    reply_stream(stream::iter([Ok(message)]), memory)
}

pub(super) fn refusal(failure: Failure, memory: &ConnectionMemory) -> Response {
    reply(StatusResponse { status: Some(failure.into_status()) }, memory)
}
