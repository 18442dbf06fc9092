//! Builds the programs in `fixtures`, and stands in for a target with their initialised bytes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use object::{Object, ObjectSection, SectionKind};
use serde_json::Value as Json;
use stlink_witness::internals::base::{ErrorKind, Failure, Span};
use stlink_witness::internals::variables::{DebugInfo, Value, Variable};
use tempfile::TempDir;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/variables/fixtures");

pub static KINDS: LazyLock<Program> = LazyLock::new(|| Program::build("-g -O2 kinds.c"));
pub static CLASSES: LazyLock<Program> = LazyLock::new(|| Program::classes("-O2"));
pub static NAMES: LazyLock<Program> = LazyLock::new(|| Program::names("-g -O2"));
pub static CLANG: LazyLock<Program> = LazyLock::new(|| Program::load(&fixture("clang.elf")));
pub static RUST: LazyLock<Program> = LazyLock::new(|| Program::load(&fixture("statics.elf")));

pub struct Program {
    pub elf: Vec<u8>,
    pub info: DebugInfo,
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(SOURCES).join(name)
}

pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("create a scratch folder")
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

fn gcc(arguments: &str) -> Command {
    let mut command = Command::new("arm-none-eabi-gcc");
    command.current_dir(SOURCES).args(["-mcpu=cortex-m4", "-ffreestanding", "-fdata-sections", "-nostdlib"]);
    command.args(["-Wl,--gc-sections,-n,-T,link.ld"]).args(arguments.split(' '));
    command
}

impl Program {
    pub fn load(path: &Path) -> Self {
        let elf = fs::read(path).expect("read the ELF");
        Self { info: DebugInfo::parse(&elf).expect("parse the ELF"), elf }
    }

    fn made_by(command: &mut Command) -> Self {
        let folder = scratch();
        let elf = folder.path().join("program.elf");
        run(command.arg("-o").arg(&elf));
        Self::load(&elf)
    }

    pub fn build(arguments: &str) -> Self {
        Self::made_by(&mut gcc(arguments))
    }

    pub fn classes(options: &str) -> Self {
        Self::build(&format!("-g -std=c++17 -fno-rtti -fno-exceptions {options} classes.cpp"))
    }

    pub fn names(options: &str) -> Self {
        let folder = scratch();
        let bare = folder.path().join("bare.o");
        run(gcc("-c bare.c -o").arg(&bare));
        Self::made_by(gcc(&format!("{options} names.c twin.c")).arg(bare))
    }

    pub fn after_objcopy(&self, option: &str) -> Self {
        let folder = scratch();
        let elf = folder.path().join("program.elf");
        fs::write(&elf, &self.elf).expect("write the ELF");
        run(Command::new("arm-none-eabi-objcopy").arg(option).arg(&elf));
        Self::load(&elf)
    }

    /// Memory as it is when `main` starts.
    pub fn read(&self, span: Span) -> Result<Vec<u8>, Failure> {
        let file = object::read::elf::ElfFile32::<object::LittleEndian>::parse(&*self.elf).expect("parse the ELF");
        let bytes = file.sections().find_map(|section| match section.kind() {
            SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::Text | SectionKind::ReadOnlyString => {
                section.data_range(span.start.into(), span.len.into()).ok()?
            }
            _ => None,
        });
        bytes.map(<[u8]>::to_vec).ok_or_else(|| Failure::new(ErrorKind::ReadFailed, format!("nothing is at {span}")))
    }

    pub fn locate(&self, path: &str) -> Result<Variable, Failure> {
        self.info.resolve(path)?.finish(|span| self.read(span))
    }

    pub fn variable(&self, path: &str) -> Variable {
        self.locate(path).unwrap_or_else(|failure| panic!("{path}: {failure}"))
    }

    pub fn value(&self, path: &str) -> Value {
        let variable = self.variable(path);
        variable.decode(&self.read(variable.span()).expect("read the variable"))
    }

    pub fn json(&self, path: &str) -> Json {
        self.value(path).render(path, 10_000).json
    }

    /// Asserts that `path` fails with `kind`, and that the message or the next step has `words`.
    #[track_caller]
    pub fn refuses(&self, path: &str, kind: ErrorKind, words: &str) -> Failure {
        assert_failure(self.locate(path), kind, words)
    }
}

#[track_caller]
pub fn assert_failure<T: std::fmt::Debug>(result: Result<T, Failure>, kind: ErrorKind, words: &str) -> Failure {
    let failure = result.expect_err(words);
    assert_eq!(failure.kind, kind, "{failure}");
    assert!(failure.to_string().contains(words), "{words:?} is not in: {failure}");
    assert!(failure.next_step.is_some(), "no next step in: {failure}");
    failure
}
