//! The registers of a halted core.

use std::collections::BTreeMap;

const GENERAL: [&str; 16] =
    ["R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8", "R9", "R10", "R11", "R12", "SP", "LR", "PC"];

/// CONTROL.FPCA: the running code has used the FPU.
const FPU_IN_USE: u32 = 1 << 2;

/// The FPU's registers, each with its selector in DCRSR (Armv7-M ARM, C1.6.3).
pub fn fpu_registers() -> impl Iterator<Item = (String, u32)> {
    (0..32).map(|number| (format!("S{number}"), 0x40 + number)).chain([("FPSCR".to_owned(), 0x21)])
}

pub fn is_fpu_register(name: &str) -> bool {
    name == "FPSCR" || name.strip_prefix('S').is_some_and(|number| number.parse::<u8>().is_ok())
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CoreRegisters {
    /// R0 to R12, SP, LR and PC.
    pub general: [u32; 16],
    pub xpsr: u32,
    pub msp: u32,
    pub psp: u32,
    /// Whatever else was read, such as PRIMASK, CONTROL and the FPU's.
    pub special: BTreeMap<String, u32>,
}

impl CoreRegisters {
    /// From upper-case names. `None` if one that every core has is missing.
    pub fn from_named(mut named: BTreeMap<String, u32>) -> Option<Self> {
        let mut general = [0; 16];
        for (value, name) in general.iter_mut().zip(GENERAL) {
            *value = named.remove(name)?;
        }
        let (xpsr, msp, psp) = (named.remove("XPSR")?, named.remove("MSP")?, named.remove("PSP")?);
        Some(Self { general, xpsr, msp, psp, special: named })
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, u32)> {
        let status = [("XPSR", self.xpsr), ("MSP", self.msp), ("PSP", self.psp)];
        let special = self.special.iter().map(|(name, value)| (name.as_str(), *value));
        GENERAL.into_iter().zip(self.general).chain(status).chain(special)
    }

    /// Whether PRIMASK, FAULTMASK or BASEPRI keeps any interrupt out.
    pub fn masks_interrupts(&self) -> bool {
        ["PRIMASK", "FAULTMASK", "BASEPRI"].iter().any(|name| self.special.get(*name).is_some_and(|&mask| mask != 0))
    }

    pub fn uses_fpu(&self) -> bool {
        self.special.get("CONTROL").is_some_and(|control| control & FPU_IN_USE != 0)
    }

    pub fn sp(&self) -> u32 {
        self.general[13]
    }

    pub fn pc(&self) -> u32 {
        self.general[15]
    }
}
