//! DEMCR and DBGMCU outlast a reset, so a bit that a call changes there stays changed.

use super::{Case, number};
use crate::models::DebugRegister;

/// The quirks under which a read can give a false word, and that word.
const FALSE_WORDS: [(&str, u32); 3] = [("same-word", 0x0101_0001), ("nap", 0), ("zeros-in-sleep", 0)];

/// The bits that a debugger changed with no word of it in the result, and the owner's that are gone whatever it says.
pub fn changed(case: &Case) -> Vec<String> {
    let names = |name| case.tells_of(name) || name == "DBGMCU" && releases(case);
    let changes = case.shelf.model.debug_registers().into_iter().filter_map(|register| {
        let (before, after) = (case.before().word(register.address), case.after().word(register.address));
        let changed = (before ^ after) & (left_alone(case, register.address) ^ after);
        let is_told = case.result.is_none() || names(register.name);
        // OpenOCD's flash drivers overwrite DEMCR, and nobody can put it back once the link is lost.
        let is_beyond_repair = register.name == "DEMCR" && case.fault.is_some() && case.tells_of("flash driver");
        let owners = if is_beyond_repair { 0 } else { before & register.owners_bit };
        let wrong = changed
            & !not_taken_back(case, &register)
            & !set_again_by_server(case, &register)
            & if is_told { owners } else { u32::MAX };
        (wrong != 0 && !is_stand_ins_word(case, &register, after))
            .then(|| format!("{} at {:#x} went from {before:#x} to {after:#x}", register.name, register.address))
    });
    changes.collect()
}

/// The call that took the hold has told of TRCENA. A later one that reads nothing can only leave a reset open.
fn set_again_by_server(case: &Case, register: &DebugRegister) -> u32 {
    const TRCENA: u32 = 1 << 24;
    let is_by_server = case.saw("lockup") && case.during().iter().any(|event| event.text("cause") == "debugger");
    let is_left_open = case.needs_no_probe() && case.field("target_was_reset").is_null();
    let is_unseen = is_by_server && is_left_open || !case.late_answer_to_lockup().is_empty();
    if register.name == "DEMCR" && is_unseen { TRCENA } else { 0 }
}

fn releases(case: &Case) -> bool {
    ["dbgmcu_cleared", "dbgmcu_in_doubt"].iter().any(|field| !case.field(field).is_null())
}

/// The bits that a programmer could not take back as it left, if the probe was pulled out after the call's last read.
fn not_taken_back(case: &Case, register: &DebugRegister) -> u32 {
    let mut at_the_end = case.during().iter().rev().take_while(|event| !event.is_read());
    let is_cut_off = case.has_quirk("low-power-debug-undone") && at_the_end.any(|it| it.text("kind") == "unplug");
    if is_cut_off && register.name == "DBGMCU" { stand_ins_bits(case, register) } else { 0 }
}

/// What the register would hold with only the changes of the program and of resets.
fn left_alone(case: &Case, address: u32) -> u32 {
    let first = case.before().word(address);
    let (mut alone, mut latest) = (first, first);
    for event in case.during() {
        let (found, left) = match &event.moment {
            Some(moment) => (moment.word(address), moment.word(address)),
            None if event.kind == "write" && event.number("address") == address => {
                (event.number("was"), event.number("value"))
            }
            None => continue,
        };
        let by_others = latest ^ found;
        (alone, latest) = (alone & !by_others | found & by_others, left);
    }
    alone
}

/// A stand-in that changes its own bits of a register writes a false word back around them.
fn is_stand_ins_word(case: &Case, register: &DebugRegister, word: u32) -> bool {
    let own_bits = stand_ins_bits(case, register);
    // An H743 gives that word by itself, while it sleeps.
    let can_give = |quirk| case.has_quirk(quirk) || quirk == "same-word" && case.shelf.model.name == "h743";
    let is_false = |word: u32| FALSE_WORDS.iter().any(|&(quirk, it)| can_give(quirk) && (word ^ it) & !own_bits == 0);
    // A false word that the product asks to have written is its own fault.
    let mut commands = case.during().iter().filter_map(|it| it.fields["argv"].as_array()).flat_map(|it| it.windows(3));
    let is_asked_for = commands
        .any(|it| it[0] == "-w32" && number(&it[1]) == Some(register.address) && number(&it[2]).is_some_and(is_false));
    case.saw("launch") && is_false(word) && !is_asked_for
}

fn stand_ins_bits(case: &Case, register: &DebugRegister) -> u32 {
    match register.address.wrapping_sub(case.shelf.model.dbgmcu) {
        // The low-power modes and the trace pin; the watchdogs' freeze; TRCENA.
        4 => 0x27,
        8 => 0x1800,
        _ => 1 << 24,
    }
}
