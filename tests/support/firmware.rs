//! Builds the programs in `sim/firmware/programs` on demand, and keeps the results between runs.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use object::{Object, ObjectSymbol};

use super::process::printed;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sim/firmware");
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/firmware");

/// One build of one program, by default for the flash of an `f407`.
///
/// The files it returns are shared with other tests: copy one before changing it.
#[derive(Clone, Debug, Hash)]
#[must_use]
pub struct Firmware {
    program: String,
    // Apart from the options, so that neither their order nor a spelt-out default makes a second build.
    model: String,
    ram: bool,
    options: Vec<String>,
}

impl Firmware {
    pub fn new(program: &str) -> Self {
        Self { program: program.to_owned(), model: "f407".to_owned(), ram: false, options: Vec::new() }
    }

    /// `f407`, `h743`, `g071`, or `n657`, which always runs from RAM.
    pub fn model(self, model: &str) -> Self {
        Self { model: model.to_owned(), ..self }
    }

    /// Links for RAM instead of flash.
    pub fn ram(self) -> Self {
        Self { ram: true, ..self }
    }

    /// Puts the vector table at `address` instead of the start of the memory.
    pub fn origin(self, address: u32) -> Self {
        self.flag("--origin").flag(&format!("{address:#010x}"))
    }

    /// Defines a macro. `value` is C source, so a string needs its own quotes.
    pub fn define(self, name: &str, value: &str) -> Self {
        // Undefined first, so that a later value replaces an earlier one without an error.
        self.flag(&format!("-U{name}")).flag(&format!("-D{name}={value}"))
    }

    /// Replaces the first line that the program prints. `text` may hold any character but NUL.
    pub fn banner(self, text: &str) -> Self {
        let escaped: String = text.bytes().map(|byte| format!("\\{byte:03o}")).collect();
        self.define("BANNER", &format!("\"{escaped}\""))
    }

    /// Passes one word to the compiler, such as `-O0`.
    pub fn flag(mut self, flag: &str) -> Self {
        self.options.push(flag.to_owned());
        self
    }

    /// With SEGGER's RTT library compiled in.
    pub fn on_segger(self) -> Self {
        static LIBRARY: LazyLock<PathBuf> =
            LazyLock::new(|| crate_folder("tests/rtt/segger", "systemview-target").join("lib"));
        let library = LIBRARY.display();
        let flags =
            [format!("{library}/SEGGER/SEGGER_RTT.c"), format!("-I{library}/SEGGER"), format!("-I{library}/Config")];
        flags.iter().map(String::as_str).fold(self.define("RTT_USE_ASM", "0"), Self::flag)
    }

    /// With the FreeRTOS kernel and one of its ports, such as `ARM_CM4F`, compiled in.
    pub fn on_freertos(self, port: &str) -> Self {
        let kernel = freertos_kernel();
        let port = format!("portable/GCC/{port}");
        let sources =
            ["tasks.c", "queue.c", "list.c", "event_groups.c", "portable/MemMang/heap_4.c", &format!("{port}/port.c")];
        let sources = sources.map(|source| kernel.join(source).display().to_string());
        let includes = ["include", &port].map(|folder| format!("-I{}", kernel.join(folder).display()));
        let words = sources.iter().chain(&includes).map(String::as_str);
        words.fold(self.flag("-Wno-unused-parameter"), Self::flag)
    }

    /// With ThreadX from the corpus compiled in. Without the corpus it says that the test is skipped.
    pub fn on_threadx(self) -> Option<Self> {
        const COMMON: &str = "initialize_high_level initialize_kernel_enter thread_create thread_initialize \
            thread_shell_entry thread_sleep thread_system_preempt_check thread_system_resume thread_system_suspend \
            thread_time_slice thread_timeout timer_expiration_process timer_initialize timer_system_activate \
            timer_system_deactivate timer_thread_entry time_get mutex_create mutex_get mutex_put mutex_cleanup \
            mutex_prioritize mutex_priority_change queue_create queue_send queue_receive queue_cleanup \
            semaphore_create semaphore_get semaphore_cleanup event_flags_create event_flags_get event_flags_cleanup \
            byte_pool_create byte_allocate byte_pool_search byte_pool_cleanup";
        const PORT: &str = "thread_schedule thread_stack_build thread_system_return timer_interrupt";
        let kernel = super::corpus()?.join("sdk/threadx");
        let (kernel, port) = (kernel.display(), "ports/cortex_m4/gnu");
        let words = (COMMON.split(' ').map(|name| format!("{kernel}/common/src/tx_{name}.c")))
            .chain(PORT.split(' ').map(|name| format!("{kernel}/{port}/src/tx_{name}.S")))
            .chain([format!("-I{kernel}/common/inc"), format!("-I{kernel}/{port}/inc")]);
        let firmware = self.flag("-Wno-unused-parameter").flag("-DTX_DISABLE_ERROR_CHECKING");
        Some(words.fold(firmware, |firmware, word| firmware.flag(&word)))
    }

    pub fn elf(&self) -> PathBuf {
        self.file(&self.built(), "elf")
    }

    pub fn hex(&self) -> PathBuf {
        self.file(&self.built(), "hex")
    }

    pub fn bin(&self) -> PathBuf {
        self.file(&self.built(), "bin")
    }

    fn file(&self, folder: &Path, extension: &str) -> PathBuf {
        folder.join(&self.program).with_extension(extension)
    }

    /// The folder that holds this build in all three formats.
    fn built(&self) -> PathBuf {
        static OF_SOURCES: LazyLock<DefaultHasher> = LazyLock::new(|| {
            let mut hasher = DefaultHasher::new();
            hash_tree(Path::new(SOURCES), &mut hasher);
            hasher
        });
        let mut hasher = OF_SOURCES.clone();
        self.hash(&mut hasher);
        cached(&self.program, &hasher, |folder| self.compile_into(folder))
    }

    fn compile_into(&self, folder: &Path) {
        let mut build = Command::new("bash");
        build.arg(Path::new(SOURCES).join("build.sh")).arg(&self.program);
        build.args(["elf", "hex", "bin"].map(|extension| self.file(folder, extension)));
        printed(build.args(["--model", &self.model]).args(self.ram.then_some("--ram")).args(&self.options));
    }
}

/// A folder that `build` has filled, in this run or an earlier one that had the same `sources`.
pub fn cached(name: &str, sources: &DefaultHasher, build: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(CACHE).join(format!("{name}-{:016x}", sources.finish()));
    if folder.is_dir() {
        return folder;
    }
    fs::create_dir_all(CACHE).expect("create the firmware cache");
    let scratch = tempfile::tempdir_in(CACHE).expect("create a folder to build in");
    build(scratch.path());
    // The folder appears whole or not at all. Of several builders one wins, and the others use its files.
    if let Err(error) = fs::rename(scratch.path(), &folder) {
        assert!(folder.is_dir(), "create {}: {error}", folder.display());
    }
    folder
}

/// The address of a variable, or of a function's first instruction.
#[track_caller]
pub fn symbol(elf: &Path, name: &str) -> u32 {
    let bytes = fs::read(elf).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let symbol = file.symbol_by_name(name).expect(name);
    symbol.address() as u32 & !u32::from(symbol.kind() == object::SymbolKind::Text)
}

pub fn freertos_kernel() -> &'static Path {
    static KERNEL: LazyLock<PathBuf> =
        LazyLock::new(|| crate_folder("tests/freertos", "freertos-next").join("FreeRTOS-Kernel"));
    &KERNEL
}

/// Cargo's copy of a crate that the manifest in `folder` depends on. Cargo fetches it if it has to.
fn crate_folder(folder: &str, name: &str) -> PathBuf {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join("Cargo.toml");
    let arguments = ["metadata", "--locked", "--format-version", "1", "--manifest-path"];
    let metadata = printed(Command::new(env!("CARGO")).args(arguments).arg(manifest));
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == name);
    Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned()
}

/// Paths count as well as contents, because an ELF's debug information holds them.
pub fn hash_tree(path: &Path, hasher: &mut DefaultHasher) {
    path.hash(hasher);
    if path.is_dir() {
        let mut children: Vec<PathBuf> = fs::read_dir(path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .expect("list the firmware sources");
        children.sort();
        for child in children {
            hash_tree(&child, hasher);
        }
    } else {
        fs::read(path).expect("read a firmware source").hash(hasher);
    }
}
