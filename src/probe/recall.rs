//! What earlier calls learnt of the image on a target, for as long as nothing casts doubt on it.
//!
//! It is a file under the probe's lock, so that a reset or write by another process of ours ends it too.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Lease, Look, Seen};
use crate::base::files;
use crate::cortexm::DEMCR_TRCENA;

const FILE: &str = "recall.json";
const FILE_LIMIT: u64 = 4096;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recall {
    /// The fingerprint of the RAM image that we started.
    pub started: Option<u64>,
    pub compared: Option<Compared>,
    signs: Signs,
}

/// A comparison of every byte that found them equal.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Compared {
    /// Stands for the whole ELF file.
    pub file: u64,
    pub at: SystemTime,
    /// How often it has been reused.
    pub reuses: u32,
}

/// What a reset changes for good. DHCSR's own bit is gone once anyone has read it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Signs {
    reset_flags: Option<u32>,
    tracing: bool,
    vtor: u32,
}

impl Compared {
    /// `None` if the clock has been set back.
    pub fn age(&self) -> Option<Duration> {
        self.at.elapsed().ok()
    }
}

impl Signs {
    fn of(look: &Look) -> Self {
        Self { reset_flags: look.reset_flags, tracing: look.demcr & DEMCR_TRCENA != 0, vtor: look.vtor }
    }

    fn suggest_reset(self, now: Self) -> bool {
        let flags_changed = self.reset_flags.zip(now.reset_flags).is_some_and(|(then, now)| then != now);
        flags_changed || (self.tracing && !now.tracing) || self.vtor != now.vtor
    }
}

impl Lease {
    /// Without what this call itself has voided. A damaged file recalls nothing.
    pub fn recall(&self) -> Recall {
        let done = self.journal().entries();
        let stored = files::read(&self.recall_file(), FILE_LIMIT).ok().filter(|_| done.reset == Seen::No);
        let mut recall: Recall = stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        recall.compared.take_if(|_| done.halted != Seen::No || !done.changes.is_empty());
        recall
    }

    pub fn recall_comparison(&self, compared: Option<Compared>, look: &Look) {
        self.store(&Recall { compared, signs: Signs::of(look), ..self.recall() });
    }

    /// `look` is the last one at the RAM image that this call started.
    pub fn recall_start(&mut self, fingerprint: u64, look: &Look) {
        self.state().started = Some(Recall { started: Some(fingerprint), compared: None, signs: Signs::of(look) });
    }

    pub(super) fn forget_recall(&self) {
        self.store(&Recall::default());
    }

    pub(super) fn forget_if_changed(&self, look: &Look) {
        if self.recall().signs.suggest_reset(Signs::of(look)) {
            self.forget_recall();
        }
    }

    /// At the end of a call.
    pub(super) fn settle_recall(&mut self) {
        let done = self.journal().entries();
        if done.reset != Seen::No || done.halted != Seen::No || !done.changes.is_empty() {
            let recall = self.state().started.take().unwrap_or_else(|| self.recall());
            self.store(&recall);
        }
    }

    fn store(&self, recall: &Recall) {
        let worth_keeping = recall.started.is_some() || recall.compared.is_some();
        let text = serde_json::to_vec(recall).ok().filter(|_| worth_keeping);
        if text.is_none_or(|text| std::fs::write(self.recall_file(), text).is_err()) {
            let _ = std::fs::remove_file(self.recall_file());
        }
    }

    fn recall_file(&self) -> PathBuf {
        self.folder().join(FILE)
    }
}
