//! One run of one of ST's programs as a file: what it was given, what it printed, and what we made of that.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::programmer::{Listing, OptionBytes, ReadBlock, Transcript};
use crate::base::{Call, Mask, Topic, files, hex, locked, pattern};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    Programmer,
    GdbServer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    StTools,
    VirtualBench,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recording {
    pub source: Source,
    pub program: Program,
    pub arguments: String,
    pub output: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub understood: Map<String, Value>,
}

impl Recording {
    /// With serials and home folders masked.
    pub fn new(source: Source, program: Program, arguments: &str, output: &str) -> Self {
        let mut mask = Mask::default();
        let (arguments, output) = (mask.apply(arguments), mask.apply(output));
        let understood = if program == Program::Programmer { understand(&output) } else { Map::new() };
        Self { source, program, arguments, output, understood }
    }
}

pub fn arguments_of(command: &Command) -> String {
    command.as_std().get_args().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// What the parsers find in a programmer's output, in a form that a person can hold against it.
pub fn understand(output: &str) -> Map<String, Value> {
    let run = Transcript::parse(output);
    let read = |block: &ReadBlock| {
        let last = block.words.last().map(|&word| format!(", the last {}", hex(word))).unwrap_or_default();
        format!("{}: {} word(s){last}", hex(block.address), block.words.len())
    };
    let options = OptionBytes::parse(output).fields;
    let listing = Listing::parse(output);
    let facts = [
        ("serial", json!(run.banner.serial)),
        ("connect_mode", json!(run.banner.connect_mode)),
        ("device_id", json!(run.banner.device_id.map(|id| id.to_string()))),
        ("flash_kib", json!(run.banner.flash_size.map(|size| size.kib))),
        ("error_kind", json!(run.error_kind())),
        ("reads", run.reads.iter().map(read).collect()),
        ("pc", json!(run.registers.get("PC").copied().map(hex))),
        ("erased_sectors", json!(run.erases)),
        ("option_fields", options.iter().map(|field| format!("{} = {}", field.name, hex(field.value))).collect()),
        ("probes", json!(listing.as_ref().map(|listing| listing.probes.len()))),
        ("ports", json!(listing.as_ref().map(|listing| listing.ports.len()))),
    ];
    let is_there = |value: &Value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty);
    facts.into_iter().filter(|(_, value)| is_there(value)).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Saves what ST's programs print, where `STLINK_MCP_RECORD` asks for it.
pub(super) struct Recorder {
    pub folder: Option<PathBuf>,
    pub source: Source,
    /// As the programs named themselves in what was saved.
    pub versions: Mutex<BTreeSet<String>>,
}

impl Recorder {
    /// A transcript that cannot be saved is remarked on, and changes no verdict.
    pub fn save(&self, call: &Call, program: Program, arguments: &str, output: &str) {
        static SAVED: AtomicU32 = AtomicU32::new(0);
        let Some(folder) = &self.folder else { return };
        let version = pattern!(r"STM32CubeProgrammer v[\d.]+|ST-LINK GDB server\. Version [\d.]+").find(output);
        locked(&self.versions).extend(version.map(|found| found.as_str().replace(". Version", "")));
        let number = SAVED.fetch_add(1, Ordering::Relaxed) + 1;
        let name = format!("{}-{}-{number:04}.toml", files::time_stamp(), std::process::id());
        let text = toml::to_string_pretty(&Recording::new(self.source, program, arguments, output));
        let saved = text.map_err(std::io::Error::other).and_then(|text| {
            std::fs::create_dir_all(folder)?;
            std::fs::write(folder.join(name), text)
        });
        if let Err(error) = saved {
            call.remark(Topic::NotRecorded, format!("No transcript was saved in {}: {error}.", folder.display()));
        }
    }

    pub fn withhold(&self, call: &Call) {
        if self.folder.is_some() {
            call.remark(Topic::NotRecorded, "Launches that could show text typed over RTT were not saved.");
        }
    }
}
