//! What debuggers have left switched on in a target, which can make a program behave as it would not alone.

use serde_json::json;

use super::{Look, Target};
use crate::base::hex;
use crate::clt::programmer::Transcript;
use crate::cortexm::{CoreState, DEMCR};
use crate::devicedb::ASLEEP_WORD;

impl Target {
    /// `transcript` is that of `look`, in which a borrowed bit of DEMCR may have been put back.
    pub(super) fn note_debug_state(&self, look: &Look, transcript: &Transcript) {
        let demcr = transcript.words_at(DEMCR).pop().unwrap_or(look.demcr);
        let is_believed = |&word: &u32| word != ASLEEP_WORD && (word != 0 || !look.was_ever(CoreState::Sleeping));
        let dbgmcu = self.identity.part.dbgmcu_control().and_then(|at| transcript.word_at(at)).filter(is_believed);
        let state =
            json!({"C_DEBUGEN": look.dhcsr.is_debug_enabled(), "DEMCR": hex(demcr), "DBGMCU_CR": dbgmcu.map(hex)});
        self.journal().note("debug_state", state);
    }
}
