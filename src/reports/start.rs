//! Fields about a program that a call has started.

use serde_json::{Value, json};

use super::{CoreReport, FaultPlace, Hex, Nested, TextReport, report};
use crate::base::hex;
use crate::devicedb::Part;
use crate::program::code::places;
use crate::program::image::Image;
use crate::session::Look;
use crate::verify;

report! {
    pub struct StartReport {
        console: TextReport,
        /// The core at the last look. A verified start that printed something leaves it out.
        core: Nested<CoreReport>,
        /// The debug bits that the program ran under, which a cold boot would lack.
        debug_state: Option<Value>,
        /// Whether DBGMCU took the sleep bits that were asked for.
        debug_in_sleep: Option<bool>,
        /// Why it did not.
        debug_in_sleep_note: Option<&'static str>,
        /// The vector table of the program that a bootloader started.
        control_passed_to: Option<Hex>,
        /// The core was halted for a moment, to see where it waits.
        halt_note: Option<&'static str>,
        /// The fault with its line, as the first finding of `diagnose` has it.
        finding: Option<String>,
        fault: FaultPlace,
        /// Why the place of the fault may be wrong.
        location_in_doubt: Option<String>,
        /// Why the fault has no place.
        location_note: Option<String>,
    }
}

impl StartReport {
    /// `look` is the last of the watch.
    pub fn show_core(&mut self, look: &Look, program: Option<(&Image, &Part)>) {
        let mut state = json!({"C_DEBUGEN": look.dhcsr.is_debug_enabled(), "DEMCR": hex(look.demcr)});
        look.dbgmcu.into_iter().for_each(|word| state["DBGMCU_CR"] = hex(word).into());
        self.debug_state = Some(state);

        let mut core = CoreReport::of(look);
        let inside = program.map(|(image, part)| verify::samples_inside(image, part, look));
        core.samples_inside_image = inside.map(|inside| format!("{inside} of {}", look.pc_samples.len()));
        if let [first, rest @ ..] = look.pc_samples.as_slice()
            && !rest.is_empty()
            && rest.iter().all(|pc| pc == first)
        {
            let place = program.and_then(|(image, _)| places(image, &[*first]).pop()?.function);
            let place = place.map(|function| format!(" in {function}")).unwrap_or_default();
            core.note = Some(format!("The PC did not move{place}: the program sleeps or spins there."));
        }
        self.core = Nested(core);
    }
}
