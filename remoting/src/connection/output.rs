//! The write buffers. Replies collect in one while the other is being written, so unsent bytes are
//! never moved in memory.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;
use tokio::sync::oneshot;

use super::config::IDLE_BUFFER_BYTES;
use super::peer::Peer;

#[derive(Default)]
pub(super) struct Output {
    /// Replies that wait for `batch` to finish.
    pub replies: Vec<u8>,
    /// Replies, then this side's own requests.
    batch: Vec<u8>,
    batch_reply_bytes: usize,
    written_bytes: usize,
    flush_waiters: Vec<oneshot::Sender<()>>,
}

impl Output {
    /// Unsent requests do not count. If a client stopped reading because of them, both sides could
    /// wait for each other for ever.
    pub fn unsent_reply_bytes(&self) -> usize {
        self.replies.len() + self.batch_reply_bytes.saturating_sub(self.written_bytes)
    }

    /// Writes what has gathered, adding the bytes that the stream took to `moved_bytes`. Ready once a batch is out, or
    /// if there is nothing to write.
    pub fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut (impl AsyncWrite + Unpin),
        peer: &Peer,
        moved_bytes: &mut usize,
    ) -> Poll<io::Result<()>> {
        if self.batch.is_empty() {
            if !self.replies.is_empty() {
                std::mem::swap(&mut self.batch, &mut self.replies);
            }
            self.batch_reply_bytes = self.batch.len();
            peer.take_requests(cx, &mut self.batch, &mut self.flush_waiters);
        }
        while self.written_bytes < self.batch.len() {
            let bytes =
                ready!(Pin::new(&mut *stream).poll_write(cx, &self.batch[self.written_bytes..]))?;
            if bytes == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.written_bytes += bytes;
            *moved_bytes += bytes;
        }
        if !self.batch.is_empty() {
            ready!(Pin::new(stream).poll_flush(cx))?;
            self.batch.clear();
            self.written_bytes = 0;
            self.batch_reply_bytes = 0;
            // A flush that ends a batch is progress even if its bytes were counted earlier: more may be waiting.
            *moved_bytes += 1;
        }
        self.flush_waiters.drain(..).for_each(|waiter| _ = waiter.send(()));
        Poll::Ready(Ok(()))
    }

    /// Whether the stream has not taken all that it was offered.
    pub fn is_blocked(&self) -> bool {
        !self.batch.is_empty()
    }

    pub fn capacity(&self) -> usize {
        self.replies.capacity() + self.batch.capacity()
    }

    pub fn is_oversized(&self) -> bool {
        self.replies.capacity().max(self.batch.capacity()) > IDLE_BUFFER_BYTES
    }

    pub fn shrink(&mut self) {
        for buffer in [&mut self.replies, &mut self.batch] {
            if buffer.is_empty() {
                buffer.shrink_to(IDLE_BUFFER_BYTES);
            }
        }
    }
}
