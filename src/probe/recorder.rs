//! Saving what ST's programs print, where `STLINK_MCP_RECORD` asks for it.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Errand, Station};
use crate::base::files;
use crate::clt::recording::{Program, Recording, Source};

static SAVED: AtomicU32 = AtomicU32::new(0);

impl Station {
    /// A transcript that cannot be saved is noted in the result, and changes no verdict.
    pub(super) fn save_transcript(&self, errand: &Errand, program: Program, arguments: &str, output: &str) {
        let Some(folder) = &self.settings.record_folder else { return };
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
