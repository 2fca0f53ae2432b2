//! Kafka's frames, and what becomes of one request and its answer.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, GroupId, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::gateway::GroupLane;

pub(super) const MAX_REQUEST_BYTES: usize = 16 * 1024 * 1024;
pub(super) const MAX_ANSWER_BYTES: usize = 128 * 1024 * 1024;
/// A frame begins with its length, and keeps it here.
const LENGTH_BYTES: usize = size_of::<u32>();
/// More room than this is taken only as bytes arrive.
const FIRST_ALLOCATION: usize = 2 * 1024 * 1024;

/// An error ends the connection. If its kind is `InvalidData`, it is reported as a refusal.
pub(super) type Result<T> = io::Result<T>;

pub(super) fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

pub(super) async fn read_frame(
    reader: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> Result<Bytes> {
    let length = reader.read_u32().await?;
    if length as usize > limit {
        return Err(invalid(format_args!("a frame is over the limit of {limit} bytes")));
    }
    let size = LENGTH_BYTES + length as usize;
    let mut frame = Vec::with_capacity(size.min(FIRST_ALLOCATION));
    frame.put_u32(length);
    let mut rest = reader.take(length.into());
    while frame.len() < size {
        if rest.read_buf(&mut frame).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(frame.into())
}

fn frame(
    (header, header_version): (&impl Encodable, i16),
    body: &impl Encodable,
    version: i16,
) -> Result<Bytes> {
    let encode = || {
        let length = header.compute_size(header_version)? + body.compute_size(version)?;
        let mut frame = BytesMut::with_capacity(LENGTH_BYTES + length);
        frame.put_u32(length as u32);
        header.encode(&mut frame, header_version)?;
        body.encode(&mut frame, version)?;
        anyhow::Ok(frame.freeze())
    };
    encode().map_err(invalid)
}

pub(super) fn request_frame<R: Request>(
    header: RequestHeader,
    request: &R,
    version: i16,
) -> Result<Bytes> {
    let header = header.with_request_api_key(R::KEY).with_request_api_version(version);
    frame((&header, R::header_version(version)), request, version)
}

fn answer_frame<A: Encodable + HeaderVersion>(
    correlation_id: i32,
    answer: &A,
    version: i16,
) -> Result<Bytes> {
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    frame((&header, A::header_version(version)), answer, version)
}

pub(super) fn decode_answer<A: Decodable + HeaderVersion>(
    frame: &Bytes,
    version: i16,
) -> Result<A> {
    let mut rest = frame.slice(LENGTH_BYTES..);
    let header = ResponseHeader::decode(&mut rest, A::header_version(version));
    header
        .and_then(|_| A::decode(&mut rest, version))
        .map_err(|cause| invalid(format_args!("Kafka's answer cannot be read: {cause}")))
}

/// The group that Kafka keeps for a lane's members and offsets.
pub(super) fn group_id(GroupLane { group, lane }: &GroupLane) -> GroupId {
    let name = if lane.is_normal() { group.to_string() } else { format!("{group}.lane.{lane}") };
    StrBytes::from_string(name).into()
}

/// A client's request.
pub(super) struct Call {
    pub api: ApiKey,
    pub version: i16,
    header: RequestHeader,
    body: Bytes,
    frame: Bytes,
}

impl Call {
    pub fn read(frame: Bytes) -> Result<Call> {
        let mut body = frame.slice(LENGTH_BYTES..);
        let mut fields = &body[..];
        let (key, version) = fields
            .try_get_i16()
            .ok()
            .zip(fields.try_get_i16().ok())
            .ok_or_else(|| invalid("a request has no header"))?;
        let api = ApiKey::try_from(key)
            .map_err(|()| invalid(format_args!("request {key} is unknown")))?;
        let header = RequestHeader::decode(&mut body, api.request_header_version(version));
        let header = header.map_err(|_| invalid("a request's header cannot be read"))?;
        Ok(Call { api, version, header, body, frame })
    }

    pub fn size(&self) -> usize {
        self.frame.len()
    }

    pub fn client_id(&self) -> &str {
        self.header.client_id.as_deref().unwrap_or_default()
    }

    pub fn decode<R: Decodable>(&self) -> Result<R> {
        R::decode(&mut self.body.clone(), self.version)
            .map_err(|_| invalid(format_args!("a {:?} request cannot be read", self.api)))
    }

    /// Kafka gets the request as it is.
    pub fn pass(&self) -> Exchange {
        let (id, version) = (self.header.correlation_id, self.version);
        Exchange { request: Some(self.frame.clone()), answer: Answer::Passed, id, version }
    }

    /// Kafka gets this form of the request.
    pub fn send(&self, request: &impl Request) -> Result<Exchange> {
        self.send_instead(request, self.version)
    }

    /// Kafka gets a request of another kind, so its answer must be [replaced](Exchange::replace).
    pub fn send_instead(&self, request: &impl Request, version: i16) -> Result<Exchange> {
        Ok(Exchange {
            request: Some(request_frame(self.header.clone(), request, version)?),
            ..self.pass()
        })
    }

    /// Kafka gets nothing.
    pub fn answer<A: Encodable + HeaderVersion>(&self, answer: &A) -> Result<Exchange> {
        let frame = answer_frame(self.header.correlation_id, answer, self.version)?;
        Ok(Exchange { request: None, answer: Answer::Own(frame), ..self.pass() })
    }
}

pub(super) enum Answer {
    /// The client expects none.
    Absent,
    Own(Bytes),
    Passed,
    Edited(Box<dyn FnOnce(Bytes) -> BoxFuture<'static, Result<Bytes>> + Send>),
}

pub(super) struct Exchange {
    pub request: Option<Bytes>,
    pub answer: Answer,
    id: i32,
    /// Of the client's request.
    version: i16,
}

impl Exchange {
    /// The client gets what `edit` makes of Kafka's answer, or for `None` the answer's own bytes.
    pub fn edit<A, F>(self, edit: impl FnOnce(A) -> F + Send + 'static) -> Exchange
    where
        A: Decodable + Encodable + HeaderVersion + Send + 'static,
        F: Future<Output = Result<Option<A>>> + Send + 'static,
    {
        let (id, version) = (self.id, self.version);
        self.with_frame(move |frame| async move {
            match edit(decode_answer(&frame, version)?).await? {
                Some(edited) => answer_frame(id, &edited, version),
                None => Ok(frame),
            }
        })
    }

    /// The same for ApiVersions, whose refusal has version 0 whatever was asked, and passes as it is.
    pub fn edit_versions(
        self,
        edit: impl FnOnce(&mut ApiVersionsResponse) + Send + 'static,
    ) -> Exchange {
        const ERROR_CODE: std::ops::Range<usize> = 8..10;

        let (id, version) = (self.id, self.version);
        self.with_frame(move |frame| async move {
            if frame.get(ERROR_CODE) != Some(&[0, 0]) {
                return Ok(frame);
            }
            let mut answer = decode_answer(&frame, version)?;
            edit(&mut answer);
            answer_frame(id, &answer, version)
        })
    }

    /// The client gets this, once Kafka has answered.
    pub fn replace<A: Encodable + HeaderVersion>(self, answer: &A) -> Result<Exchange> {
        let frame = answer_frame(self.id, answer, self.version)?;
        Ok(self.with_frame(|_| async { Ok(frame) }))
    }

    fn with_frame<F>(self, edit: impl FnOnce(Bytes) -> F + Send + 'static) -> Exchange
    where
        F: Future<Output = Result<Bytes>> + Send + 'static,
    {
        Exchange { answer: Answer::Edited(Box::new(|frame| edit(frame).boxed())), ..self }
    }

    pub fn without_answer(self) -> Exchange {
        Exchange { answer: Answer::Absent, ..self }
    }
}
