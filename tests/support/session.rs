//! A server on a bench, with every result held against what really happened there.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::client::{Client, binary};
use super::rig::{Rig, eventually};

pub struct Session {
    // Dropped in this order: the server lets go of the boards first.
    pub client: Client,
    pub rig: Rig,
}

/// The binary, set up to use `rig`.
pub fn binary_on(rig: &Rig) -> Command {
    let mut command = binary(rig.dir());
    command.envs(rig.env());
    command
}

impl Session {
    pub fn start(model: &str, quirks: &[&str]) -> Session {
        Session::on(Rig::start(&[model], quirks), &[])
    }

    pub fn on(rig: Rig, settings: &[(&str, &str)]) -> Session {
        let mut command = binary_on(&rig);
        command.envs(settings.iter().copied());
        Session { client: Client::start(command), rig }
    }

    /// Calls a tool on the first board, unless `arguments` name a probe.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let earlier = self.rig.with_events(<[Value]>::len);
        let id = self.begin(tool, arguments);
        let result = self.client.finish(id);
        assert_eq!(result["simulated"], true, "{result}");
        let is_empty = |value: &Value| [json!(null), json!(""), json!([]), json!({})].contains(value);
        let may_be_empty = ["target_was_reset", "halted_during_call", "trace_left_enabled", "value", "before", "after"];
        let mut fields = result.as_object().unwrap().iter().filter(|(name, _)| !may_be_empty.contains(&name.as_str()));
        assert!(!fields.any(|(_, value)| is_empty(value)), "a field is empty in {result:#}");

        let events = self.rig.with_events(|events| events[earlier..].to_vec());
        let happened = |test: &dyn Fn(&Value) -> bool| events.iter().any(test);
        let was_reset = happened(&|event| {
            event["event"] == "reset" && event["cause"] != "software" && event["cause"] != "watchdog"
        });
        let changed_flash = happened(&|event| {
            event["memory"].as_str().is_some_and(|memory| memory.ends_with("flash")) && event["event"] != "exec"
        });
        // A program can halt itself, with a breakpoint instruction.
        let was_halted = happened(&|event| event["event"] == "halt") && result["error_kind"] != "halted";
        let said = |field: &str| result.get(field).unwrap_or_else(|| panic!("no {field} in {result:#}")).as_bool();
        assert!(said("target_was_reset").is_none_or(|said| said == was_reset), "reset: {was_reset}, but {result:#}");
        assert!(!(was_halted && said("halted_during_call") == Some(false)), "a halt is left out of {result:#}");
        assert!(!changed_flash || result["backup"].is_string(), "flash changed with no backup: {result:#}");
        result
    }

    pub fn begin(&mut self, tool: &str, mut arguments: Value) -> u64 {
        if tool != "list_probes" && arguments.get("probe_serial").is_none() {
            arguments["probe_serial"] = self.rig.serial(0).into();
        }
        self.client.begin(tool, arguments)
    }

    /// `flash_firmware` with `start`, or `run_firmware`, watching for a moment.
    #[track_caller]
    pub fn start_program(&mut self, path: &Path, from_ram: bool, mut more: Value) -> Value {
        if more.get("expect").is_none() && more.get("console_seconds").is_none() {
            more["console_seconds"] = json!(0.5);
        }
        if from_ram {
            more["elf_path"] = json!(path);
            return self.call("run_firmware", more);
        }
        (more["image_path"], more["start"]) = (json!(path), json!(true));
        self.call("flash_firmware", more)
    }

    pub fn quirk(&self, name: &str, on: bool) {
        self.rig.set_quirk(name, on);
    }

    pub fn memory(&self, address: u32, len: usize) -> Vec<u8> {
        self.rig.true_bytes(address, len)
    }

    pub fn word(&self, address: u32) -> u32 {
        self.rig.true_word(address)
    }

    pub fn poke(&self, address: u32, bytes: &[u8]) {
        self.rig.poke(address, bytes);
    }

    pub fn core(&self) -> stlink_witness_sim::CoreTruth {
        self.rig.core()
    }

    /// How many accesses the board has had, which is what a trap counts.
    pub fn steps(&self) -> u64 {
        self.rig.control().steps(self.rig.serial(0)).unwrap()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.rig.events_named(kind)
    }

    /// The command line of each launch of one of ST's programs so far.
    pub fn launches(&self) -> Vec<String> {
        let line = |event: &Value| {
            let words = event["argv"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
            format!("{} {}", event["program"].as_str().unwrap(), words.collect::<Vec<_>>().join(" "))
        };
        self.rig.with_events(|events| events.iter().filter(|event| event["event"] == "launch").map(line).collect())
    }

    /// Waits until `count` more batches have begun. OpenOCD has no launch for each, so its accesses are counted.
    #[track_caller]
    pub fn wait_for_batches(&self, count: usize) {
        const MOST_ACCESSES_A_BATCH: usize = 40;
        let (launches, steps) =
            (self.launches().len() + count, self.rig.steps() + (MOST_ACCESSES_A_BATCH * count) as u64);
        let has_come =
            || if self.rig.is_for_st { self.launches().len() >= launches } else { self.rig.steps() >= steps };
        eventually(|| has_come().then_some(())).unwrap();
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        self.rig.file(name, contents)
    }
}

/// An address or a word, as results write it.
#[track_caller]
pub fn hex_number(value: &Value) -> u32 {
    let digits = value.as_str().and_then(|text| text.strip_prefix("0x"));
    u32::from_str_radix(digits.unwrap_or_else(|| panic!("{value} is not a 0x number")), 16).unwrap()
}

/// Assertions on a result that show all of it when they fail.
pub trait Verdicts: Sized {
    fn verified(self) -> Self;
    fn unverified(self, because: &str) -> Self;
    fn failed(self, kind: &str) -> Self;
    /// `field`, or the JSON pointer `/a/b`, has `text` in it.
    fn says(self, field: &str, text: &str) -> Self;
    fn has(self, field: &str, value: impl Into<Value>) -> Self;
}

fn field<'a>(result: &'a Value, field: &str) -> &'a Value {
    if field.starts_with('/') { result.pointer(field).unwrap_or(&Value::Null) } else { &result[field] }
}

/// What the manual says that the lack of a field stands for. A misspelt name stands for nothing.
fn when_absent(name: &str) -> Option<Value> {
    let members: Vec<&str> = name.split('/').filter(|key| !key.is_empty() && key.parse::<usize>().is_err()).collect();
    stlink_witness::internals::tools::TOOLS.iter().find_map(|tool| tool.when_absent(&members.join(".")))
}

impl Verdicts for Value {
    #[track_caller]
    fn verified(self) -> Value {
        self.has("status", "verified")
    }

    #[track_caller]
    fn unverified(self, because: &str) -> Value {
        self.has("status", "unverified").says("unverified_because", because)
    }

    #[track_caller]
    fn failed(self, kind: &str) -> Value {
        self.has("status", "failed").has("error_kind", kind)
    }

    #[track_caller]
    fn says(self, name: &str, text: &str) -> Value {
        let found = field(&self, name);
        assert!(
            found.as_str().map_or_else(|| found.to_string(), str::to_owned).contains(text),
            "{name} lacks {text:?}: {self:#}"
        );
        self
    }

    #[track_caller]
    fn has(self, name: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let found = Some(field(&self, name).clone()).filter(|found| !found.is_null() || value.is_null());
        assert!(found.or_else(|| when_absent(name)).as_ref() == Some(&value), "{name} is not {value}: {self:#}");
        self
    }
}
