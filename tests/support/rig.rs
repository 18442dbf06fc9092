//! A virtual bench for one test, run by the real binary.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use stlink_witness_sim::Control;
use tempfile::TempDir;

const DEADLINE: Duration = Duration::from_secs(20);

pub struct Rig {
    bench: Child,
    dir: TempDir,
    description: Value,
}

impl Rig {
    pub fn start(models: &[&str], quirks: &[&str]) -> Rig {
        Rig::start_with(models, quirks, &[])
    }

    pub fn start_with(models: &[&str], quirks: &[&str], extra_args: &[&str]) -> Rig {
        let dir = TempDir::new().unwrap();
        let mut bench = Command::new(super::executable())
            .args(["sim", "--dir"])
            .arg(dir.path())
            .args(models.iter().flat_map(|model| ["--board", model]))
            .args(quirks.iter().flat_map(|quirk| ["--quirk", quirk]))
            .args(extra_args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(bench.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let description = serde_json::from_str(&line).expect("the bench did not start");
        Rig { bench, dir, description }
    }

    pub fn env(&self) -> Vec<(String, String)> {
        let env = self.description["env"].as_object().unwrap();
        env.iter().map(|(name, value)| (name.clone(), value.as_str().unwrap().to_owned())).collect()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn serial(&self, board: usize) -> &str {
        self.description["boards"][board]["serial"].as_str().unwrap()
    }

    pub fn console(&self, board: usize) -> &Path {
        Path::new(self.description["boards"][board]["console"].as_str().unwrap())
    }

    pub fn control(&self) -> Control {
        Control::connect(self.dir()).unwrap()
    }

    /// Everything that has happened so far, in order.
    pub fn events(&self) -> Vec<Value> {
        let log = std::fs::read(self.dir().join("events.jsonl")).unwrap();
        let whole_lines = log.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole_lines.map(|line| serde_json::from_slice(line).unwrap()).collect()
    }

    /// The first event, past or future, that `wanted` accepts.
    #[track_caller]
    pub fn wait_for_event(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(|| self.events().into_iter().find(&wanted)).unwrap_or_else(|| {
            let latest: Vec<String> = self.events().iter().rev().take(30).rev().map(Value::to_string).collect();
            panic!("the event did not happen; the latest are:\n{}", latest.join("\n"))
        })
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // `wait` closes the bench's stdin, which ends it.
        let _ = self.bench.wait();
    }
}

/// Polls until there is a value, or the deadline passes.
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = look();
        if found.is_some() || started.elapsed() > DEADLINE {
            return found;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
