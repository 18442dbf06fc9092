//! What the server tells GDB about the target: its registers and its memory map.

use crate::link::Registers;
use crate::model::Model;

const XPSR: usize = 25;
const D0: usize = 26;
const FPSCR: usize = 42;
const PRIMASK: usize = 93;
const SYSTEM_NAMES: [&str; 6] = ["primask", "basepri", "faultmask", "control", "msp", "psp"];

pub const THREADS: &str = r#"<?xml version="1.0"?><threads><thread id="1" core="0" name="main"></thread></threads>"#;

/// The register numbers, in the order of a `g` reply.
pub fn numbers(model: &Model) -> impl Iterator<Item = usize> {
    let floating = (D0..=FPSCR).filter(|_| !model.is_armv6m());
    (0..16).chain([XPSR]).chain(floating).chain(PRIMASK..PRIMASK + SYSTEM_NAMES.len())
}

/// The words that make up a register, low word first.
pub fn words(registers: &mut Registers, number: usize) -> Option<&mut [u32]> {
    Some(std::slice::from_mut(match number {
        0..16 => &mut registers.r[number],
        XPSR => &mut registers.xpsr,
        D0..FPSCR => return Some(&mut registers.s[2 * (number - D0)..][..2]),
        FPSCR => &mut registers.fpscr,
        PRIMASK => &mut registers.primask,
        94 => &mut registers.basepri,
        95 => &mut registers.faultmask,
        96 => &mut registers.control,
        97 => &mut registers.msp,
        98 => &mut registers.psp,
        _ => return None,
    }))
}

pub fn target(model: &Model) -> String {
    let feature = |name: &str, range: std::ops::Range<usize>| {
        let registers: String = numbers(model).filter(|number| range.contains(number)).map(register).collect();
        match registers.is_empty() {
            true => registers,
            false => format!(r#"<feature name="org.gnu.gdb.arm.{name}">{registers}</feature>"#),
        }
    };
    // ST's GDB knows only Arm. gdb-multiarch stands in for it, and has to be told.
    format!(
        r#"<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd"><target><architecture>arm</architecture>{}{}{}</target>"#,
        feature("m-profile", 0..D0),
        feature("vfp", D0..PRIMASK),
        feature("m-system", PRIMASK..usize::MAX),
    )
}

fn register(number: usize) -> String {
    let (name, bits, kind) = match number {
        13 => ("sp".to_owned(), 32, "data_ptr"),
        14 => ("lr".to_owned(), 32, "int"),
        15 => ("pc".to_owned(), 32, "code_ptr"),
        XPSR => ("xpsr".to_owned(), 32, "int"),
        D0..FPSCR => (format!("d{}", number - D0), 64, "ieee_double"),
        FPSCR => ("fpscr".to_owned(), 32, "int"),
        PRIMASK.. => (SYSTEM_NAMES[number - PRIMASK].to_owned(), 32, if number > 96 { "data_ptr" } else { "int" }),
        _ => (format!("r{number}"), 32, "int"),
    };
    format!(r#"<reg name="{name}" bitsize="{bits}" type="{kind}" regnum="{number}"/>"#)
}

/// Everything but internal flash is called RAM, holes and ROM included.
pub fn memory_map(model: &Model) -> String {
    let ram = |start: u32, end: u32| format!(r#"<memory type="ram" start="{start:#x}" length="{:#x}"/>"#, end - start);
    let regions = if model.has_external_flash() {
        ram(0, u32::MAX)
    } else {
        let block = model.flash.sectors[0].1;
        let (mut regions, mut end) = (String::new(), 0);
        for (base, len) in model.flash.ranges() {
            regions += &ram(end, base);
            regions += &format!(
                r#"<memory type="flash" start="{base:#x}" length="{len:#x}"><property name="blocksize">{block:#x}</property></memory>"#
            );
            end = base + len;
        }
        regions + &ram(end, u32::MAX)
    };
    format!(r#"<?xml version="1.0"?><memory-map>{regions}</memory-map>"#)
}
