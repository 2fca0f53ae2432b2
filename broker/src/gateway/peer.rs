//! One end of a gateway's connection, with what has been read from it and what it has yet to take.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::transport::Stream;

/// The most that one read takes.
const READ_BYTES: usize = 64 * 1024;

pub(super) struct Peer {
    stream: Stream,
    pub input: BytesMut,
    pub output: BytesMut,
    /// How many bytes it has taken so far.
    pub written: u64,
    /// TLS may hold back what has been written.
    needs_flush: bool,
}

impl Peer {
    pub fn new(stream: Stream) -> Peer {
        let (input, output) = Default::default();
        Peer { stream, input, output, written: 0, needs_flush: false }
    }

    /// The connection itself, before anything has been read or written.
    pub fn into_stream(self) -> Stream {
        self.stream
    }

    /// Adds to `input`. The end of the stream is an error.
    pub fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The buffer is on the stack, so that a connection which waits needs none.
        let mut space = [MaybeUninit::uninit(); READ_BYTES];
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut buffer))?;
        if buffer.filled().is_empty() {
            let closed = io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection");
            return Poll::Ready(Err(closed));
        }
        self.input.extend_from_slice(buffer.filled());
        Poll::Ready(Ok(()))
    }

    /// Ready when all of `output` has been written.
    pub fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.output.is_empty() {
            let count = ready!(Pin::new(&mut self.stream).poll_write(cx, &self.output))?;
            if count == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.output.advance(count);
            self.written += count as u64;
            self.needs_flush = true;
        }
        if self.needs_flush {
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Adds to `input`, and writes `output` while it waits. It can be cancelled.
    pub async fn exchange(&mut self) -> io::Result<()> {
        poll_fn(|cx| {
            // A peer that closes may have said why, so reading comes first.
            if let Poll::Ready(outcome) = self.poll_read(cx) {
                return Poll::Ready(outcome);
            }
            _ = self.poll_write(cx)?;
            Poll::Pending
        })
        .await
    }

    /// Frees the buffers that are empty.
    pub fn shrink(&mut self) {
        for buffer in [&mut self.input, &mut self.output] {
            if buffer.is_empty() {
                *buffer = BytesMut::new();
            }
        }
    }

    /// Writes `output`, and waits for the peer to close. A socket that is closed with unread input
    /// is reset, and then the peer may lose the last bytes that it was sent.
    pub async fn close(mut self) -> io::Result<()> {
        poll_fn(|cx| self.poll_write(cx)).await?;
        self.stream.shutdown().await?;
        tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await.map(drop)
    }
}
