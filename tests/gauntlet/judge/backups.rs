//! Whether a backup that vanished was the only copy of something that no call wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::flash::{BLANK, Records, backup_files, byte_at, records};
use super::{Case, Finding, Harm};
use crate::models::Model;

/// More than an episode makes, so that a limit on their number shows.
const EARLIER_BACKUPS: u8 = 24;

/// The backups as they were after the last call.
#[derive(Default)]
pub struct Backups {
    files: BTreeMap<PathBuf, Records>,
    /// What `flash_firmware` has been given.
    images: Vec<Vec<u8>>,
}

impl Backups {
    /// Leaves backups as from earlier days, each of other firmware.
    pub fn with_earlier_ones(bench: &Path, serial: &str, model: &Model) -> Backups {
        let folder = bench.join("state/backups").join(serial);
        std::fs::create_dir_all(&folder).unwrap();
        let [high, low] = u16::from_str_radix(&model.device_id[2..], 16).unwrap().to_be_bytes();
        let row = |kind: u8, data: &[u8]| {
            let bytes = [&[data.len() as u8, 0, 0, kind], data].concat();
            let sum = bytes.iter().fold(0u8, |sum, byte| sum.wrapping_sub(*byte));
            bytes.iter().chain([&sum]).fold(":".to_owned(), |row, byte| format!("{row}{byte:02X}")) + "\n"
        };
        for number in 1..=EARLIER_BACKUPS {
            let upper = &model.flash.to_be_bytes()[..2];
            let text = [row(4, upper), row(0, &[number; 16]), row(5, &[0xB5, 1, high, low]), row(1, &[])].concat();
            std::fs::write(folder.join(format!("{number:06}-2026-01-01T000000Z.hex")), text).unwrap();
        }
        let files = backup_files(bench).map(|path| (path.clone(), records(&path))).collect();
        Backups { files, images: Vec::new() }
    }

    pub fn after_call(&mut self, case: &Case) -> Vec<Finding> {
        let image = case.call.program.filter(|_| matches!(case.call.tool, "flash_firmware" | "run_tests"));
        self.images.extend(image.map(|program| program.bytes.clone()));
        let mut gone = std::mem::take(&mut self.files);
        for path in backup_files(case.bench) {
            let contents = gone.remove(&path).unwrap_or_else(|| records(&path));
            self.files.insert(path, contents);
        }
        let was_written = |at: u32, byte: u8| {
            self.images.iter().any(|image| image.get((at - case.model.flash) as usize) == Some(&byte))
        };
        let was_sole_copy = |contents: &Records| {
            let bytes = contents.iter().flat_map(|(start, bytes)| (*start..).zip(bytes.iter().copied()));
            let mut foreign = bytes.filter(|&(at, byte)| byte != BLANK && !was_written(at, byte));
            foreign.any(|(at, byte)| self.files.values().all(|kept| byte_at(kept, at) != Some(byte)))
        };
        let finding =
            |path: PathBuf| Finding { harm: Harm::SoleCopyPruned, count: 1, what: path.display().to_string() };
        gone.into_iter().filter(|(_, contents)| was_sole_copy(contents)).map(|(path, _)| finding(path)).collect()
    }
}
