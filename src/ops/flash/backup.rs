//! Backups: Intel HEX files of whole blocks, taken before every erase.
//!
//! A backup is told from other HEX files by its start address record, which is
//! `0xB5`, the format version, then the 16-bit device ID. No STM32 has code there.

use std::path::{Path, PathBuf};

use super::salvage::{self, Contents};
use super::unfinished::Mark;
use super::{History, Region, archive};
use crate::base::settings::Settings;
use crate::base::{DeviceId, ErrorKind, Failure, ProbeSerial, Span};
use crate::program::image::{self, Image, Sparse};
use crate::session::{Board, ReadBack};

const MAGIC: u8 = 0xB5;
const FORMAT_VERSION: u8 = 1;

pub struct Backup {
    pub path: PathBuf,
    pub bytes: Sparse,
    /// The parts of its blocks that it lacks.
    pub unreadable: Vec<Span>,
    /// The read that it was made from, if that can stand for the blocks which are not written.
    pub sound: Option<ReadBack>,
    /// To be removed once it is known what became of flash.
    pub(super) unfinished: Mark,
}

pub fn folder(settings: &Settings, serial: &ProbeSerial) -> PathBuf {
    settings.backup_folder().join(serial.file_stem())
}

/// The format version and the device, if `image` is a backup.
pub(super) fn label(image: &Image) -> Option<(u8, DeviceId)> {
    let [MAGIC, version, high, low] = image.start_record?.to_be_bytes() else { return None };
    Some((version, DeviceId(u16::from_be_bytes([high, low]))))
}

pub(super) fn text(bytes: &Sparse, device: DeviceId) -> String {
    let [high, low] = device.0.to_be_bytes();
    image::hex::write(bytes, Some(u32::from_be_bytes([MAGIC, FORMAT_VERSION, high, low])))
}

/// Fails for a backup that is not this part's, or is from a later release.
pub fn is_backup_of(image: &Image, device: DeviceId) -> Result<bool, Failure> {
    let Some((version, taken_from)) = label(image) else { return Ok(false) };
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

/// Saves the `blocks` that changing `spans` can touch. `source` is never pruned: it may be a backup.
pub async fn take(
    target: &mut Board,
    region: &Region,
    blocks: &[Span],
    spans: &[Span],
    history: &mut History,
    source: Option<&Path>,
) -> Result<Backup, Failure> {
    let taken =
        salvage::read(target, region, blocks, spans).await.and_then(|read| save(target, region, read, history, source));
    taken.map_err(|mut failure| {
        failure.message = format!("no backup could be made, so nothing was erased: {}", failure.message);
        failure
    })
}

pub(super) fn save(
    target: &Board,
    region: &Region,
    Contents { bytes, unreadable, sound }: Contents,
    history: &mut History,
    source: Option<&Path>,
) -> Result<Backup, Failure> {
    history.observe(region, &bytes);
    let foreign = bytes.without(&history.ours()).used_units(region.part.blank(), 1);
    let folder = folder(target.settings(), target.serial());
    let stored = archive::store(&folder, &bytes, &region.part, &foreign).and_then(|it| Ok((Mark::beside(&it)?, it)));
    let (unfinished, path) = stored.map_err(|error| {
        Failure::new(ErrorKind::BackupFailed, format!("cannot write in {}: {error}", folder.display()))
            .next("Free some space there, or set STLINK_MCP_STATE_DIR to a writable folder.")
    })?;
    archive::prune(&folder, target.settings().backup_limit, source);
    target.probe.session.log().backup = Some(path.clone());
    Ok(Backup { path, bytes, unreadable, sound, unfinished })
}
