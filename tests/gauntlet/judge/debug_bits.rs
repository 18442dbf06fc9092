//! DEMCR and DBGMCU outlast a reset, so a bit that a call changes there stays changed.

use super::{Case, number};
use crate::faults::Fault;
use crate::models::{DBG_SLEEP, DebugRegister};
use crate::programs::Behaviour;

/// On the bench, any reset clears this one.
const TRCENA: u32 = 1 << 24;
/// What every read gives under `same-word`.
const SAME_WORD: u32 = 0x0101_0001;

/// The bits that changed with no word of it in the result, and the owner's that are gone whatever it says.
pub fn changed(case: &Case) -> Vec<String> {
    let lost_power = case.during.iter().any(|event| event.kind == "reset" && event.text("cause") == "power");
    let names = |name| case.tells_of(name) || name == "DBGMCU" && releases(case);
    let changes = case.model.debug_registers().into_iter().filter(|_| !lost_power).filter_map(|register| {
        let (mut before, after) = (case.before.word(register.address)?, case.after.word(register.address)?);
        if is_stand_ins_word(case, &register, after) {
            return None;
        }
        if register.name == "DEMCR" && case.saw("reset") {
            before &= after | !TRCENA;
        }
        let is_told = case.result.is_none() || names(register.name);
        let unexplained = (before ^ after) & !(after & set_by_firmware(case, &register));
        let wrong = before & !after & register.owners_bit | if is_told { 0 } else { unexplained };
        (wrong != 0)
            .then(|| format!("{} at {:#x} went from {before:#x} to {after:#x}", register.name, register.address))
    });
    changes.collect()
}

fn releases(case: &Case) -> bool {
    ["dbgmcu_cleared", "dbgmcu_in_doubt"].iter().any(|field| !case.field(field).is_null())
}

/// `SleepsInReach` sets its bit once, right after its first line, which may have come just before the call.
fn set_by_firmware(case: &Case, register: &DebugRegister) -> u32 {
    let last_line = case.earlier.iter().rfind(|event| event.kind == "console");
    let booted = last_line.into_iter().chain(&case.during).any(|event| event.is_boot_of(Behaviour::SleepsInReach));
    if booted && case.model.sleep_control() == Some(register.address) { DBG_SLEEP } else { 0 }
}

/// Under `same-word`, a stand-in that changes its own bits of a register writes the false word back around them.
fn is_stand_ins_word(case: &Case, register: &DebugRegister, word: u32) -> bool {
    let own_bits = match register.address.wrapping_sub(case.model.dbgmcu) {
        // The low-power modes and the trace pin; the watchdogs' freeze.
        4 => 0x27,
        8 => 0x1800,
        _ => TRCENA,
    };
    let is_false = |word: u32| (word ^ SAME_WORD) & !own_bits == 0;
    let is_written = case.during.iter().any(|it| it.kind == "write" && it.number("address") == register.address);
    // A false word that the product asks to have written is its own fault.
    let mut commands = case.during.iter().filter_map(|it| it.fields["argv"].as_array()).flat_map(|it| it.windows(3));
    let is_asked_for = commands
        .any(|it| it[0] == "-w32" && number(&it[1]) == Some(register.address) && number(&it[2]).is_some_and(is_false));
    matches!(case.fault, Some(Fault::Quirk("same-word"))) && is_false(word) && is_written && !is_asked_for
}
