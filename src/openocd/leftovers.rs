//! What a request that broke off has left on the target. `steps.tcl` keeps a file for each kind, which outlasts a kill.

use super::link::{Link, Turn};
use crate::engine::Leftover;

/// There from before a reset of ours sets the vector catch until it has cleared it.
const CATCH_FILE: &str = "catching";
/// There for as long as run control may have catches or comparators set.
const ARMED_FILE: &str = "armed";
/// There from before a flash driver overwrites DEMCR until that is put back.
const EXAMINE_FILE: &str = "examining";

/// Whether something is set that would halt the core, with nobody waiting for it.
pub fn is_armed(link: &Link) -> bool {
    link.folder.join(CATCH_FILE).exists() || !link.is_held() && link.folder.join(ARMED_FILE).exists()
}

/// What is to be told at the end of `turn`. A lost DEMCR cannot be mended, and is told once.
pub fn take(link: &Link, turn: &Turn) -> Vec<Leftover> {
    let catches = match is_armed(link) {
        true => (turn.has_tried_reset || turn.found_catch == Some(true)).then_some(Leftover::Armed),
        false => (turn.found_catch == Some(true)).then_some(Leftover::Disarmed),
    };
    let demcr = std::fs::remove_file(link.folder.join(EXAMINE_FILE)).ok().map(|()| Leftover::Demcr);
    catches.into_iter().chain(demcr).collect()
}
