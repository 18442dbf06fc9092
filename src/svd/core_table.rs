//! The SCB, NVIC and SysTick of the Armv6-M and Armv7-M manuals, under their CMSIS names.

use super::index::{Details, Index};
use super::register::Field;
use crate::cortexm::Cpu;

/// Which cores have a register or field.
#[derive(Clone, Copy)]
enum On {
    All,
    /// All but the Cortex-M0.
    Relocating,
    Mainline,
    Cached,
}
use On::{All, Cached, Mainline, Relocating};

/// Fields are written `NAME:bit` or `NAME:lowest:width`.
type Fields = &'static [(On, &'static str)];
/// Name, offset, cores, description and fields.
type Row = (&'static str, u32, On, &'static str, Fields);

const SCB: &[Row] = &[
    (
        "CPUID",
        0x00,
        All,
        "Core type and revision",
        &[(All, "REVISION:0:4 PARTNO:4:12 ARCHITECTURE:16:4 VARIANT:20:4 IMPLEMENTER:24:8")],
    ),
    (
        "ICSR",
        0x04,
        All,
        "Active and pending exceptions",
        &[
            (
                All,
                "VECTACTIVE:0:9 VECTPENDING:12:9 ISRPENDING:22 ISRPREEMPT:23 PENDSTSET:26 PENDSVSET:28 NMIPENDSET:31",
            ),
            (Mainline, "RETTOBASE:11"),
        ],
    ),
    ("VTOR", 0x08, Relocating, "Address of the vector table", &[(All, "TBLOFF:7:25")]),
    (
        "AIRCR",
        0x0C,
        All,
        "Reset request and priority grouping",
        &[(All, "ENDIANNESS:15 VECTKEYSTAT:16:16"), (Mainline, "PRIGROUP:8:3")],
    ),
    ("SCR", 0x10, All, "Sleep behaviour", &[(All, "SLEEPONEXIT:1 SLEEPDEEP:2 SEVONPEND:4")]),
    (
        "CCR",
        0x14,
        All,
        "Traps, stack alignment and caches",
        &[
            (All, "UNALIGN_TRP:3 STKALIGN:9"),
            (Mainline, "USERSETMPEND:1 DIV_0_TRP:4 BFHFNMIGN:8"),
            (Cached, "DC:16 IC:17"),
        ],
    ),
    (
        "SHPR1",
        0x18,
        Mainline,
        "Priorities of MemManage, BusFault and UsageFault",
        &[(All, "PRI_4:0:8 PRI_5:8:8 PRI_6:16:8")],
    ),
    ("SHPR2", 0x1C, All, "Priority of SVCall", &[(All, "PRI_11:24:8")]),
    (
        "SHPR3",
        0x20,
        All,
        "Priorities of PendSV and SysTick",
        &[(All, "PRI_14:16:8 PRI_15:24:8"), (Mainline, "PRI_12:0:8")],
    ),
    (
        "SHCSR",
        0x24,
        All,
        "System handlers that are active, pending and enabled",
        &[
            (All, "SVCALLPENDED:15"),
            (Mainline, "MEMFAULTACT:0 BUSFAULTACT:1 USGFAULTACT:3 SVCALLACT:7 MONITORACT:8 PENDSVACT:10 SYSTICKACT:11"),
            (
                Mainline,
                "USGFAULTPENDED:12 MEMFAULTPENDED:13 BUSFAULTPENDED:14 MEMFAULTENA:16 BUSFAULTENA:17 USGFAULTENA:18",
            ),
        ],
    ),
    (
        "CFSR",
        0x28,
        Mainline,
        "Causes of MemManage, BusFault and UsageFault",
        &[
            (All, "IACCVIOL:0 DACCVIOL:1 MUNSTKERR:3 MSTKERR:4 MLSPERR:5 MMARVALID:7"),
            (All, "IBUSERR:8 PRECISERR:9 IMPRECISERR:10 UNSTKERR:11 STKERR:12 LSPERR:13 BFARVALID:15"),
            (All, "UNDEFINSTR:16 INVSTATE:17 INVPC:18 NOCP:19 STKOF:20 UNALIGNED:24 DIVBYZERO:25"),
        ],
    ),
    ("HFSR", 0x2C, Mainline, "Causes of HardFault", &[(All, "VECTTBL:1 FORCED:30 DEBUGEVT:31")]),
    ("DFSR", 0x30, All, "Causes of debug halts", &[(All, "HALTED:0 BKPT:1 DWTTRAP:2 VCATCH:3 EXTERNAL:4")]),
    ("MMFAR", 0x34, Mainline, "Address of a MemManage fault, while CFSR.MMARVALID is set", &[]),
    ("BFAR", 0x38, Mainline, "Address of a BusFault, while CFSR.BFARVALID is set", &[]),
    ("AFSR", 0x3C, Mainline, "Auxiliary fault status", &[]),
    ("CPACR", 0x88, Mainline, "Access to the floating-point unit", &[(All, "CP10:20:2 CP11:22:2")]),
];

const SYSTICK: &[Row] = &[
    ("CTRL", 0x0, All, "SysTick control and status", &[(All, "ENABLE:0 TICKINT:1 CLKSOURCE:2 COUNTFLAG:16")]),
    ("LOAD", 0x4, All, "The count that SysTick restarts from", &[(All, "RELOAD:0:24")]),
    ("VAL", 0x8, All, "SysTick's current count", &[(All, "CURRENT:0:24")]),
    ("CALIB", 0xC, All, "SysTick calibration", &[(All, "TENMS:0:24 SKEW:30 NOREF:31")]),
];

/// Banks with a bit for each interrupt.
const NVIC: &[Row] = &[
    ("ISER", 0x000, All, "Enabled (writing 1 enables)", &[(All, "SETENA:0:32")]),
    ("ICER", 0x080, All, "Enabled (writing 1 disables)", &[(All, "CLRENA:0:32")]),
    ("ISPR", 0x100, All, "Pending (writing 1 sets)", &[(All, "SETPEND:0:32")]),
    ("ICPR", 0x180, All, "Pending (writing 1 clears)", &[(All, "CLRPEND:0:32")]),
    ("IABR", 0x200, Mainline, "Active", &[(All, "ACTIVE:0:32")]),
];
const NVIC_PRIORITIES: u32 = 0x300;

/// For a core that is not known, everything that any core has.
pub fn index(cpu: Option<Cpu>) -> Index {
    let has = |on: On| {
        cpu.is_none_or(|cpu| match on {
            All => true,
            Relocating => !matches!(cpu.name, "Cortex-M0" | "Cortex-M1"),
            Mainline => cpu.is_mainline(),
            Cached => matches!(cpu.name, "Cortex-M7" | "Cortex-M52" | "Cortex-M55" | "Cortex-M85"),
        })
    };
    let present = |rows: &'static [Row]| {
        rows.iter().filter(move |row| has(row.2)).map(move |&(name, offset, _, description, fields)| {
            let fields: Vec<&str> = fields.iter().filter(|(on, _)| has(*on)).map(|(_, fields)| *fields).collect();
            (name.to_owned(), offset, description.to_owned(), fields.join(" "))
        })
    };
    let interrupts: u32 = if has(Mainline) { 240 } else { 32 };
    let banks = present(NVIC).flat_map(|(name, offset, description, fields)| {
        (0..interrupts.div_ceil(32)).map(move |n| {
            let description = format!("{description}: interrupts {} to {}", 32 * n, 32 * n + 31);
            (format!("{name}{n}"), offset + 4 * n, description, fields.clone())
        })
    });
    let priorities = (0..interrupts / 4).map(|n| {
        let fields: Vec<String> = (0..4).map(|byte| format!("PRI_{}:{}:8", 4 * n + byte, 8 * byte)).collect();
        (format!("IPR{n}"), NVIC_PRIORITIES + 4 * n, "Interrupt priorities".to_owned(), fields.join(" "))
    });
    let mut index = Index::new("built-in");
    add(&mut index, "SCB", 0xE000_ED00, present(SCB));
    add(&mut index, "SysTick", 0xE000_E010, present(SYSTICK));
    add(&mut index, "NVIC", 0xE000_E100, banks.chain(priorities));
    index
}

fn add(index: &mut Index, peripheral: &str, base: u32, rows: impl Iterator<Item = (String, u32, String, String)>) {
    let entries = rows.map(|(name, offset, description, fields)| {
        let mut fields: Vec<Field> = fields.split(' ').filter_map(field).collect();
        fields.sort_by_key(|field| field.offset);
        index.pack(name, offset, 4, &Details { description, write_only: false, fields })
    });
    let entries = entries.collect();
    index.add(peripheral.into(), None, base, entries);
}

fn field(text: &str) -> Option<Field> {
    let (name, place) = text.split_once(':')?;
    let (offset, width) = place.split_once(':').unwrap_or((place, "1"));
    let (offset, width) = (offset.parse().ok()?, width.parse().ok()?);
    Some(Field { name: name.into(), offset, width, write_only: false, meanings: Vec::new() })
}
