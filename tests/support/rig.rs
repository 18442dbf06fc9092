//! A virtual bench for one test, run by the real binary.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde_json::Value;
use stlink_witness_sim::{Control, CoreTruth};
use tempfile::TempDir;

pub const F407_SVD: &str = "STMicroelectronics_CMSIS_SVD/STM32F407.svd";
pub const G071_DATABASE: &str = "STM32CubeProgrammer/Data_Base/STM32_Prog_DB_0x460.xml";
const DEADLINE: Duration = Duration::from_secs(20);

/// The engine that a bench is for, unless a test names one: `STLINK_MCP_TEST_ENGINE`, or else ST's tools.
pub fn engine() -> &'static str {
    if std::env::var("STLINK_MCP_TEST_ENGINE").as_deref() == Ok("openocd") { "openocd" } else { "st" }
}

/// How many launches of ST's programs something takes that takes `count` when those are the engine.
pub fn if_st(count: usize) -> usize {
    if engine() == "st" { count } else { 0 }
}

pub struct Rig {
    pub is_for_st: bool,
    bench: Child,
    dir: TempDir,
    description: Value,
    control: Control,
    log: Mutex<Log>,
}

/// `events.jsonl`, of which each line is parsed once: tests poll it.
struct Log {
    file: BufReader<File>,
    unfinished_line: Vec<u8>,
    events: Vec<Value>,
}

impl Log {
    fn catch_up(&mut self) -> &[Value] {
        let line = &mut self.unfinished_line;
        while self.file.read_until(b'\n', line).unwrap() > 0 && line.ends_with(b"\n") {
            self.events.push(serde_json::from_slice(&std::mem::take(line)).unwrap());
        }
        &self.events
    }
}

impl Rig {
    pub fn start(models: &[&str], quirks: &[&str]) -> Rig {
        Rig::start_with(models, quirks, &[])
    }

    /// Whichever engine the other tests run on.
    pub fn for_openocd(models: &[&str], quirks: &[&str]) -> Rig {
        Rig::start_with(models, quirks, &["--engine", "openocd"])
    }

    pub fn start_with(models: &[&str], quirks: &[&str], extra_args: &[&str]) -> Rig {
        let dir = TempDir::new().unwrap();
        let mut bench = Command::new(super::executable())
            .args(["sim", "--dir"])
            .arg(dir.path())
            .args(models.iter().flat_map(|model| ["--board", model]))
            .args(quirks.iter().flat_map(|quirk| ["--quirk", quirk]))
            .args(extra_args)
            .args(if extra_args.contains(&"--engine") { vec![] } else { vec!["--engine", engine()] })
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(bench.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let description = serde_json::from_str(&line).expect("the bench did not start");
        let control = Control::connect(dir.path()).unwrap();
        let file = BufReader::new(File::open(dir.path().join("events.jsonl")).unwrap());
        let log = Mutex::new(Log { file, unfinished_line: Vec::new(), events: Vec::new() });
        let is_for_st = if extra_args.contains(&"--engine") { extra_args.contains(&"st") } else { engine() == "st" };
        Rig { is_for_st, bench, dir, description, control, log }
    }

    pub fn env(&self) -> Vec<(String, String)> {
        let env = self.description["env"].as_object().unwrap();
        env.iter().map(|(name, value)| (name.clone(), value.as_str().unwrap().to_owned())).collect()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn setting(&self, name: &str) -> &str {
        self.description["env"][name].as_str().unwrap()
    }

    /// A path in the stand-in install.
    pub fn installed(&self, path: &str) -> PathBuf {
        Path::new(self.setting("STLINK_MCP_CLT_ROOT")).join(path)
    }

    /// Replaces text in a file of the install.
    #[track_caller]
    pub fn edit_installed(&self, path: &str, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.installed(path)).unwrap();
        assert!(text.contains(old), "{path} lacks {old:?}");
        std::fs::write(self.installed(path), text.replace(old, new)).unwrap();
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Calls without `elf_path` then have no ELF, as if another tool had loaded the program.
    pub fn forget_elf(&self) {
        for folder in std::fs::read_dir(self.dir().join("state/run")).into_iter().flatten() {
            let _ = std::fs::remove_file(folder.unwrap().path().join("elf.json"));
        }
    }

    pub fn serial(&self, board: usize) -> &str {
        self.description["boards"][board]["serial"].as_str().unwrap()
    }

    pub fn console(&self, board: usize) -> &Path {
        Path::new(self.description["boards"][board]["console"].as_str().unwrap())
    }

    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Looks at everything that has happened so far, in order, without copying it.
    pub fn with_events<T>(&self, look: impl FnOnce(&[Value]) -> T) -> T {
        look(self.log.lock().unwrap_or_else(PoisonError::into_inner).catch_up())
    }

    pub fn events(&self) -> Vec<Value> {
        self.with_events(<[Value]>::to_vec)
    }

    pub fn events_named(&self, name: &str) -> Vec<Value> {
        self.with_events(|events| events.iter().filter(|event| event["event"] == name).cloned().collect())
    }

    /// The first event, past or future, that `wanted` accepts.
    #[track_caller]
    pub fn wait_for_event(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(|| self.with_events(|events| events.iter().find(|event| wanted(event)).cloned())).unwrap_or_else(
            || {
                let latest: Vec<String> = self.events().iter().rev().take(30).rev().map(Value::to_string).collect();
                panic!("the event did not happen; the latest are:\n{}", latest.join("\n"))
            },
        )
    }
}

/// The first board, through the back door.
impl Rig {
    pub fn set_quirk(&self, name: &str, on: bool) {
        self.control.set_quirk(self.serial(0), name, on).unwrap();
    }

    pub fn true_bytes(&self, address: u32, len: usize) -> Vec<u8> {
        self.control.read_memory(self.serial(0), address, len).unwrap()
    }

    pub fn true_word(&self, address: u32) -> u32 {
        u32::from_le_bytes(self.true_bytes(address, 4).try_into().unwrap())
    }

    pub fn poke(&self, address: u32, bytes: &[u8]) {
        self.control.write_memory(self.serial(0), address, bytes).unwrap();
    }

    pub fn set_bits(&self, address: u32, mask: u32) {
        self.poke(address, &(self.true_word(address) | mask).to_le_bytes());
    }

    /// On an `f407`. Without its clock the timer reads 0 and ignores writes.
    pub fn start_clock_of_tim2(&self) {
        self.set_bits(0x4002_3840, 1);
    }

    pub fn core(&self) -> CoreTruth {
        self.control.core(self.serial(0)).unwrap()
    }

    pub fn steps(&self) -> u64 {
        self.control.steps(self.serial(0)).unwrap()
    }

    pub fn press_reset(&self) {
        self.control.reset(self.serial(0)).unwrap();
    }

    pub fn set_powered(&self, on: bool) {
        self.control.set_powered(self.serial(0), on).unwrap();
    }

    pub fn power_cycle(&self) {
        self.control.power_cycle(self.serial(0)).unwrap();
    }

    /// Puts `image` at the start of flash and boots it, with no tool.
    pub fn preload(&self, image: &[u8]) {
        self.poke(0x0800_0000, image);
        self.press_reset();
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
