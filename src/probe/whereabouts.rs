//! What speaks against a program being in use, kept from call to call until a reset that settles it.

use serde::{Deserialize, Serialize};

use super::{Lease, Look, Seen};
use crate::base::files;
use crate::cortexm::SRAM_REGION;

const FILE: &str = "whereabouts.json";
const FILE_LIMIT: u64 = 4096;
/// The state of a core that runs, but only ST's loader.
pub const IN_FLASH_LOADER: &str = "in ST's flash loader; the program is not running";

/// What we saw of the core since its last known reset.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    pub flash_written: bool,
    /// ST's flash loader has taken the core, which was not seen to leave RAM since.
    #[serde(default)]
    pub in_loader: bool,
    /// Where the last reset of ours stopped, if not at the reset vector. Later resets are taken to go there too.
    pub stopped_at: Option<u32>,
    /// The latest, if they were taken after both of those.
    pub pc_samples: Vec<u32>,
    vtor: u32,
    reset_flags: Option<u32>,
}

impl Lease {
    pub fn whereabouts(&self) -> Whereabouts {
        let stored = files::read(&self.folder().join(FILE), FILE_LIMIT).ok();
        stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub(super) fn recall_flash_write(&self) {
        self.keep(Whereabouts { flash_written: true, in_loader: true, ..Whereabouts::default() });
    }

    pub(super) fn recall_loader(&self, in_loader: bool) {
        self.keep(Whereabouts { in_loader, ..self.whereabouts() });
    }

    pub(super) fn recall_stray_reset(&self, pc: u32) {
        let Whereabouts { flash_written, in_loader, .. } = self.whereabouts();
        let in_loader = in_loader && SRAM_REGION.contains(pc);
        self.keep(Whereabouts { flash_written, in_loader, stopped_at: Some(pc), ..Whereabouts::default() });
    }

    /// A halt's PC is as good as a sample.
    pub fn recall_halt(&self, pc: u32, look: &Look) {
        self.recall_look(&Look { pc_samples: vec![pc], ..look.clone() });
    }

    pub(super) fn recall_look(&self, look: &Look) {
        if self.whereabouts().reset_flags.zip(look.reset_flags).is_some_and(|(then, now)| now & !then != 0) {
            self.note_sign_of_reset();
        }
        let mut known = self.whereabouts();
        // A bootloader that hands over moves VTOR.
        if !look.pc_samples.is_empty() || known.vtor != look.vtor {
            known.pc_samples.clone_from(&look.pc_samples);
        }
        known.in_loader &= look.pc_samples.iter().all(|&pc| SRAM_REGION.contains(pc));
        self.keep(Whereabouts { vtor: look.vtor, reset_flags: look.reset_flags, ..known });
    }

    /// In a call that resets, a sign may be of that very reset, which is judged by where it stopped.
    pub(super) fn note_sign_of_reset(&self) {
        if self.journal().entries().reset == Seen::No {
            // The sign may also be left from the reset that began a write, after which ST's loader ran.
            let Whereabouts { flash_written, in_loader, stopped_at, .. } = self.whereabouts();
            self.keep(Whereabouts { flash_written, in_loader, stopped_at, ..Whereabouts::default() });
        }
    }

    /// It may have led to the same wrong place as our last.
    pub(super) fn recall_power_cycle(&self) {
        self.forget_dbgmcu_bits();
        self.keep(Whereabouts { stopped_at: self.whereabouts().stopped_at, ..Whereabouts::default() });
    }

    pub(super) fn forget_whereabouts(&self) {
        let _ = std::fs::remove_file(self.folder().join(FILE));
    }

    fn keep(&self, known: Whereabouts) {
        if !known.flash_written && !known.in_loader && known.stopped_at.is_none() && known.pc_samples.is_empty() {
            self.forget_whereabouts();
        } else if let Ok(text) = serde_json::to_vec(&known) {
            let _ = std::fs::write(self.folder().join(FILE), text);
        }
    }
}
