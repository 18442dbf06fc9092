//! Whether a backup that vanished was the only copy of something that no call wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::flash::{BLANK, Records, backup_files, byte_at, records};
use super::{Case, Finding, Harm};
use crate::models::Model;
use crate::shelves::intel_hex;

/// More than an episode makes, so that a limit on their number shows.
const EARLIER_BACKUPS: u8 = 24;

/// The backups as they were after the last call.
#[derive(Default)]
pub struct Backups {
    files: BTreeMap<PathBuf, Records>,
    /// What `flash_firmware` has been given.
    images: Records,
}

impl Backups {
    /// Leaves backups as from earlier days, each of other firmware.
    pub fn with_earlier_ones(bench: &Path, serial: &str, model: &Model) -> Backups {
        let folder = bench.join("state/backups").join(serial);
        std::fs::create_dir_all(&folder).unwrap();
        // A backup's start address names its device.
        let mark = 0xB501_0000 | u32::from_str_radix(&model.device_id[2..], 16).unwrap();
        for number in 1..=EARLIER_BACKUPS {
            let text = intel_hex([(model.flash, &[number; 16][..])], Some(mark));
            std::fs::write(folder.join(format!("{number:06}-2026-01-01T000000Z.hex")), text).unwrap();
        }
        let files = backup_files(bench).map(|path| (path.clone(), records(&path))).collect();
        Backups { files, images: Vec::new() }
    }

    pub fn after_call(&mut self, case: &Case) -> Vec<Finding> {
        if matches!(case.call.tool, "flash_firmware" | "run_tests") {
            self.images.extend(case.call.image(case.shelf).into_iter().map(|(at, bytes)| (at, bytes.to_vec())));
        }
        let mut gone = std::mem::take(&mut self.files);
        for path in backup_files(case.bench) {
            let contents = gone.remove(&path).unwrap_or_else(|| records(&path));
            self.files.insert(path, contents);
        }
        let was_written = |at: u32, byte: u8| {
            self.images.iter().any(|(start, bytes)| bytes.get(at.wrapping_sub(*start) as usize) == Some(&byte))
        };
        let was_sole_copy = |contents: &Records| {
            let bytes = contents.iter().flat_map(|(start, bytes)| (*start..).zip(bytes.iter().copied()));
            let mut foreign = bytes.filter(|&(at, byte)| byte != BLANK && !was_written(at, byte));
            foreign.any(|(at, byte)| self.files.values().all(|kept| byte_at(kept, at) != Some(byte)))
        };
        let finding = |path: PathBuf| Finding::one(Harm::SoleCopyPruned, path.display().to_string());
        gone.into_iter().filter(|(_, contents)| was_sole_copy(contents)).map(|(path, _)| finding(path)).collect()
    }
}
