//! Saving what ST's programs print, where `STLINK_MCP_RECORD` asks for it.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Errand, Station};
use crate::base::files;
use crate::clt::recording::{Program, Recording, Source};

static SAVED: AtomicU32 = AtomicU32::new(0);

impl Station {
    /// From the first send on, RTT's buffers hold what was typed and its echo, and a launch prints them.
    pub(super) fn withhold_rtt_transcripts(&self, errand: &Errand) {
        errand.is_unrecorded.fetch_or(self.has_typed_over_rtt.load(Ordering::Relaxed), Ordering::Relaxed);
    }

    /// A transcript that cannot be saved is noted in the result, and changes no verdict.
    pub(super) fn save_transcript(&self, errand: &Errand, program: Program, arguments: &str, output: &str) {
        let Some(folder) = &self.settings.record_folder else { return };
        if errand.is_unrecorded.load(Ordering::Relaxed) {
            return errand.journal.note("record_note", "Launches that could show text typed over RTT were not saved.");
        }
        let source = if self.is_simulated() { Source::VirtualBench } else { Source::StTools };
        let number = SAVED.fetch_add(1, Ordering::Relaxed) + 1;
        let name = format!("{}-{}-{number:04}.toml", files::time_stamp(), std::process::id());
        let text = toml::to_string_pretty(&Recording::new(source, program, arguments, output));
        let saved = text.map_err(io::Error::other).and_then(|text| {
            std::fs::create_dir_all(folder)?;
            std::fs::write(folder.join(name), text)
        });
        if let Err(error) = saved {
            errand.journal.note("record_note", format!("No transcript was saved in {}: {error}.", folder.display()));
        }
    }
}
