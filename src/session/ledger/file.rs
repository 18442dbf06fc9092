//! The ledger beside the probe's lock, where the next process to take that lock finds it.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Entry, Event, Gap, Ledger, Moment};
use crate::base::files;

const FILE: &str = "ledger.json";
const FILE_LIMIT: u64 = 64 << 10;
/// No real count gets here, and counting on from it cannot overflow.
const LAST_MOMENT: Moment = Moment(u64::MAX / 2);

#[derive(Serialize, Deserialize)]
struct Stored {
    now: Moment,
    entries: Vec<Entry>,
}

/// A stop belongs to a client of this process.
fn is_local(entry: &Entry) -> bool {
    matches!(entry.event, Event::StopHeld(_) | Event::StopOver(_))
}

impl Ledger {
    /// Takes in what other processes have recorded. To be called on taking the probe's lock.
    pub(in crate::session) fn load(&mut self, folder: &Path) {
        let bytes = files::read(&folder.join(FILE), FILE_LIMIT).unwrap_or_default();
        if bytes == self.saved && !bytes.is_empty() {
            return;
        }
        let is_sound = |it: &Stored| it.now < LAST_MOMENT && it.entries.iter().all(|entry| entry.at < it.now);
        let stored = serde_json::from_slice(&bytes).ok().filter(is_sound);
        let this_turn = self.entries.split_off(self.entries.partition_point(|entry| entry.at < self.turn_began));
        self.entries.retain(is_local);
        let gap = if stored.is_some() { Gap::BetweenCalls } else { Gap::RecordLost };
        if let Some(Stored { now, mut entries }) = stored {
            // We may have counted on without the lock, and what others did meanwhile must come after that.
            let saved_at = serde_json::from_slice::<Stored>(&self.saved).map_or(Moment(0), |saved| saved.now).min(now);
            let ahead = self.now.0.saturating_sub(saved_at.0);
            entries.iter_mut().filter(|entry| entry.at >= saved_at).for_each(|entry| entry.at.0 += ahead);
            self.now = Moment(now.0 + ahead);
            self.entries.append(&mut entries);
            self.entries.sort_by_key(|entry| entry.at);
        }
        self.record(Event::Doubt(gap));
        self.turn_began = self.now;
        this_turn.into_iter().for_each(|entry| self.record(entry.event));
    }

    /// Only the holder of the probe's lock may call this. An outdated file is worse than none.
    pub(in crate::session) fn save(&mut self, folder: &Path) {
        let mut summary = self.clone();
        summary.summarise();
        summary.entries.retain(|entry| !is_local(entry));
        self.saved = serde_json::to_vec(&Stored { now: self.now, entries: summary.entries }).unwrap_or_default();
        // Not emptied first: ext4 then starts writing the file to disk as it is closed.
        let file = File::options().write(true).create(true).truncate(false).open(folder.join(FILE));
        if file
            .and_then(|mut file| file.write_all(&self.saved).and_then(|()| file.set_len(self.saved.len() as u64)))
            .is_err()
        {
            let _ = std::fs::remove_file(folder.join(FILE));
        }
    }
}
