//! The core's registers by their selectors in DCRSR (Armv7-M ARM, C1.6.3).

use std::collections::BTreeMap;

use crate::cortexm::Cpu;
use crate::engine::Register;

const NAMES: [&str; 19] = [
    "R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8", "R9", "R10", "R11", "R12", "SP", "LR", "PC", "XPSR", "MSP",
    "PSP",
];
/// One word has these, a byte each. A baseline core has only the first and the last.
pub const SPECIAL: (u8, [&str; 4]) = (20, ["PRIMASK", "BASEPRI", "FAULTMASK", "CONTROL"]);

pub const POSITION: [u8; 3] = [14, 15, 16];

pub fn all() -> impl Iterator<Item = u8> {
    (0..NAMES.len() as u8).chain([SPECIAL.0])
}

pub fn selector(register: Register) -> u8 {
    match register {
        Register::R0 => 0,
        Register::R1 => 1,
        Register::Sp => 13,
        Register::Lr => 14,
        Register::Pc => 15,
        Register::Xpsr => 16,
    }
}

pub fn add(named: &mut BTreeMap<String, u32>, cpu: Cpu, selector: u8, value: u32) {
    match NAMES.get(usize::from(selector)) {
        Some(name) => drop(named.insert((*name).into(), value)),
        None => {
            let bytes = SPECIAL.1.into_iter().zip(value.to_le_bytes());
            let present = bytes.filter(|(name, _)| cpu.is_mainline() || matches!(*name, "PRIMASK" | "CONTROL"));
            named.extend(present.map(|(name, byte)| (name.into(), byte.into())));
        }
    }
}
