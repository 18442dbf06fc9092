//! Unit tests as firmware, built on the example project's start-up code, and the command that runs them.

use std::hash::{DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use super::firmware::{Firmware, cached, hash_tree};
use super::process::printed;
use super::rig::Rig;
use super::session::binary_on;

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const PLACEHOLDER: &[u8] = b"<scenario here>";
const CPU: [&str; 5] = ["-mthumb", "-mcpu=cortex-m4", "-Og", "-g", "-ffunction-sections"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wire {
    Uart,
    Semihosting,
    Rtt,
}

/// A copy of `elf` that does as `scenario` says. Like cargo's, its name has no extension.
pub fn with_scenario(rig: &Rig, elf: &Path, scenario: &str) -> PathBuf {
    let mut bytes = std::fs::read(elf).unwrap();
    let at = bytes.windows(PLACEHOLDER.len()).position(|window| window == PLACEHOLDER).unwrap();
    bytes[at..at + PLACEHOLDER.len()].fill(0);
    bytes[at..at + scenario.len()].copy_from_slice(scenario.as_bytes());
    let mut hasher = DefaultHasher::new();
    (elf, scenario).hash(&mut hasher);
    rig.file(&format!("suite-{:04x}", std::hash::Hasher::finish(&hasher) as u16), bytes)
}

pub fn reciter(wire: Wire) -> Firmware {
    match wire {
        Wire::Uart => Firmware::new("recite"),
        Wire::Semihosting => Firmware::new("recite").define("SEMIHOSTING", "1"),
        Wire::Rtt => Firmware::new("recite").on_segger().define("RTT", "1"),
    }
}

/// A program that prints `script`. See `recite.c` for the control bytes.
pub fn reciting(rig: &Rig, wire: Wire, script: &str) -> PathBuf {
    with_scenario(rig, &reciter(wire).elf(), script)
}

pub fn unity(is_fixture: bool, wire: Wire, level: &str) -> Option<PathBuf> {
    let unity = super::corpus()?.join("sdk/unity");
    let unity = unity.display();
    let mut words = vec![
        format!("{PROJECT}/tests/suites/unity.c"),
        format!("{unity}/src/unity.c"),
        format!("-I{unity}/src"),
        level.into(),
    ];
    if is_fixture {
        let fixture = format!("{unity}/extras/fixture/src");
        words.extend([format!("{fixture}/unity_fixture.c"), format!("-I{fixture}")]);
        words.extend(["-DFIXTURE", "-DUNITY_FIXTURE_NO_EXTRAS"].map(String::from));
    }
    Some(link("unity", wire, &words))
}

/// `scripts/prepare` unpacks Debian's source package. Without it, this says that the test is skipped.
pub fn cpputest(wire: Wire) -> Option<PathBuf> {
    static ONE_BUILD: Mutex<()> = Mutex::new(());
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("cpputest");
    if !source.is_dir() {
        eprintln!("skipped: scripts/prepare has not fetched CppUTest");
        return None;
    }
    let flags = ["-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-DCPPUTEST_STD_CPP_LIB_DISABLED", "-w"];
    let mut words: Vec<String> = flags.map(String::from).into();
    words.extend(["-DCPPUTEST_MEM_LEAK_DETECTION_DISABLED".into(), format!("-I{}/include", source.display())]);
    let mut hasher = DefaultHasher::new();
    words.hash(&mut hasher);
    let _alone = ONE_BUILD.lock();
    let library = cached("cpputest", &hasher, |folder| {
        // One translation unit compiles several times faster than twenty.
        let files = std::fs::read_dir(source.join("src/CppUTest")).unwrap().map(|entry| entry.unwrap().path());
        let files =
            files.filter(|path| path.extension().is_some_and(|it| it == "cpp") && !path.ends_with("TestHarness_c.cpp"));
        let files = files.chain([source.join("src/Platforms/Iar/UtestPlatform.cpp")]);
        let whole: String = files.map(|path| format!("#include {path:?}\n")).collect();
        std::fs::write(folder.join("all.cpp"), whole).unwrap();
        printed(Command::new("arm-none-eabi-g++").args(CPU).args(&words).args(["-c", "all.cpp"]).current_dir(folder));
    });
    words.extend([format!("{PROJECT}/tests/suites/cpputest.cpp"), format!("{}/all.o", library.display())]);
    Some(link("cpputest-suite", wire, &words))
}

fn link(name: &str, wire: Wire, words: &[String]) -> PathBuf {
    let (board, bench) = (format!("{PROJECT}/examples/unit-tests/board"), format!("{PROJECT}/sim/firmware"));
    let mut hasher = DefaultHasher::new();
    (wire, words).hash(&mut hasher);
    [&board, &bench, &format!("{PROJECT}/tests/suites")]
        .into_iter()
        .for_each(|it| hash_tree(Path::new(it), &mut hasher));
    let folder = cached(name, &hasher, |folder| {
        let mut build = Command::new("arm-none-eabi-gcc");
        build.args(CPU).args(words).args([format!("{board}/startup.c"), format!("-T{board}/stm32f407.ld")]);
        match wire {
            Wire::Semihosting => build.arg("--specs=rdimon.specs"),
            _ => {
                build.args(["--specs=nosys.specs", "-DMODEL_f407", &format!("-I{bench}"), &format!("{bench}/board.c")])
            }
        };
        build.args((wire == Wire::Uart).then(|| format!("{PROJECT}/tests/suites/uart.c")));
        printed(build.args(["-Wl,--gc-sections", "-lm", "-o"]).arg(folder.join("suite.elf")));
    });
    folder.join("suite.elf")
}

/// The number of the first line of the project's `file` that has `text`.
pub fn line_in(file: &str, text: &str) -> usize {
    let source = std::fs::read_to_string(Path::new(PROJECT).join(file)).unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn remarks(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    /// What `--json` has printed.
    #[track_caller]
    pub fn result(&self) -> Value {
        serde_json::from_str(&self.stderr[self.stderr.find("{\n").expect(&self.stderr)..]).unwrap()
    }
}

/// `stlink-witness run OPTIONS ELF ARGUMENTS`.
pub fn run(rig: &Rig, options: &[&str], elf: &Path, arguments: &[&str]) -> Ran {
    Ran::of(binary_on(rig).current_dir(rig.dir()).arg("run").args(options).arg(elf).args(arguments))
}

#[track_caller]
pub fn assert_counts(result: &Value, counts: [u64; 3]) {
    assert_eq!(["passed", "failed", "skipped"].map(|field| result[field].as_u64()), counts.map(Some), "{result:#}");
}
