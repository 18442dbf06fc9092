//! The real binary as an MCP server, and the least client that can talk to it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::advice;
use super::process::signal;
use super::rig::eventually;

const REPLY_DEADLINE: Duration = Duration::from_secs(90);

/// The binary with none of this machine's settings, and `home` as its home folder.
pub fn binary(home: &Path) -> Command {
    let mut command = Command::new(super::executable());
    command.env_clear().env("HOME", home).env("PATH", std::env::var_os("PATH").unwrap());
    command
}

pub struct Client {
    server: Child,
    stdin: Option<ChildStdin>,
    messages: Receiver<Value>,
    replies: BTreeMap<u64, Value>,
    stderr: NamedTempFile,
    last_id: u64,
    /// The tool and the arguments of each call that has not been finished.
    calls: BTreeMap<u64, (String, Value)>,
    pub notifications: Vec<Value>,
    /// The answer to `initialize`.
    pub greeting: Value,
}

impl Client {
    pub fn start(mut command: Command) -> Client {
        let stderr = NamedTempFile::new().unwrap();
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        let (sender, messages) = channel();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
        std::thread::spawn(move || {
            for line in lines {
                let _ = sender.send(serde_json::from_str(&line).expect("only JSON belongs on stdout"));
            }
        });
        let (stdin, replies) = (server.stdin.take(), BTreeMap::new());
        let mut client = Client {
            server,
            stdin,
            messages,
            replies,
            stderr,
            last_id: 0,
            calls: BTreeMap::new(),
            notifications: Vec::new(),
            greeting: Value::Null,
        };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1.0"}});
        client.greeting = client.request("initialize", hello)["result"].take();
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    pub fn reply(&mut self, id: u64) -> Value {
        assert!(self.replies_within(id, REPLY_DEADLINE), "no reply:\n{}", self.log());
        self.replies.remove(&id).unwrap()
    }

    pub fn replies_within(&mut self, id: u64, patience: Duration) -> bool {
        let end = Instant::now() + patience;
        while !self.replies.contains_key(&id) {
            let left = end.saturating_duration_since(Instant::now());
            let Ok(message) = self.messages.recv_timeout(left) else { return false };
            match message["id"].as_u64() {
                Some(id) => drop(self.replies.insert(id, message)),
                None => self.notifications.push(message),
            }
        }
        true
    }

    /// Starts a call without waiting for it.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.calls.insert(self.last_id + 1, (tool.to_owned(), arguments.clone()));
        self.send(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": self.last_id + 1}}),
        )
    }

    /// The result of a call, after checking what holds for every result.
    pub fn finish(&mut self, id: u64) -> Value {
        let reply = self.reply(id);
        let result = reply["result"]["structuredContent"].clone();
        let status = result["status"].as_str().unwrap_or_else(|| panic!("no status in {reply}"));
        assert_eq!(result["ok"], status == "verified", "{result}");
        assert_eq!(reply["result"]["isError"] == true, status == "failed", "{reply}");
        for (field, when) in [
            ("verified_by", "verified"),
            ("unverified_because", "unverified"),
            ("error", "failed"),
            ("error_kind", "failed"),
        ] {
            assert_eq!(result[field].is_string(), status == when, "{field} in {result}");
        }
        let text = reply["result"]["content"][0]["text"].as_str().unwrap();
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), result);
        if let Some((tool, arguments)) = self.calls.remove(&id) {
            self.check_advice(&tool, &arguments, &result);
        }
        result
    }

    /// With `STLINK_MCP_TEST_ADVICE_LOG`, advice is also followed, and misfits go to that file. See `scripts/follow-advice`.
    fn check_advice(&mut self, tool: &str, arguments: &Value, result: &Value) {
        let misfit = advice::misfit(tool, arguments, result);
        let Some(log) = std::env::var_os("STLINK_MCP_TEST_ADVICE_LOG") else {
            return assert!(misfit.is_none(), "the advice does not fit: {misfit:?}\n{tool} {arguments}\n{result:#}");
        };
        let misfit = misfit.or_else(|| self.follow_advice(arguments, result));
        if result["next_step"].is_string() {
            let line = json!({"misfit": misfit, "tool": tool, "kind": result["error_kind"], "next_step": result["next_step"], "test": std::thread::current().name()});
            let mut log = std::fs::File::options().append(true).create(true).open(log).unwrap();
            log.write_all(format!("{line}\n").as_bytes()).unwrap();
        }
    }

    /// Makes the call that the advice of a failure begins with, and says if that fails for the same reason.
    pub fn follow_advice(&mut self, arguments: &Value, result: &Value) -> Option<String> {
        let (next, given) = advice::first_call(arguments, result).filter(|_| result["error_kind"].is_string())?;
        let id = self.send("tools/call", json!({"name": next, "arguments": given}));
        let then = &self.reply(id)["result"]["structuredContent"];
        (then["error_kind"] == result["error_kind"]).then(|| format!("{next} fails in the same way: {}", then["error"]))
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    /// Cancels a call that would last a minute, and waits until it has ended. It gets no reply, so the log tells.
    #[track_caller]
    pub fn cut_short(&mut self, id: u64) {
        self.cancel(id);
        let has_ended = |line: &str| line.contains(&format!("request {id}]")) && line.ends_with("-> failed");
        assert!(eventually(|| self.log().lines().any(has_ended).then_some(())).is_some(), "{}", self.log());
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    pub fn signal(&self, name: &str) {
        assert!(signal(name, self.pid()));
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| self.server.try_wait().unwrap()).expect("the server did not end")
    }

    fn write(&mut self, message: Value) {
        writeln!(self.stdin.as_mut().unwrap(), "{message}").unwrap();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close_stdin();
        let _ = self.server.wait();
    }
}
