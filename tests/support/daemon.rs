//! The real binary in the background, and the least HTTP client that can talk to it as a daemon.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::process::signal;
use super::rig::eventually;

pub const SERVE: [&str; 5] = ["serve", "--http", "--json", "--listen", "127.0.0.1:0"];

/// A command whose output is kept in files.
pub struct Background {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(self.stdout.path()).unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).unwrap()
    }

    /// Waits for `text` on either output.
    #[track_caller]
    pub fn prints(&self, text: &str) {
        let both = || self.output() + &self.log();
        assert!(eventually(|| both().contains(text).then_some(())).is_some(), "no {text:?} in:\n{}", both());
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, name: &str) {
        signal(name, self.child.id());
    }

    /// Its exit code, or none if a signal ended it.
    pub fn wait(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().unwrap()).expect("it did not end").code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal("TERM");
            let _ = self.child.wait();
        }
    }
}

pub struct Daemon {
    pub process: Background,
    pub address: String,
    pub token_file: String,
    pub token: String,
}

impl Daemon {
    pub fn start(mut binary: Command, flags: &[&str]) -> Self {
        let process = Background::start(binary.args(SERVE).args(flags));
        process.prints("}\n");
        let greeting: Value = serde_json::from_str(&process.output()).unwrap();
        let address = greeting["url"].as_str().unwrap().split('/').nth(2).unwrap().to_owned();
        let token_file = greeting["token_file"].as_str().unwrap().to_owned();
        Self { process, address, token: std::fs::read_to_string(&token_file).unwrap(), token_file }
    }

    /// The status, and the whole answer. `headers` replace those of a good request, and an empty one removes it.
    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: &Value) -> (u16, String) {
        let (mut reader, mut answer) = (BufReader::new(self.send("POST", path, headers, body)), String::new());
        reader.read_line(&mut answer).unwrap();
        let status = answer.split(' ').nth(1).unwrap().parse().unwrap();
        reader.read_to_string(&mut answer).unwrap();
        (status, answer)
    }

    /// Makes a request, and leaves its answer unread.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &Value) -> TcpStream {
        let (body, bearer) = (body.to_string(), format!("Bearer {}", self.token));
        let good = [
            ("Host", self.address.as_str()),
            ("Authorization", &bearer),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
        ];
        let kept = good.iter().filter(|(name, _)| headers.iter().all(|(other, _)| other != name));
        let lines = kept.chain(headers).filter(|(_, value)| !value.is_empty());
        let head: String = lines.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        // In HTTP/1.0 the answer is not chunked.
        let request = format!("{method} {path} HTTP/1.0\r\n{head}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    /// Opens an MCP session, and returns its ID.
    pub fn session(&self, name: &str) -> String {
        let (_, answer) = self.post("/mcp", &[], &hello(name));
        let session = answer.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap().to_owned();
        self.post(
            "/mcp",
            &[("Mcp-Session-Id", &session)],
            &json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        );
        session
    }

    /// Opens an MCP session, and returns what calls a tool in it.
    pub fn client(&self, name: &str) -> impl Fn(&str, Value) -> Value {
        self.client_in(self.session(name))
    }

    pub fn client_in(&self, session: String) -> impl Fn(&str, Value) -> Value {
        let post = move |body| self.post("/mcp", &[("Mcp-Session-Id", &session)], &body).1;
        let last_id = std::cell::Cell::new(0);
        move |tool, arguments| {
            last_id.set(last_id.get() + 1);
            let params = json!({"name": tool, "arguments": arguments});
            let answer = post(json!({"jsonrpc": "2.0", "id": last_id.get(), "method": "tools/call", "params": params}));
            let mut events = answer.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok());
            let mut reply: Value = events.next_back().unwrap_or_else(|| panic!("no reply in {answer}"));
            reply["result"]["structuredContent"].take()
        }
    }
}

pub fn hello(name: &str) -> Value {
    let params =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": name, "version": "1.0"}});
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
}
