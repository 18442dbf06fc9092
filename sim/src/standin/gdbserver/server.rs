//! The server once it is ready: its clients, and its watch on the core.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::client::{Client, Incoming};
use super::target::Target;
use super::{READY, say};
use crate::link::{Operation, Refusal};

const WATCH_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
const LOCKUP_RESET_DELAY: Duration = Duration::from_millis(100);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const RETRIES: u32 = 10;

pub struct Server {
    target: Target,
    listener: TcpListener,
    clients: Vec<Client>,
    persistent: bool,
    client_limit: usize,
    disruptions: Option<u32>,
    locked_up_at: Option<Instant>,
    /// When the target was last reported silent, and how often it has been.
    silence: Option<(Instant, u32)>,
}

impl Server {
    pub fn new(target: Target, listener: TcpListener, persistent: bool, client_limit: usize) -> Server {
        Server {
            target,
            listener,
            clients: Vec::new(),
            persistent,
            client_limit,
            disruptions: None,
            locked_up_at: None,
            silence: None,
        }
    }

    /// Serves until the last client leaves, the target is lost or `stop` is set. Then resumes the core.
    pub fn run(mut self, stop: &AtomicBool) -> Target {
        while !stop.load(Ordering::Relaxed) && self.watch_core() {
            let ready = self.wait();
            for index in (0..self.clients.len()).filter(|index| ready[index + 1]) {
                self.serve(index);
            }
            let before = self.clients.len();
            self.clients.retain(|client| !client.gone);
            if before > 0 && self.clients.is_empty() && !self.persistent {
                break;
            }
            if ready[0] {
                self.accept();
            }
        }
        // A target that is lost cannot be resumed, and there is nobody left to tell.
        let _ = self.target.link.operate(Operation::Detach);
        self.target
    }

    /// Which of the listener and the clients have something to read.
    fn wait(&self) -> Vec<bool> {
        let mut sockets = vec![PollFd::new(&self.listener, PollFlags::IN)];
        sockets.extend(self.clients.iter().map(|client| PollFd::new(&client.stream, PollFlags::IN)));
        // A signal ends the wait with nothing ready.
        let _ = poll(&mut sockets, Some(&WATCH_INTERVAL));
        sockets.iter().map(|socket| !socket.revents().is_empty()).collect()
    }

    fn accept(&mut self) {
        let accepted = self.listener.accept().and_then(|(stream, _)| Client::new(stream));
        let Some(mut client) = accepted.ok().filter(|_| self.clients.len() < self.client_limit) else {
            return;
        };
        say(&format!("Debugger connected\n{READY}"));
        if self.clients.is_empty() && self.target.halt_on_connect().is_err() {
            say("Session manager. Fail starting session.");
            client.gone = true;
        }
        self.clients.push(client);
    }

    fn serve(&mut self, index: usize) {
        let (client, target) = (&mut self.clients[index], &mut self.target);
        client.receive();
        while let Some(message) = client.next_message() {
            match message {
                Incoming::Packet(packet) => {
                    let (id, sum) = (client.id(), packet.iter().copied().fold(0, u8::wrapping_add));
                    target.log.note("read", &format!("<{id}> Rx: ${}#{sum:02x}", packet.escape_ascii()));
                    if let Some(reply) = target.answer(client, &packet) {
                        send(target, client, '$', &reply);
                    }
                }
                // The reason is logged only after the stop has been reported.
                Incoming::Interrupt if client.awaits_stop && target.link.operate(Operation::Halt).is_ok() => {
                    client.awaits_stop = false;
                    send(target, client, '$', "S02");
                    let _ = target.log_halt_reason();
                }
                Incoming::Interrupt => {}
            }
        }
    }

    /// False once the target is given up.
    fn watch_core(&mut self) -> bool {
        match self.check_core() {
            Ok(()) => self.silence = None,
            Err(Refusal::BenchGone) => return false,
            Err(_) => {
                let (reported_at, reports) = self.silence.get_or_insert((Instant::now(), 0));
                if reported_at.elapsed() > RETRY_INTERVAL {
                    (*reported_at, *reports) = (Instant::now(), *reports + 1);
                    say("Target is not responding, retrying...");
                }
                return *reports < RETRIES;
            }
        }
        true
    }

    fn check_core(&mut self) -> Result<(), Refusal> {
        let status = self.target.link.status()?;
        if self.disruptions.replace(status.disruptions).is_some_and(|known| known != status.disruptions) {
            // A reset or a download by a programmer that shares the probe breaks GDB's connection.
            self.clients.iter_mut().for_each(|client| client.gone = true);
        }
        if !status.locked_up {
            self.locked_up_at = None;
        } else if self.locked_up_at.get_or_insert_with(Instant::now).elapsed() > LOCKUP_RESET_DELAY {
            // Nothing is printed, and the fault registers are lost.
            self.target.reset_and_halt(false)?;
            self.report_stop();
        }
        if status.halted && self.clients.iter().any(|client| client.awaits_stop) {
            self.target.log_halt_reason()?;
            self.report_stop();
        }
        Ok(())
    }

    /// The stop reply is bare: it does not say whether a breakpoint or a watchpoint fired.
    fn report_stop(&mut self) {
        for client in self.clients.iter_mut().filter(|client| client.awaits_stop) {
            client.awaits_stop = false;
            let (start, reply) = if client.non_stop { ('%', "Stop:T05thread:1;") } else { ('$', "T05") };
            send(&mut self.target, client, start, reply);
        }
    }
}

fn send(target: &mut Target, client: &mut Client, start: char, reply: &str) {
    let framed = client.send(start, reply);
    target.log.note("write", &format!("<{}> Tx: {framed}", client.id()));
}
