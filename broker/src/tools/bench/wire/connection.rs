//! A connection that does no more than write bytes and split replies.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context as Task, Poll, ready};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use graymq_remoting::Command;
use graymq_remoting::connection::Config;
use graymq_remoting::frame::{self, Envelope, Kind};
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;
use tokio_util::io::poll_read_buf;

use super::load::BROKER_TIMEOUT;

/// With this much unsent, no more requests are made.
const FULL_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 128 << 10;

pub(super) struct RawConnection {
    stream: TcpStream,
    /// Requests to send.
    pub output: Vec<u8>,
    written_bytes: usize,
    input: Vec<u8>,
}

/// A request in JSON, as clients make them by default.
pub(super) fn envelope(opaque: i32) -> Envelope {
    let Config { encoding, language, version, .. } = Config::client();
    Envelope { kind: Kind::Request, opaque, encoding, language, version }
}

impl RawConnection {
    pub async fn connect(address: &str) -> Result<RawConnection> {
        let connect = async {
            let stream =
                tokio::time::timeout(BROKER_TIMEOUT, TcpStream::connect(address)).await??;
            stream.set_nodelay(true)?;
            io::Result::Ok(stream)
        };
        let stream = connect.await.with_context(|| format!("cannot connect to {address}"))?;
        Ok(RawConnection { stream, output: Vec::new(), written_bytes: 0, input: Vec::new() })
    }

    pub fn has_room(&self) -> bool {
        self.output.len() < FULL_BYTES
    }

    /// Writes until there are replies or new room for requests, and gives `on_reply` each reply
    /// with the time when it came. Nothing is lost if this is dropped.
    pub async fn exchange(
        &mut self,
        mut on_reply: impl FnMut(&Command<'_>, Instant) -> Result<()>,
    ) -> Result<()> {
        let was_full = !self.has_room();
        poll_fn(|task| {
            let written = self.poll_write(task)?.is_ready();
            match self.poll_read(task) {
                Poll::Pending if written && was_full => Poll::Ready(Ok(())),
                read => read,
            }
        })
        .await
        .context("the connection to the broker broke")?;

        let now = Instant::now();
        let mut used_bytes = 0;
        while let Some((command, bytes)) = frame::decode(&self.input[used_bytes..])? {
            // A broker also sends requests of its own, none of which needs an answer here.
            if command.envelope.kind == Kind::Reply {
                on_reply(&command, now)?;
            }
            used_bytes += bytes;
        }
        self.input.drain(..used_bytes);
        Ok(())
    }

    fn poll_write(&mut self, task: &mut Task<'_>) -> Poll<io::Result<()>> {
        while let unsent @ [_, ..] = &self.output[self.written_bytes..] {
            self.written_bytes += ready!(Pin::new(&mut self.stream).poll_write(task, unsent))?;
        }
        self.output.clear();
        self.written_bytes = 0;
        Poll::Ready(Ok(()))
    }

    fn poll_read(&mut self, task: &mut Task<'_>) -> Poll<Result<()>> {
        self.input.reserve(READ_BYTES);
        let read = ready!(poll_read_buf(Pin::new(&mut self.stream), task, &mut self.input));
        Poll::Ready(read.map_err(Into::into).and_then(|bytes| {
            ensure!(bytes > 0, "the broker closed it");
            Ok(())
        }))
    }
}
