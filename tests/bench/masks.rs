//! What a debugger reads of a core that does not take its interrupts.

use std::collections::BTreeSet;

use crate::cpu::run_code;
use crate::support::firmware::Firmware;
use crate::support::rig::Rig;
use crate::tools::HOTPLUG;

const SYST_CSR: u32 = 0xE000_E010;
const SYST_CVR: u32 = 0xE000_E018;
const NVIC_ISER: u32 = 0xE000_E100;
const NVIC_ISPR: u32 = 0xE000_E200;
const NVIC_IPR: u32 = 0xE000_E400;
const ICSR: u32 = 0xE000_ED04;
const PENDSTSET: u32 = 1 << 26;
const ISRPENDING: u32 = 1 << 22;
const RETTOBASE: u32 = 1 << 11;
const SPIN: u16 = 0xE7FE;

/// Runs code that sets a mask and spins, and then starts a tick of 1 ms at the lowest priority.
fn masked_by(code: &[u16]) -> Rig {
    let rig = run_code(&[code, &[SPIN]].concat());
    // The first access lets the core run its few instructions.
    rig.read_words(HOTPLUG, &[ICSR]);
    rig.poke(0xE000_ED23, &[0xF0]);
    rig.poke_words(SYST_CSR, &[(4, 15_999), (0, 7)]);
    rig
}

#[test]
fn each_mask_shows_in_the_registers_with_the_tick_pending() {
    for (code, name, value, vectpending) in [
        (&[0xB672][..], "primask", 1, 15),               // cpsid i
        (&[0xB671], "faultmask", 1, 0),                  // cpsid f
        (&[0x2050, 0xF380, 0x8811], "basepri", 0x50, 0), // movs r0, #0x50; msr basepri, r0
    ] {
        let rig = masked_by(code);
        let icsr = PENDSTSET | vectpending << 12 | RETTOBASE;
        rig.wait_for_word(ICSR, icsr);
        assert_eq!(rig.read_words(HOTPLUG, &[ICSR, SYST_CSR, SYST_CSR + 4]), [icsr, 0x1_0007, 15_999], "{name}");
        let row = format!("{:<9}= {value:#04X}", name.to_uppercase());
        rig.programmer(&format!("{HOTPLUG} -coreReg")).succeeds_with(&row);
        let text = rig.ask_gdb(&Firmware::new("hello").elf(), &[&format!("p ${name}")]);
        assert!(text.contains(&format!("$1 = {value}\n")), "{text}");
    }
}

#[test]
fn control_shows_the_stack_in_use() {
    // movs r0, #2; msr control, r0
    let rig = run_code(&[0x2002, 0xF380, 0x8814, SPIN]);
    rig.programmer(&format!("{HOTPLUG} -coreReg")).succeeds_with("CONTROL  = 0x02");
    assert!(rig.ask_gdb(&Firmware::new("hello").elf(), &["p $control"]).contains("$1 = 2\n"));
}

#[test]
fn a_masked_interrupt_shows_in_the_nvic_and_the_tick_counts_on() {
    let rig = masked_by(&[0xB672]);
    rig.poke(NVIC_IPR + 5, &[0x6F]);
    rig.set_bits(NVIC_ISER, 1 << 5);
    rig.set_bits(NVIC_ISPR, 1 << 5);
    rig.wait_for_word(ICSR, PENDSTSET | ISRPENDING | 21 << 12 | RETTOBASE);
    assert_eq!(rig.read_words(HOTPLUG, &[NVIC_ISER, NVIC_ISPR, NVIC_IPR + 4]), [1 << 5, 1 << 5, 0x6000]);
    let counts: BTreeSet<u32> = (0..8).flat_map(|_| rig.read_words(HOTPLUG, &[SYST_CVR])).collect();
    assert!(counts.len() > 2, "{counts:?}");
}
