//! The sockets through which a real debugger, such as OpenOCD, reaches a board's debug port.

#[cfg(unix)]
mod bitbang;
#[cfg(unix)]
mod jtag;
pub mod stlink_server;

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

#[cfg(unix)]
use crate::link::Hub;
use crate::mishap::HANG;
#[cfg(unix)]
pub use bitbang::serve_jtag;

const RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// Serves stlink-server's protocol from inside the bench, until a connection arrives with `stopping` set.
///
/// A client has its probe to itself and only while it lives, as a program that opens the USB device has.
#[cfg(unix)]
pub fn serve_stlinks(hub: &Arc<Hub>, listener: &TcpListener) {
    let mut clients = Vec::new();
    for stream in listener.incoming() {
        if hub.stopping.load(Ordering::Relaxed) {
            return;
        }
        // The thread of a client that has just left may not have noticed yet.
        clients.retain(|(client, stream): &(usize, std::sync::Weak<TcpStream>)| {
            let is_alive = stream.upgrade().is_some_and(|stream| !has_left(&stream));
            if !is_alive {
                hub.close(*client);
            }
            is_alive
        });
        let Ok(stream) = stream.map(Arc::new) else { continue };
        let (hub, client) = (hub.clone(), hub.new_client());
        clients.push((client, Arc::downgrade(&stream)));
        std::thread::spawn(move || {
            let bench = |request| hub.answer(client, request);
            let _ = stlink_server::serve(&stream, bench, hub.address.timing, false);
            hub.close(client);
        });
    }
}

/// Gives no answer for as long as the mishap lasts. The error then ends the connection.
fn hang(stream: &TcpStream) -> io::Error {
    let started = Instant::now();
    while started.elapsed() < HANG && !has_left(stream) {
        std::thread::sleep(RETRY_INTERVAL);
    }
    io::ErrorKind::TimedOut.into()
}

/// Whether the other end has closed the connection. Nothing is read from it.
fn has_left(stream: &TcpStream) -> bool {
    #[cfg(target_os = "linux")]
    let closed = PollFlags::RDHUP;
    #[cfg(not(target_os = "linux"))]
    let closed = PollFlags::HUP;
    poll(&mut [PollFd::new(stream, closed)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
