//! A probe's folder of backups: equal contents once, sole copies for good, and the rest up to a size.
//!
//! Each backup has a card that says which of its bytes we did not write. A backup with no card, or a damaged one,
//! counts as a sole copy.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::backup;
use super::unfinished::Mark;
use crate::base::settings::Settings;
use crate::base::{DeviceId, Span, files, hex, pattern};
use crate::devicedb::{BoardFile, Devices, Part};
use crate::program::image::{Image, Sparse};

/// Beside the folder of all backups, and laid out like it.
const CARD_FOLDER: &str = "backup-cards";
const CARD_LIMIT: u64 = 16 << 20;
/// How many sole copies are searched for a new backup's bytes. Missing one only keeps a file more.
const HOLDERS_TRIED: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
struct Card {
    part: String,
    /// Of the file. It spares reading every backup to find an equal one.
    checksum: u32,
    /// Rises with each use, as a clock can step back.
    last_use: u64,
    /// The bytes that we did not write and that are not blank.
    foreign: Vec<Span>,
    /// The name of a sole copy that has all of those.
    also_in: Option<String>,
}

/// A backup that we named. Other files are not ours to remove.
struct Entry {
    number: u64,
    path: PathBuf,
    card: Option<Card>,
}

impl Entry {
    fn at(path: PathBuf) -> Option<Self> {
        let number = name_parts(&path)?.0;
        let card = files::read(&card_path(&path), CARD_LIMIT).ok();
        Some(Self { number, card: card.and_then(|card| serde_json::from_slice(&card).ok()), path })
    }

    fn holder(&self) -> Option<PathBuf> {
        Some(self.path.with_file_name(self.card.as_ref()?.also_in.as_ref()?)).filter(|holder| holder.exists())
    }

    fn is_sole_copy(&self) -> bool {
        self.card.as_ref().is_none_or(|card| !card.foreign.is_empty() && self.holder().is_none())
    }

    /// Goes by the files themselves, as either may have changed since the card was written.
    fn can_go(&self) -> bool {
        let Some((card, text)) = self.card.as_ref().zip(text_of(&self.path)) else { return false };
        let is_held = || {
            let (device, bytes) = contents(&self.path)?;
            Some(holds(&self.holder()?, device, &bytes.within(card.foreign.iter().copied())))
        };
        crc32fast::hash(&text) == card.checksum && (card.foreign.is_empty() || is_held() == Some(true))
    }

    fn last_use(&self) -> u64 {
        self.card.as_ref().map_or(0, |card| card.last_use)
    }

    fn size(&self) -> u64 {
        self.path.metadata().map_or(0, |metadata| metadata.len())
    }
}

fn card_path(backup: &Path) -> PathBuf {
    let probe = backup.parent().unwrap_or(backup);
    let cards = probe.parent().unwrap_or(probe).with_file_name(CARD_FOLDER);
    cards.join(files::name_of(probe)).join(files::name_of(backup)).with_extension("json")
}

/// The number and the time in the name of a backup.
fn name_parts(path: &Path) -> Option<(u64, String)> {
    let name = files::name_of(path);
    let found = pattern!(r"^([0-9]{6,})-([0-9-]{10}T[0-9]{2})([0-9]{2})([0-9]{2})Z\.hex$").captures(&name)?;
    Some((found[1].parse().ok()?, format!("{}:{}:{}Z", &found[2], &found[3], &found[4])))
}

/// The least recently used first.
fn entries(folder: &Path) -> Vec<Entry> {
    let mut entries: Vec<Entry> = files::entries(folder).into_iter().filter_map(Entry::at).collect();
    entries.sort_by_key(|entry| (entry.last_use(), entry.number));
    entries
}

fn text_of(path: &Path) -> Option<Vec<u8>> {
    files::read(path, crate::program::image::FILE_LIMIT).ok()
}

fn contents(path: &Path) -> Option<(DeviceId, Sparse)> {
    let image = Image::read(path).ok()?;
    Some((backup::label(&image)?.1, image.bytes))
}

fn holds(path: &Path, device: DeviceId, wanted: &Sparse) -> bool {
    contents(path).is_some_and(|(of, bytes)| of == device && bytes.within(wanted.spans()) == *wanted)
}

/// The path of a backup of `bytes`: a new one, or an equal one that was there.
pub(super) fn store(folder: &Path, bytes: &Sparse, part: &Part, foreign: &[Span]) -> io::Result<PathBuf> {
    let text = backup::text(bytes, part.id);
    let (checksum, mut entries) = (crc32fast::hash(text.as_bytes()), entries(folder));
    let last_use = entries.last().map_or(0, Entry::last_use).saturating_add(1);
    let is_equal = |entry: &Entry| {
        entry.card.as_ref().is_none_or(|card| card.checksum == checksum)
            && entry.size() == text.len() as u64
            && text_of(&entry.path).is_some_and(|found| found == text.as_bytes())
    };
    let (path, card) = match entries.iter().position(is_equal).map(|at| entries.swap_remove(at)) {
        Some(Entry { path, card: None, .. }) => return Ok(path),
        Some(Entry { path, card: Some(card), .. }) => (path, Card { last_use, ..card }),
        None => {
            let wanted = bytes.within(foreign.iter().copied());
            let sole_copies = entries.iter().rev().filter(|entry| !wanted.is_empty() && entry.is_sole_copy());
            let holder = sole_copies.take(HOLDERS_TRIED).find(|entry| holds(&entry.path, part.id, &wanted));
            let also_in = holder.map(|entry| files::name_of(&entry.path));
            let number = entries.iter().map(|entry| entry.number).max().unwrap_or(0).saturating_add(1);
            let path = folder.join(format!("{number:06}-{}.hex", files::time_stamp()));
            files::write_whole(&path, text.as_bytes())?;
            (path, Card { part: part.name.clone(), checksum, last_use, foreign: foreign.to_vec(), also_in })
        }
    };
    files::write_whole(&card_path(&path), &serde_json::to_vec(&card)?)?;
    Ok(path)
}

/// Removes the least recently used of the backups that are no sole copy, until those take at most `limit` bytes.
pub(super) fn prune(folder: &Path, limit: u64, spared: Option<&Path>) {
    let mut entries = entries(folder);
    entries.retain(|entry| !entry.is_sole_copy());
    let mut total: u64 = entries.iter().map(Entry::size).sum();
    let spared = spared.and_then(|path| path.canonicalize().ok());
    let is_in_use = |path: &Path| path.canonicalize().ok() == spared || Mark::is_beside(path);
    for entry in entries.iter().filter(|entry| !is_in_use(&entry.path)) {
        let size = entry.size();
        if total > limit && entry.can_go() && std::fs::remove_file(&entry.path).is_ok() {
            let _ = std::fs::remove_file(card_path(&entry.path));
            total = total.saturating_sub(size);
        }
    }
}

/// One backup, as `stlink-witness backups` shows it.
#[derive(Debug)]
pub struct Listed {
    pub path: PathBuf,
    pub probe_serial: String,
    /// In RFC 3339 form.
    pub date: String,
    pub device: DeviceId,
    /// The part's name when the backup was taken, if that was recorded.
    pub part: Option<String>,
    pub ranges: Vec<Span>,
    pub kept_for_good: bool,
}

impl Listed {
    pub fn part_name(&self) -> String {
        let by_id = || Devices::new(BoardFile::default(), None).part(self.device, None).name.clone();
        self.part.clone().unwrap_or_else(by_id)
    }

    pub fn to_json(&self) -> Value {
        let range = |span: &Span| json!({"address": hex(span.start), "bytes": span.len});
        json!({
            "path": self.path.to_string_lossy(),
            "date": self.date,
            "probe_serial": self.probe_serial,
            "part": self.part_name(),
            "device_id": self.device.to_string(),
            "ranges": self.ranges.iter().map(range).collect::<Value>(),
            "kept_for_good": self.kept_for_good,
        })
    }
}

/// Every probe's backups, by name. Those that the user has renamed are among them.
pub fn list(settings: &Settings) -> Vec<Listed> {
    let listed = |path: PathBuf| {
        let (device, bytes) = contents(&path)?;
        let modified = || Some(path.metadata().ok()?.modified().ok()?.max(std::time::UNIX_EPOCH));
        let date = name_parts(&path).map(|(_, date)| date);
        let entry = Entry::at(path.clone());
        Some(Listed {
            probe_serial: files::name_of(path.parent()?),
            date: date.or_else(|| Some(humantime::format_rfc3339_seconds(modified()?).to_string()))?,
            device,
            kept_for_good: entry.as_ref().is_none_or(Entry::is_sole_copy),
            part: entry.and_then(|entry| entry.card).map(|card| card.part),
            ranges: bytes.spans().collect(),
            path,
        })
    };
    let folders = files::entries(&settings.backup_folder());
    folders.iter().flat_map(|folder| files::entries(folder)).filter_map(listed).collect()
}
