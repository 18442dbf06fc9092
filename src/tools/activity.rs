//! The record of calls that the page shows. Every process adds to it, whether or not anyone watches.
//!
//! It is lines of JSON in numbered files, of which the oldest go. A call has one line as it begins and one as it ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Effect, Outcome, Tool, Typed};
use crate::base::settings::Settings;
use crate::base::{ErrorKind, ProbeSerial, files};
use crate::session::Session;

const FILE_BYTES: u64 = 2 << 20;
const FILES_KEPT: usize = 4;
const ARGUMENTS_KEPT: usize = 16;
const TEXT_CHARS: usize = 2000;

/// The fields of a result that are kept. Text and memory from the target are not, as they may hold what was typed.
const KEPT: [&str; 15] = [
    "status",
    "error_kind",
    "target_was_reset",
    "halted_during_call",
    "target_changes",
    "gdb_server_held",
    "simulated",
    "backup",
    "saved_to",
    "remembered_elf",
    "condition",
    "findings",
    "advice",
    "location_in_doubt",
    "next_step",
];

/// Text that tools give under several names: its name here, and where to look for it.
const GATHERED: [(&str, &[&str]); 7] = [
    ("reason", &["/verified_by", "/unverified_because", "/error"]),
    ("core", &["/core_after", "/core/state", "/core_state", "/core"]),
    ("trouble", &["/core/trouble"]),
    ("finding", &["/findings/0", "/finding", "/diagnosis"]),
    ("device", &["/device/name", "/device"]),
    ("cpu", &["/device/cpu", "/cpu"]),
    ("dump_saved_at", &["/from_dump/saved_at"]),
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Activity {
    pub id: String,
    pub pid: u32,
    pub caller: String,
    pub is_from_page: bool,
    pub tool: String,
    pub arguments: Vec<(String, String)>,
    /// `None` while a call that names none is running, and for one that used none.
    pub probe: Option<String>,
    /// In milliseconds since 1970, as is `ended`.
    pub began: u64,
    pub ended: Option<u64>,
    pub result: Map<String, Value>,
    #[serde(skip)]
    typed: Typed,
}

impl Activity {
    /// `None` for one of the many reads that follow a stream.
    pub(super) fn begin(session: &Session, tool: &Tool, given: &Map<String, Value>) -> Option<Self> {
        let call = &session.call;
        if call.follows && tool.effect != Effect::Destructive {
            return None;
        }
        let arguments = Typed::hidden_in(tool.name, given).take(ARGUMENTS_KEPT);
        let named = given.get("probe_serial").and_then(Value::as_str).and_then(ProbeSerial::parse);
        let activity = Self {
            id: format!("{:016x}", getrandom::u64().ok()?),
            pid: std::process::id(),
            caller: call.caller.clone(),
            is_from_page: call.is_from_page,
            tool: tool.name.into(),
            arguments: arguments
                .map(|(name, value)| (format!("{name:.60}"), format!("{value:.TEXT_CHARS$}")))
                .collect(),
            probe: named.map(|serial| serial.to_string()),
            began: now(),
            ended: None,
            result: Map::new(),
            typed: Typed::in_call(tool.name, given),
        };
        // A call is not refused for lack of room to record it.
        let _ = activity.append(&session.host.settings);
        Some(activity)
    }

    pub(super) fn end(mut self, settings: &Settings, outcome: &Outcome) {
        let fields = outcome.clone().into_json();
        self.result.extend(KEPT.into_iter().filter_map(|name| Some((name.to_owned(), fields.get(name)?.clone()))));
        for (name, places) in GATHERED {
            let text = places.iter().find_map(|place| fields.pointer(place)?.as_str());
            self.result
                .extend(text.map(|text| (name.into(), format!("{:.TEXT_CHARS$}", self.typed.hide(text)).into())));
        }
        // That reason quotes the line, which may be the echo of an earlier send.
        if fields["error_kind"] == json!(ErrorKind::FailOnMatched) {
            self.result.insert("reason".into(), "the firmware printed a line that matches `fail_on`".into());
        }
        self.result.extend(outcome.asides().clone());
        self.probe = fields["probe_serial"].as_str().map(str::to_owned).or(self.probe);
        self.ended = Some(now());
        let _ = self.append(settings);
    }

    /// One write to a file that is open for appending, so processes need no lock.
    fn append(&self, settings: &Settings) -> io::Result<()> {
        let (folder, all) = (folder(settings), numbered_files(settings));
        let number = match all.last_key_value() {
            Some((&number, path)) => number.saturating_add(u64::from(path.metadata()?.len() >= FILE_BYTES)),
            None => std::fs::create_dir_all(&folder).map(|()| 0)?,
        };
        all.values().rev().skip(FILES_KEPT).for_each(|old| drop(std::fs::remove_file(old)));
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        // The first line break ends a line that a full disk has cut short.
        let line = format!("\n{}\n", serde_json::to_string(self)?);
        options.append(true).create(true).open(folder.join(format!("{number}.jsonl")))?.write_all(line.as_bytes())
    }
}

/// Reads the record from its beginning, and then what is added.
#[derive(Default)]
pub struct Tail {
    /// How much of each file has been read.
    read: BTreeMap<u64, u64>,
}

impl Tail {
    /// Each with the length of its line.
    pub fn news(&mut self, settings: &Settings) -> Vec<(Activity, usize)> {
        let (all, mut news) = (numbered_files(settings), Vec::new());
        self.read.retain(|number, _| all.contains_key(number));
        for (number, path) in all {
            let (read, mut bytes) = (self.read.entry(number).or_default(), Vec::new());
            let _ = File::open(path).and_then(|mut file| {
                // The run folder is a cache, and may have been emptied.
                if file.metadata()?.len() < *read {
                    *read = 0;
                }
                file.seek(SeekFrom::Start(*read))?;
                file.take(2 * FILE_BYTES).read_to_end(&mut bytes)
            });
            for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
                *read += line.len() as u64;
                news.extend(serde_json::from_slice(line).map(|activity| (activity, line.len())));
            }
        }
        news
    }
}

fn folder(settings: &Settings) -> PathBuf {
    settings.run_folder.join("activity")
}

fn numbered_files(settings: &Settings) -> BTreeMap<u64, PathBuf> {
    let numbered = |path: PathBuf| Some((files::name_of(&path).strip_suffix(".jsonl")?.parse().ok()?, path));
    files::entries(&folder(settings)).into_iter().filter_map(numbered).collect()
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_stays_small_and_its_reader_misses_nothing_across_files_or_after_a_torn_line() {
        let folder = tempfile::tempdir().unwrap();
        let environment = [("STLINK_MCP_STATE_DIR".into(), folder.path().display().to_string())].into();
        let (settings, mut tail) = (Settings::from_environment(&environment).unwrap(), Tail::default());
        let blank =
            r#"{"id":"","pid":1,"caller":"","is_from_page":false,"tool":"","arguments":[],"began":0,"result":{}}"#;
        for began in 0..16 {
            let caller = "x".repeat(FILE_BYTES as usize / 2);
            Activity { began, caller, ..serde_json::from_str(blank).unwrap() }.append(&settings).unwrap();
            assert_eq!(tail.news(&settings).iter().map(|(call, _)| call.began).collect::<Vec<_>>(), [began]);
            let newest = numbered_files(&settings).pop_last().unwrap().1;
            File::options().append(true).open(newest).unwrap().write_all(b"{\"id\":").unwrap();
        }
        assert!(numbered_files(&settings).len() <= FILES_KEPT + 1);
    }
}
