//! Builds the programs in `sim/firmware/cube` on ST's HAL, which is compiled in place from the corpus.

use std::fmt::Debug;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::firmware::{freertos_kernel, hash_tree};
use super::process::printed;

pub const LEVELS: [&str; 2] = ["-O0", "-Os"];
pub const BANNER: &str = "cube started";
/// Where `Program::Loader` jumps to.
pub const APPLICATION: u32 = 0x0802_0000;

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sim/firmware/cube");
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cube");
const TARGET: &str = "-mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard --specs=nano.specs";
const COMPILE: &str = "-c -g -std=gnu11 -Wall -ffunction-sections -fdata-sections -DSTM32F407xx -DUSE_HAL_DRIVER";
const FREERTOS: &str = "tasks.c queue.c list.c portable/MemMang/heap_4.c portable/GCC/ARM_CM4F/port.c";
const THREADX_PORT: &str = "thread_schedule thread_stack_build thread_system_return timer_interrupt";
const THREADX: &str = "initialize_high_level initialize_kernel_enter thread_create thread_initialize \
    thread_shell_entry thread_sleep thread_system_preempt_check thread_system_resume thread_system_suspend \
    thread_time_slice thread_timeout timer_expiration_process timer_initialize timer_system_activate \
    timer_system_deactivate timer_thread_entry";

/// All run an `f407` at 168 MHz from its crystal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    /// Lives in `HAL_Delay`, and counts in `blinks`.
    Blinky,
    /// An empty `while (1)` in `main`. With a banner it is a hello-world that parks.
    EmptyLoop,
    /// Echoes, waiting in `HAL_UART_Receive`.
    UartPoll,
    /// Prints `ready`, and then loops on WFI.
    Sleeper,
    /// Idle but for the task `blink`, which counts in `blinks`.
    Freertos,
    /// The same on ThreadX, which idles inside PendSV.
    Threadx,
    /// `Freertos` with a second task, which prints `ready` and echoes, both by interrupt.
    Full,
    /// Jumps to the program at `APPLICATION`.
    Loader,
    /// Uses each peripheral that the bench has, and prints a line for each.
    Peripherals,
    /// Reads both I2C devices for ever: by interrupt, by polling and by DMA. It counts in `rounds` and `mistakes`.
    I2c,
}

/// Each strikes after the banner, unless it is in the set-up of the clock or the console.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// A call in `MX_TIM3_Init` fails.
    ErrorHandler,
    /// A call in `SystemClock_Config` fails, which also ends in `Error_Handler`.
    PllOff,
    AssertFailed,
    /// This and the next two are in the FreeRTOS task `blink`.
    ConfigAssert,
    MallocFailed,
    StackOverflow,
    /// newlib's, of `sensor_count > 0`.
    Assert,
    Abort,
    Exit3,
    Exit0,
    /// Waits for the update flag of TIM3, which was never started.
    PollsFlag,
    /// Waits for a flag of I2C3, which the bench lacks.
    WaitsForI2c,
    /// Hangs a `Blinky`. In a `Loader`, it hangs the `Blinky` behind it.
    PrimaskLeftSet,
    /// Hangs a `Blinky` that is behind a loader, whose handler then takes the ticks.
    NoVtor,
    NoUartHandler,
    NoSystickHandler,
    Crash,
    /// 1.3 s after the banner.
    LateCrash,
    /// `HSE_VALUE` is 25 MHz.
    WrongCrystal,
    /// Whatever prints then waits for ever for TXE.
    UartClockOff,
    GpioClockOff,
    WrongAlternate,
}

/// One build of one program. The files it returns are shared with other tests.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cube {
    sdk: PathBuf,
    program: Program,
    bug: Option<Bug>,
    level: &'static str,
    has_banner: bool,
    has_tim6_timebase: bool,
    is_behind_loader: bool,
    has_scenarios: bool,
}

impl Cube {
    /// Healthy, with no banner, at `-O0`. Without the corpus it says that the test is skipped.
    pub fn new(program: Program) -> Option<Self> {
        Some(Self {
            sdk: super::corpus()?.join("sdk"),
            program,
            bug: None,
            level: LEVELS[0],
            has_banner: false,
            has_tim6_timebase: matches!(program, Program::Freertos | Program::Threadx | Program::Full),
            is_behind_loader: false,
            has_scenarios: false,
        })
    }

    /// The plainest program that can have `bug`.
    pub fn with_bug(bug: Bug) -> Option<Self> {
        let cube = match bug {
            Bug::ConfigAssert | Bug::MallocFailed | Bug::StackOverflow => Self::new(Program::Freertos)?,
            Bug::NoVtor => Self::new(Program::Blinky)?.behind_loader(),
            _ => Self::new(Program::Blinky)?,
        };
        Some(cube.bug(bug))
    }

    pub fn bug(self, bug: Bug) -> Self {
        Self { bug: Some(bug), ..self }
    }

    pub fn level(self, level: &'static str) -> Self {
        Self { level, ..self }
    }

    /// Prints `BANNER` as soon as the console is set up.
    pub fn banner(self) -> Self {
        Self { has_banner: true, ..self }
    }

    /// The HAL's tick comes from TIM6, as it always does beside a kernel.
    pub fn tim6_timebase(self) -> Self {
        Self { has_tim6_timebase: true, ..self }
    }

    /// Links for `APPLICATION`, and sets VTOR to it.
    pub fn behind_loader(self) -> Self {
        Self { is_behind_loader: true, ..self }
    }

    /// Runs the one of `scenarios.c` that a test chooses, before its own loop or kernel.
    pub fn scenarios(self) -> Self {
        Self { has_scenarios: true, ..self }
    }

    pub fn origin(&self) -> u32 {
        if self.is_behind_loader { APPLICATION } else { 0x0800_0000 }
    }

    pub fn elf(&self) -> PathBuf {
        let objects: Vec<PathBuf> = self.sources().iter().map(|source| self.compile(source)).collect();
        let script = Path::new(PROJECT).join("STM32F407VGTX_FLASH.ld");
        // A loader's variables lie apart, or its tick could be the application's by chance.
        let ram = if self.program == Program::Loader { 0x2001_0000 } else { 0x2000_0000 };
        let mut link = gcc();
        link.args(["--specs=nosys.specs", "-Wl,--gc-sections,--nmagic,--no-warn-rwx-segments"]);
        link.arg(format!("-Wl,--defsym=flash_origin={:#x},--defsym=ram_origin={ram:#x}", self.origin()));
        made("cube.elf", &[&script], link.arg("-T").arg(&script).args(objects).arg("-o"))
    }

    pub fn hex(&self) -> PathBuf {
        self.converted("cube.hex", "ihex")
    }

    pub fn bin(&self) -> PathBuf {
        self.converted("cube.bin", "binary")
    }

    /// The name of the project's file in which the bug shows, and the line.
    #[track_caller]
    pub fn bug_line(&self) -> (&'static str, u32) {
        let name = macro_name(self.bug.expect("a healthy program has no such line"));
        let is_marked = |line: &str| {
            line.split_once("/* fails:").is_some_and(|(_, names)| names.split([' ', ',']).any(|word| word == name))
        };
        let found = ["main.c", "freertos.c"].into_iter().find_map(|file| {
            let text = fs::read_to_string(Path::new(PROJECT).join("Core/Src").join(file)).unwrap();
            Some((file, text.lines().position(is_marked)? as u32 + 1))
        });
        found.expect("no line is marked for this bug")
    }

    fn converted(&self, name: &str, format: &str) -> PathBuf {
        made(name, &[], Command::new("arm-none-eabi-objcopy").args(["-O", format]).arg(self.elf()))
    }

    fn has_freertos(&self) -> bool {
        matches!(self.program, Program::Freertos | Program::Full)
    }

    fn sources(&self) -> Vec<PathBuf> {
        let mut sources = Vec::new();
        let mut add = |folder: &Path, pattern: &str, names: &str| {
            sources.extend(names.split_whitespace().map(|name| folder.join(pattern.replace('*', name))));
        };
        let (own, sdk) = (&Path::new(PROJECT).join("Core/Src"), &self.sdk);
        add(own, "*.c", "main stm32f4xx_it stm32f4xx_hal_msp syscalls");
        if self.has_tim6_timebase {
            add(own, "*.c", "stm32f4xx_hal_timebase_tim");
        }
        if self.has_scenarios {
            add(own, "*.c", "scenarios");
        }
        match self.program {
            Program::Freertos | Program::Full => {
                add(own, "*.c", "freertos");
                add(freertos_kernel(), "*", FREERTOS);
            }
            Program::Threadx => {
                add(own, "*.c", "app_threadx");
                add(sdk, "threadx/common/src/tx_*.c", THREADX);
                add(sdk, "threadx/ports/cortex_m4/gnu/src/tx_*.S", THREADX_PORT);
            }
            Program::Loader => add(own, "*.c", "loader"),
            Program::Peripherals => {
                add(own, "*.c", "peripherals");
                add(sdk, "hal-f4/Src/stm32f4xx_hal_*.c", "adc adc_ex can crc pwr rcc_ex rng rtc rtc_ex spi");
            }
            Program::I2c => {
                add(own, "*.c", "i2c");
                add(sdk, "hal-f4/Src/stm32f4xx_hal_*.c", "i2c");
            }
            _ => {}
        }
        add(sdk, "hal-f4/Src/stm32f4xx_*.c", "hal hal_cortex hal_dma hal_gpio hal_rcc hal_tim hal_tim_ex hal_uart");
        if self.program == Program::Loader {
            // It has the `HAL_RCC_DeInit` that does something.
            add(sdk, "hal-f4/Src/stm32f4xx_hal_*.c", "rcc_ex");
        }
        add(sdk, "cmsis-f4/Source/Templates/*", "system_stm32f4xx.c gcc/startup_stm32f407xx.s");
        sources
    }

    /// The macros that tell this build from the others, each as `NAME` or `NAME=value`.
    fn macros(&self) -> Vec<String> {
        let sets_vtor = self.is_behind_loader && self.bug != Some(Bug::NoVtor);
        let chosen = [
            (self.has_banner, format!("BANNER=\"{BANNER}\"")),
            (self.has_tim6_timebase, "TIMEBASE_TIM6".to_owned()),
            (self.has_scenarios, "WITH_SCENARIOS".to_owned()),
            (self.has_freertos(), "USE_FREERTOS".to_owned()),
            (self.bug == Some(Bug::WrongCrystal), "HSE_VALUE=25000000U".to_owned()),
            (sets_vtor, "USER_VECT_TAB_ADDRESS".to_owned()),
            (sets_vtor, format!("VECT_TAB_OFFSET={:#x}", APPLICATION & 0xFF_FFFF)),
            (true, format!("APPLICATION_ADDRESS={APPLICATION:#x}")),
            (true, format!("PROGRAM_{}", macro_name(self.program))),
        ];
        let bug = self.bug.map(|bug| format!("BUG_{}", macro_name(bug)));
        chosen.into_iter().filter_map(|(applies, text)| applies.then_some(text)).chain(bug).collect()
    }

    /// A file gets only the macros that it mentions, so that most objects serve every build.
    fn compile(&self, source: &Path) -> PathBuf {
        let text = String::from_utf8_lossy(&fs::read(source).unwrap()).into_owned();
        let headers = Path::new(PROJECT).join("Core/Inc");
        let mut compile = gcc();
        compile.args(COMPILE.split(' ')).arg(self.level).arg("-I").arg(&headers);
        let mut folders =
            ["hal-f4/Inc", "cmsis-f4/Include", "cmsis-core/Include"].map(|folder| self.sdk.join(folder)).to_vec();
        if text.contains("FreeRTOS.h") {
            folders.extend(["include", "portable/GCC/ARM_CM4F"].map(|folder| freertos_kernel().join(folder)));
        }
        if text.contains("tx_api.h") {
            folders
                .extend(["common/inc", "ports/cortex_m4/gnu/inc"].map(|folder| self.sdk.join("threadx").join(folder)));
            compile.arg("-DTX_DISABLE_ERROR_CHECKING");
        }
        compile.args(folders.iter().map(|folder| format!("-I{}", folder.display())));
        let is_mentioned = |definition: &String| text.contains(definition.split('=').next().unwrap());
        compile.args(self.macros().into_iter().filter(is_mentioned).map(|definition| format!("-D{definition}")));
        if self.bug == Some(Bug::AssertFailed) && (text.contains("assert_param") || text.contains("assert_failed")) {
            compile.arg("-DUSE_FULL_ASSERT");
        }
        compile.args(source.starts_with(PROJECT).then_some("-Werror"));
        let name = format!("{}.o", source.file_stem().unwrap().display());
        made(&name, &[source, &headers], compile.arg(source).arg("-o"))
    }
}

fn gcc() -> Command {
    let mut gcc = Command::new("arm-none-eabi-gcc");
    gcc.args(TARGET.split(' '));
    gcc
}

/// The file that `command` writes to its last argument, made once for each command and content of `inputs`.
fn made(name: &str, inputs: &[&Path], command: &mut Command) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    command.get_args().for_each(|argument| argument.hash(&mut hasher));
    inputs.iter().for_each(|input| hash_tree(input, &mut hasher));
    let folder = Path::new(CACHE).join(format!("{:016x}", hasher.finish()));
    let (file, unfinished) = (folder.join(name), folder.join("unfinished"));
    fs::create_dir_all(&folder).unwrap();
    // Other tests wait for the first that needs the file.
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !file.exists() {
        printed(command.arg(&unfinished));
        fs::rename(unfinished, &file).unwrap();
    }
    file
}

/// `Exit3` as `EXIT_3`, and `WaitsForI2c` as `WAITS_FOR_I2C`.
fn macro_name(variant: impl Debug) -> String {
    let (camel, mut name) = (format!("{variant:?}"), String::new());
    for (before, letter) in std::iter::once(' ').chain(camel.chars()).zip(camel.chars()) {
        if before.is_lowercase() && !letter.is_lowercase() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}
