//! The read buffer. It grows only as bytes arrive to fill it, whatever length a frame declares.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BufMut;
use tokio::io::AsyncRead;
use tokio_util::io::poll_read_buf;

use super::config::IDLE_BUFFER_BYTES;

/// The most that one read takes: enough to spread the cost of the call, and little enough to stay in the cache.
const MAX_READ_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Input {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Input {
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// Reads once and says how many bytes came; 0 is the end of the stream.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<usize>> {
        let was_filled = self.buffer.len() == self.buffer.capacity();
        self.compact();
        let capacity = self.buffer.capacity();
        if was_filled && (capacity < MAX_READ_BYTES || self.buffer.len() > capacity / 2) {
            self.buffer.reserve_exact((capacity * 2).max(IDLE_BUFFER_BYTES) - self.buffer.len());
        }
        poll_read_buf(Pin::new(stream), cx, &mut (&mut self.buffer).limit(MAX_READ_BYTES))
    }

    /// Throws away what is buffered and reads once more.
    pub fn poll_discard(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<bool> {
        self.consumed = self.buffer.len();
        Poll::Ready(matches!(ready!(self.poll_fill(cx, stream)), Ok(1..)))
    }

    pub fn is_oversized(&self) -> bool {
        self.buffer.capacity() > IDLE_BUFFER_BYTES
    }

    pub fn shrink(&mut self) {
        if self.unread().len() < IDLE_BUFFER_BYTES {
            self.compact();
            self.buffer.shrink_to(IDLE_BUFFER_BYTES);
        }
    }

    fn compact(&mut self) {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn the_buffer_follows_the_bytes_that_came_and_shrinks_back() {
        let data = vec![7; 3 << 20];
        let (mut input, mut stream) = (Input::default(), data.as_slice());
        while let Poll::Ready(Ok(1..)) =
            input.poll_fill(&mut Context::from_waker(Waker::noop()), &mut stream)
        {
            assert!(input.buffer.capacity() <= 2 * input.unread().len());
        }
        input.shrink();
        assert!(input.unread() == data);

        input.consume(data.len() - 10);
        input.shrink();
        assert!(!input.is_oversized());
        assert_eq!(input.unread(), [7; 10]);
    }
}
