//! The processes that take the calls: a server that works alone, or a daemon with several clients.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::client::Client;
use crate::support::daemon::Daemon;

pub const WITH_DAEMON: usize = 3;
const LONGEST_CALL: Duration = Duration::from_secs(90);

pub struct Clients {
    /// Each is started when it is first needed.
    clients: [Option<Client>; WITH_DAEMON],
    daemon: Option<Daemon>,
    command: Box<dyn Fn() -> Command>,
}

impl Clients {
    pub fn start(command: impl Fn() -> Command + 'static, has_daemon: bool) -> Clients {
        let daemon = has_daemon.then(|| Daemon::start(command(), &[]));
        Clients { clients: Default::default(), daemon, command: Box::new(command) }
    }

    pub fn has_daemon(&self) -> bool {
        self.daemon.is_some()
    }

    pub fn get(&mut self, number: usize) -> &mut Client {
        self.clients[number].get_or_insert_with(|| Client::start((self.command)()))
    }

    pub fn finish(&mut self, number: usize, id: u64) -> Value {
        let result = self.get(number).finish(id);
        assert_eq!(result["through_daemon"] == true, self.has_daemon(), "{result}\n{}", self.get(number).log());
        result
    }

    /// Returns once the server has seen the notice.
    pub fn cancel(&mut self, number: usize, id: u64) {
        self.get(number).cancel(id);
        self.get(number).request("ping", json!({}));
    }

    /// The protocol owes a cancelled call no answer, so its end is taken from the log.
    pub fn finish_cancelled(&mut self, number: usize, id: u64) -> Option<Value> {
        let client = self.get(number);
        wait_for_line(|| client.log(), &format!("request {id}]"));
        client.request("ping", json!({}));
        client.replies_within(id, Duration::ZERO).then(|| client.finish(id))
    }

    /// Returns its process ID.
    pub fn kill(&mut self, number: usize) -> u32 {
        let client = self.clients[number].take().unwrap();
        client.signal("KILL");
        client.pid()
    }

    /// Waits until the daemon has ended the call of a client that is dead.
    pub fn wait_for_orphan(&self, pid: u32, id: u64) {
        if let Some(daemon) = &self.daemon {
            wait_for_line(|| daemon.process.log(), &format!("request {id} (process {pid})]"));
        }
    }

    pub fn close(&mut self, number: usize) {
        if let Some(mut client) = self.clients[number].take() {
            client.close_stdin();
            client.wait();
        }
    }

    pub fn close_all(&mut self) {
        (0..WITH_DAEMON).for_each(|number| self.close(number));
        self.daemon = None;
    }
}

fn wait_for_line(log: impl Fn() -> String, words: &str) {
    let started = Instant::now();
    while !log().contains(words) {
        assert!(started.elapsed() < LONGEST_CALL, "no {words:?} came:\n{}", log());
        std::thread::sleep(Duration::from_millis(5));
    }
}
