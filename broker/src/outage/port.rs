//! A TCP port that can refuse connections for a while, and still keep its number.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;

use crate::sys::allow_restart;

/// Room for a fleet of clients that reconnect at once.
const BACKLOG: u32 = 4096;

pub(crate) struct Port {
    address: SocketAddr,
    state: Mutex<State>,
    reopened: Notify,
    was_used: AtomicBool,
}

enum State {
    Open(TcpListener),
    /// The socket is bound and does not listen, so the system gives its number to nobody else.
    Closed(Option<TcpSocket>),
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    allow_restart(&socket)?;
    socket.bind(address)?;
    Ok(socket)
}

impl Port {
    pub fn listen(address: SocketAddr) -> io::Result<Port> {
        let listener = bind(address)?.listen(BACKLOG)?;
        Ok(Port {
            address: listener.local_addr()?,
            state: Mutex::new(State::Open(listener)),
            reopened: Notify::new(),
            was_used: AtomicBool::new(false),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether anybody has ever connected.
    pub fn was_used(&self) -> bool {
        self.was_used.load(Ordering::Relaxed)
    }

    /// Only one task may wait here.
    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        loop {
            let accepted = poll_fn(|cx| match &*self.state.lock() {
                State::Open(listener) => listener.poll_accept(cx),
                State::Closed(_) => Poll::Pending,
            });
            tokio::select! {
                accepted = accepted => {
                    self.was_used.store(true, Ordering::Relaxed);
                    return accepted;
                }
                () = self.reopened.notified() => {}
            }
        }
    }

    pub(super) fn close(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        if let State::Open(_) = *state {
            // The listener must be gone before its address can be bound again.
            *state = State::Closed(None);
            *state = State::Closed(Some(bind(self.address)?));
        }
        Ok(())
    }

    pub(super) fn open(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        if let State::Closed(kept) = &mut *state {
            let socket = kept.take().map_or_else(|| bind(self.address), Ok)?;
            *state = State::Open(socket.listen(BACKLOG)?);
            self.reopened.notify_one();
        }
        Ok(())
    }
}
