//! The read buffer. It grows only as bytes arrive to fill it, whatever length a frame declares.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BufMut;
use tokio::io::AsyncRead;
use tokio_util::io::poll_read_buf;

use super::budget::{FREE_BYTES, MemoryBudget, Reservation};
use super::config::IDLE_BUFFER_BYTES;
use crate::frame;

/// The most that one read takes: enough to spread the cost of the call, and little enough to stay in the cache.
const MAX_READ_BYTES: usize = 256 << 10;

pub(super) struct Input {
    buffer: Vec<u8>,
    consumed: usize,
    /// At least the buffer's capacity.
    reservation: Reservation,
}

impl Input {
    pub fn new(budget: &MemoryBudget) -> Self {
        Self { buffer: Vec::new(), consumed: 0, reservation: Reservation::new(budget) }
    }

    pub fn reservation(&self) -> &Reservation {
        &self.reservation
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// Reads once and says how many bytes came; 0 is the end of the stream. While the reservation
    /// [is waiting](Reservation::is_waiting), nothing wakes the task, and the caller must try again.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<usize>> {
        let was_filled = self.buffer.len() == self.buffer.capacity();
        self.compact();
        // A large frame is reserved whole. Otherwise many half-read frames could wait for each other.
        if let Some(frame_bytes) = self.large_frame_bytes()
            && frame_bytes > self.reservation.bytes()
            && !self.reservation.grow_or_wait(frame_bytes)
        {
            return Poll::Pending;
        }
        let capacity = self.buffer.capacity();
        if was_filled && (capacity < MAX_READ_BYTES || self.buffer.len() > capacity / 2) {
            self.grow();
        }
        poll_read_buf(Pin::new(stream), cx, &mut (&mut self.buffer).limit(MAX_READ_BYTES))
    }

    fn grow(&mut self) {
        let doubled = (self.buffer.capacity() * 2).max(IDLE_BUFFER_BYTES);
        if self.buffer.capacity() >= self.reservation.bytes() {
            self.reservation.grow_if_spare(doubled);
        }
        self.buffer.reserve_exact(doubled.min(self.reservation.bytes()) - self.buffer.len());
    }

    /// The size of the next frame, once the unread bytes are too many to go uncounted.
    fn large_frame_bytes(&self) -> Option<usize> {
        if self.unread().len() < FREE_BYTES { None } else { frame::declared_bytes(self.unread()) }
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

    /// Keeps only the unread bytes, and the room that was reserved for the rest of their frame.
    pub fn shrink(&mut self) {
        self.compact();
        let reserved = self.large_frame_bytes().filter(|&bytes| bytes <= self.reservation.bytes());
        let keep_bytes = reserved.unwrap_or(IDLE_BUFFER_BYTES).max(self.buffer.len());
        self.buffer.shrink_to(keep_bytes);
        self.reservation.set(keep_bytes);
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
        let mut input = Input::new(&MemoryBudget::new(usize::MAX));
        let mut stream = data.as_slice();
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
