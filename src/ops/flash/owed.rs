//! Neighbours that a write erased and was not seen to put back.
//!
//! They are one board's calibration or keys, so they are kept under the chip's unique ID and go back only into that
//! chip. The file has the format of a backup, so that the user can flash it where the chip cannot be known again.

use std::path::PathBuf;
use std::time::SystemTime;

use super::backup::{self, Backup};
use crate::base::{DeviceId, Span, files};
use crate::program::image::{Image, Sparse};
use crate::session::{Board, flash_io};

/// Inside the folder of all backups, which calls may always read.
const FOLDER: &str = "neighbours";

pub struct Owed {
    folder: PathBuf,
    path: PathBuf,
    device: DeviceId,
    bytes: Sparse,
}

impl Owed {
    /// What this chip is owed. To be called after the backup, which reads its ID.
    pub fn load(target: &Board) -> Self {
        let folder = target.settings().backup_folder().join(FOLDER).join(target.serial().file_stem());
        let chip = match flash_io::unique_id(target) {
            Some(id) => id.iter().map(|byte| format!("{byte:02X}")).collect(),
            // No later call has this name.
            None => format!("unknown-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()),
        };
        let device = target.part().id;
        let path = folder.join(format!("{device}-{chip}.hex"));
        Self { bytes: Image::read(&path).map(|image| image.bytes).unwrap_or_default(), folder, path, device }
    }

    pub fn bytes(&self) -> &Sparse {
        &self.bytes
    }

    /// Makes `bytes` all that is owed in `spans`.
    pub fn replace(&mut self, spans: &[Span], bytes: &Sparse) {
        let owed = self.bytes.without(spans).joined(bytes);
        if owed == self.bytes {
            return;
        }
        // An outdated file is worse than none, and the backup has the bytes too.
        if owed.is_empty() || files::write_whole(&self.path, backup::text(&owed, self.device).as_bytes()).is_err() {
            let _ = std::fs::remove_file(&self.path);
        }
        self.bytes = owed;
    }

    /// The files of this probe's chips of this type that are not known to be this one, if it lacks what they have in `spans`.
    pub fn to_others(&self, spans: &[Span], backup: &Backup, blank: u8) -> Vec<String> {
        let is_lacking = |image: Image| {
            backup::label(&image).is_some_and(|(_, device)| device == self.device)
                && !still_missing(&image.bytes.within(spans.iter().copied()), backup, blank).is_empty()
        };
        let others = files::entries(&self.folder).into_iter().filter(|path| *path != self.path);
        others.filter(|path| Image::read(path).is_ok_and(is_lacking)).map(|path| path.display().to_string()).collect()
    }
}

/// `owed`, unless it is back or something else has been written in its place.
pub fn still_missing(owed: &Sparse, backup: &Backup, blank: u8) -> Sparse {
    let found = || owed.iter().map(|(address, byte)| (byte, backup.bytes.byte(address).unwrap_or(blank)));
    let is_missing = found().all(|(byte, now)| now == byte || now == blank) && found().any(|(byte, now)| now != byte);
    if is_missing { owed.clone() } else { Sparse::default() }
}
