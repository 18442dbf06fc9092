//! What `write_memory` may write: RAM and described registers, but not what their names show
//! to control flash, the boot address or the debug link. Clocks and power can still cut that link.

use super::aliases::{self, SYSTEM};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::{self, Cpu, DFSR, EXTERNAL_MEMORY, SDRAM_REGION, SRAM_REGION};
use crate::devicedb::Part;
use crate::svd::{Index, Register, RegisterMap, fits_any, tails};

const CODE_REGION: Span = Span::new(0, 0x2000_0000);
/// CCM or SRAM2. Parts with a baseline core have none, and the WB0 has its flash here.
const CODE_BUS_RAM: Span = Span::new(0x1000_0000, 0x10_0000);
/// On cores without an ITCM this shows the memory that was booted from.
const ITCM: Span = Span::new(0, 0x4_0000);
const AIRCR: Span = Span::word(cortexm::AIRCR);

const DEBUG_REGISTERS: [(Span, &str); 4] = [
    (Span::new(0xE000_0000, 0xE000), "the ITM, DWT and FPB"),
    (Span::word(DFSR), "DFSR"),
    (Span::new(0xE000_EDF0, 0x110), "DHCSR, DEMCR and their neighbours"),
    (Span::new(0xE004_0000, 0xC_0000), "DBGMCU and the trace units"),
];

/// Peripherals by pattern, and what they are.
const PROTECTED_BLOCKS: [(&str, &str); 3] = [
    ("*FLASH* FLITF NVM*", "the flash controller"),
    ("BSEC* OTP*", "the OTP controller"),
    ("DBG* DWT* ITM* FPB* ETM* CTI* TPIU* SWO*", "the debug registers"),
];
const BLOCK_SIZE: u32 = 0x400;
const BOOT_REGISTERS: &str = "UR# BOOT* INIT*VTOR*";
const VITAL_RCC_FIELDS: &str = "DBG*RST DBGEN DBGMCUEN DBGENC FLASHRST FLASHEN FLITFRST FLITFEN MIFRST MIFEN";

/// Registers with bits that a write of 0 or 1 clears, sets or toggles.
const STATUS_NAMES: &str = "*SR# *STS# *STAT *STATUS *INT# *INTERRUPT IR TTIR ISTR ICR# *IFCR RPR# FPR# \
                            ISER# ICER# ISPR# ICPR# RF#R EP#R CHEP#R HPRT";
/// Plain settings whose names fit those.
const SETTING_NAMES: &str = "RTSR# FTSR#";
const STATUS_WORDS: [&str; 3] = ["status", "flag", "pending"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WriteTarget {
    Ram,
    /// Every form of every register in the words written.
    Registers(Vec<Register>),
}

/// Says what a write to `asked` would reach, or why it must not be made.
pub fn check_write(map: &RegisterMap, part: &Part, asked: Span) -> Result<WriteTarget, Failure> {
    let (span, cpu) = (asked.aligned(4), map.chip().cpu);
    let views = aliases::views(span, cpu);
    let reaches = |area: Span| views.iter().any(|view| view.overlaps(area));
    let refuse = |what: &str, step: &str| {
        Err(Failure::new(ErrorKind::ProtectedArea, format!("nothing was written: {span} is in {what}")).next(step))
    };
    const ELSEWHERE: &str = "Write RAM or an ordinary peripheral register.";

    if let Some(area) = part.special_areas.iter().find(|area| reaches(area.span)) {
        return refuse(&format!("the {}", area.name), ELSEWHERE);
    }
    // A board file can put flash anywhere, and does not give its size.
    let stated_flash = part.flash_base.map(|base| Span::word(base.value).aligned(0x100_0000));
    if !stated_flash.is_some_and(reaches) && ram_regions(cpu).any(|ram| ram.covers(span)) {
        return Ok(WriteTarget::Ram);
    }
    if stated_flash.is_some_and(reaches) || reaches(CODE_REGION) || reaches(EXTERNAL_MEMORY) {
        return refuse("flash, or in memory that may be flash", "Use flash_firmware to change flash.");
    }
    if let Some((_, name)) = DEBUG_REGISTERS.iter().find(|(area, _)| reaches(*area)) {
        return refuse(&format!("the debug registers ({name})"), ELSEWHERE);
    }
    if reaches(AIRCR) {
        return refuse("SCB.AIRCR, which can reset the chip", "Use reset_target.");
    }

    let files: Vec<&Index> = match SYSTEM.overlaps(span) {
        true => vec![map.built_in()],
        false => map.part_files().map_err(|cause| undescribed(span, cause))?.files.iter().map(|file| &**file).collect(),
    };
    for (file, instance) in files.iter().flat_map(|file| file.instances.iter().map(move |instance| (file, instance))) {
        let protected = PROTECTED_BLOCKS.iter().find(|(blocks, _)| instance.is(blocks));
        if let Some((_, what)) = protected.filter(|_| reaches(file.extent(instance).aligned(BLOCK_SIZE))) {
            return refuse(&format!("{what} ({})", instance.name), ELSEWHERE);
        }
    }
    let Some((view, registers)) = views.iter().find_map(|&view| Some((view, registers_filling(&files, view)?))) else {
        return refuse("no register that the SVD file describes", ELSEWHERE);
    };
    if let Some(register) = registers.iter().find(|register| is(register, "SYSCFG*", BOOT_REGISTERS)) {
        return refuse(&format!("the boot address and option registers ({})", register.name), ELSEWHERE);
    }
    let by_bit = aliases::bit_band_target(span, cpu) == Some(view);
    if let Some(register) = registers.iter().find(|register| by_bit && vital_bits(register).is_some()) {
        let what = format!("the bit-band alias of {}, some of whose bits must not change", register.name);
        return refuse(&what, "Write the field by its name.");
    }
    match registers.iter().find(|register| by_bit && takes_whole_value(register)) {
        Some(register) => refuse(
            &format!("the bit-band alias of {}, where writing one bit rewrites the others", register.name),
            "Write the whole register.",
        ),
        None => Ok(WriteTarget::Registers(registers)),
    }
}

/// The bits of `register` that must keep their values, and what they are.
pub fn vital_bits(register: &Register) -> Option<(u32, &'static str)> {
    const SWD_PINS: &str = "the set-up of PA13 and PA14, which carry the debug link";
    let fields = |patterns: &str| {
        let named = register.fields.iter().filter(|field| fits_any(patterns, &field.name));
        named.filter_map(|field| field.insert(0, field.max())).fold(0, |all, bits| all | bits)
    };
    let vital = if is(register, "GPIOA GPIOA_*", "MODER") {
        (0x3C00_0000, SWD_PINS)
    } else if is(register, "GPIOA GPIOA_*", "AFRH") {
        (0x0FF0_0000, SWD_PINS)
    } else if is(register, "AFIO", "MAPR") {
        (fields("SWJ_CFG"), SWD_PINS)
    } else if is(register, "RCC RCC_*", "*RSTR* *ENR* *ENCR") {
        (fields(VITAL_RCC_FIELDS), "the reset or clock of the debug unit or the flash interface")
    } else {
        return None;
    };
    Some(vital).filter(|(bits, _)| *bits != 0)
}

fn is(register: &Register, peripherals: &str, names: &str) -> bool {
    let (peripheral, name) = register.name.split_once('.').unwrap_or_default();
    tails(peripheral).any(|tail| fits_any(peripherals, tail)) && tails(name).any(|tail| fits_any(names, tail))
}

/// Whether changing one field by read, modify and write could disturb the others. ST's files do
/// not mark such bits, so this goes by name and description, and errs towards yes.
pub fn takes_whole_value(register: &Register) -> bool {
    let (peripheral, name) = register.name.split_once('.').unwrap_or_default();
    let named = |patterns: &str| {
        // The name may have a prefix, and a suffix for its form.
        tails(name).any(|tail| fits_any(patterns, tail.split('_').next().unwrap_or_default()))
    };
    let description = register.description.to_ascii_lowercase();
    register.write_only
        || (named(STATUS_NAMES) && !named(SETTING_NAMES))
        || (peripheral.contains("EXTI") && named("*PR#"))
        || (peripheral == "RTC" && named("CRL"))
        || STATUS_WORDS.iter().any(|word| description.contains(word))
}

fn ram_regions(cpu: Option<Cpu>) -> impl Iterator<Item = Span> {
    let has_itcm = cpu.is_some_and(|cpu| matches!(cpu.name, "Cortex-M7" | "Cortex-M55"));
    let by_core = [cpu.is_some_and(Cpu::is_mainline).then_some(CODE_BUS_RAM), has_itcm.then_some(ITCM)];
    [SRAM_REGION, SDRAM_REGION].into_iter().chain(by_core.into_iter().flatten())
}

/// The registers in `view`, if each of its words has one.
fn registers_filling(files: &[&Index], view: Span) -> Option<Vec<Register>> {
    let mut registers: Vec<Register> = Vec::new();
    for file in files {
        for register in file.within(view).map(|(instance, entry)| file.register(instance, entry)) {
            if !registers.iter().any(|known| known.name == register.name) {
                registers.push(register);
            }
        }
    }
    let words = Span::merge(registers.iter().map(|register| register.span().aligned(4)), 0);
    words.iter().any(|words| words.covers(view)).then_some(registers)
}

fn undescribed(span: Span, cause: Failure) -> Failure {
    let message = format!("nothing was written: {span} may be the flash controller, as {}", cause.message);
    Failure { message, ..cause }
}
