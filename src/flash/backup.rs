//! Backups: Intel HEX files of whole blocks, taken before every erase.
//!
//! A backup is told from other HEX files by its start address record, which is
//! `0xB5`, the format version, then the 16-bit device ID. No STM32 has code there.

use std::path::{Path, PathBuf};

use super::Region;
use super::unfinished::Mark;
use crate::base::{DeviceId, ErrorKind, Failure, ProbeSerial, Span, files, pattern};
use crate::effects;
use crate::image::{self, Image, Sparse};
use crate::probe::Target;
use crate::settings::Settings;

const MAGIC: u8 = 0xB5;
const FORMAT_VERSION: u8 = 1;
const KEPT_PER_PROBE: usize = 20;
const READ_TRIES: usize = 3;
/// Every flash size is a multiple of this.
const SIZE_STEP: u32 = 2 << 10;

pub struct Backup {
    pub path: PathBuf,
    pub bytes: Sparse,
    /// To be removed once it is known what became of flash.
    pub(super) unfinished: Mark,
}

pub fn folder(settings: &Settings, serial: &ProbeSerial) -> PathBuf {
    settings.backup_folder().join(serial.file_stem())
}

/// Fails for a backup that is not this part's, or is from a later release.
pub fn is_backup_of(image: &Image, device: DeviceId) -> Result<bool, Failure> {
    let Some([MAGIC, version, high, low]) = image.start_record.map(u32::to_be_bytes) else { return Ok(false) };
    let taken_from = DeviceId(u16::from_be_bytes([high, low]));
    if version != FORMAT_VERSION {
        let message = format!("this backup has format version {version}, and this release reads {FORMAT_VERSION}");
        return Err(Failure::new(ErrorKind::ImageInvalid, message).next("Update stlink-witness."));
    }
    if taken_from != device {
        let message = format!("this is a backup of device {taken_from}, and the target is device {device}");
        return Err(Failure::new(ErrorKind::ImageMisplaced, message).next("Check probe_serial and the file's name."));
    }
    Ok(true)
}

/// Saves the blocks that writing `spans` can touch. `source` is never pruned: it may be a backup.
pub async fn take(
    target: &mut Target,
    region: &Region,
    spans: &[Span],
    source: Option<&Path>,
) -> Result<Backup, Failure> {
    let not_erased = |mut failure: Failure| {
        failure.message = format!("no backup could be made, so nothing was erased: {}", failure.message);
        failure
    };
    let mut runs = Vec::new();
    for block in region.blocks(spans.iter().copied()) {
        let needed =
            spans.iter().filter(|span| span.overlaps(block)).map(|span| span.end()).max().unwrap_or(block.end());
        runs.extend(read_block(target, region, block, needed).await.map_err(not_erased)?.runs().iter().cloned());
    }
    let bytes = Sparse::from_runs(runs).unwrap_or_default();
    if let Some(span) = spans.iter().find(|span| bytes.get(**span).is_none()) {
        return Err(not_erased(Failure::new(ErrorKind::BackupFailed, format!("{span} was not read"))));
    }

    let folder = folder(target.settings(), target.serial());
    let [high, low] = region.part.id.0.to_be_bytes();
    let text = image::hex::write(&bytes, Some(u32::from_be_bytes([MAGIC, FORMAT_VERSION, high, low])));
    let stored = store(&folder, &text, source).and_then(|path| Ok((Mark::beside(&path)?, path)));
    let (unfinished, path) = stored.map_err(|error| {
        let failure = Failure::new(ErrorKind::BackupFailed, format!("cannot write in {}: {error}", folder.display()));
        not_erased(failure.next("Free some space there, or set STLINK_MCP_STATE_DIR to a writable folder."))
    })?;
    target.journal().note("backup", path.to_string_lossy());
    Ok(Backup { path, bytes, unfinished })
}

/// A read that crosses the end of flash fails whole. Where the end is unknown, it is searched for.
async fn read_block(target: &mut Target, region: &Region, block: Span, needed: u64) -> Result<Sparse, Failure> {
    let mut read = async |span: Span| read_awake(target, region, span).await;
    let unreadable = match read(block).await {
        Err(failure) if failure.kind == ErrorKind::ReadFailed && region.size.is_none() => failure,
        outcome => return outcome,
    };
    let steps = |end: u64| (end - u64::from(block.start)).div_ceil(SIZE_STEP.into()) as u32;
    let (mut readable, mut too_many) = (steps(needed) - 1, steps(block.end()));
    while readable + 1 < too_many {
        let middle = readable.midpoint(too_many);
        match read(Span::word(block.start + middle * SIZE_STEP - 4)).await {
            Ok(_) => readable = middle,
            Err(failure) if failure.kind == ErrorKind::ReadFailed => too_many = middle,
            Err(failure) => return Err(failure),
        }
    }
    if readable < steps(needed) {
        return Err(unreadable);
    }
    read(Span::new(block.start, readable * SIZE_STEP)).await
}

/// A program that runs may sleep, and flash can then read as zeros. Such a read counts only if the next agrees.
async fn read_awake(target: &mut Target, region: &Region, span: Span) -> Result<Sparse, Failure> {
    let mut earlier = None;
    for _ in 0..READ_TRIES {
        let read = target.upload(region.write_access(), vec![effects::clear(span)?]).await?;
        let is_all_zeros = || read.bytes.runs().iter().all(|run| run.bytes.iter().all(|&byte| byte == 0));
        if !read.left_its_halt || (!read.asleep && !is_all_zeros() && earlier.as_ref() == Some(&read.bytes)) {
            return Ok(read.bytes);
        }
        earlier = Some(read.bytes);
    }
    Err(Failure::new(ErrorKind::BackupFailed, format!("the core did not stay halted while {span} was read"))
        .next("Look for a watchdog that the option bytes start, or for something else that pulls NRST."))
}

fn store(folder: &Path, text: &str, spared: Option<&Path>) -> std::io::Result<PathBuf> {
    // Numbered, as a clock can step back. Files that we did not name are not ours to remove.
    let numbered = |path: PathBuf| {
        let number =
            pattern!(r"^([0-9]{6,})-[0-9T-]{17}Z\.hex$").captures(&files::name_of(&path))?[1].parse::<u64>().ok()?;
        Some((number, path))
    };
    let mut older: Vec<(u64, PathBuf)> = files::entries(folder).into_iter().filter_map(numbered).collect();
    older.sort();
    let number = older.last().map_or(1, |(number, _)| number.saturating_add(1));
    let time = files::time_stamp();
    let path = folder.join(format!("{number:06}-{time}.hex"));
    files::write_whole(&path, text.as_bytes())?;

    let spared = spared.and_then(|path| path.canonicalize().ok());
    let excess = (older.len() + 1).saturating_sub(KEPT_PER_PROBE);
    let is_needed = |old: &Path| old.canonicalize().ok() == spared || Mark::is_beside(old);
    for (_, old) in older.iter().filter(|(_, old)| !is_needed(old)).take(excess) {
        let _ = std::fs::remove_file(old);
    }
    Ok(path)
}
