//! DEMCR and DBGMCU outlast a reset, so a bit that a call changes there stays changed.

use serde_json::Value;

use super::Case;

/// On the bench, any reset clears this one.
const TRCENA: u32 = 1 << 24;

/// The bits that changed with no word of it in the result, and the owner's that are gone whatever it says.
pub fn changed(case: &Case) -> Vec<String> {
    let lost_power = case.during.iter().any(|event| event.kind == "reset" && event.text("cause") == "power");
    let names = |result: &Value, name| {
        result["target_changes"].to_string().contains(name) || name == "DBGMCU" && releases(result)
    };
    let changes = case.model.debug_registers().into_iter().filter(|_| !lost_power).filter_map(|register| {
        let (mut before, after) = (case.before.word(register.address)?, case.after.word(register.address)?);
        if register.name == "DEMCR" && case.saw("reset") {
            before &= after | !TRCENA;
        }
        let is_told = case.result.is_none_or(|result| names(result, register.name));
        let wrong = before & !after & register.owners_bit | if is_told { 0 } else { before ^ after };
        (wrong != 0)
            .then(|| format!("{} at {:#x} went from {before:#x} to {after:#x}", register.name, register.address))
    });
    changes.collect()
}

fn releases(result: &Value) -> bool {
    ["dbgmcu_cleared", "dbgmcu_in_doubt"].iter().any(|field| result.get(field).is_some())
}
