//! Copies of the ELF files that we last put on a target, in the probe's folder, where other processes find them.
//!
//! The target's bytes cannot tell two builds apart that differ only in their types, and the user's own file is gone
//! with the next build.

use std::path::{Path, PathBuf};

use super::{Board, Host, dbgmcu};
use crate::base::{ProbeSerial, Topic, drafts, files};
use crate::program::image::Image;

const FOLDER: &str = "loaded";

#[derive(Debug, Clone)]
pub struct LoadedElf {
    /// The copy. That of a dump's ELF may be gone.
    pub path: PathBuf,
    pub checksum: u32,
}

/// The target now holds `image`, in place of any program that began inside it.
pub async fn keep(board: &Board, image: &Image) {
    dbgmcu::note_image(board, image);
    let (part, folder) = (board.part(), board.probe.folder().join(FOLDER));
    let own = origin_of(board, image).map(|origin| (origin, image.elf_checksum()));
    let is_covered =
        |origin: u32| image.bytes.spans().any(|span| origin.wrapping_sub(part.fold(span.start)) < span.len);
    for (_, old) in copies(&folder).filter(|(origin, old)| is_covered(*origin) && own != Some((*origin, old.checksum)))
    {
        let _ = std::fs::remove_file(old.path);
    }
    let Some(((origin, checksum), elf)) = own.zip(image.elf()) else { return };
    let path = folder.join(format!("{origin:08X}-{checksum:08X}.elf"));
    if path.exists() {
        return;
    }
    drafts::clear_abandoned(&folder);
    let elf = elf.to_vec();
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || files::write_whole(&path, &elf)).await {
        let note = format!("No copy of the ELF could be kept ({error}), so a rebuild of its types will go unnoticed.");
        board.call().remark(Topic::ElfNotKept, note);
    }
}

/// The ELF that we last loaded where `image` begins.
pub fn in_place_of(board: &Board, image: &Image) -> Option<LoadedElf> {
    let origin = origin_of(board, image)?;
    copies(&board.probe.folder().join(FOLDER)).find(|(at, _)| *at == origin).map(|(_, copy)| copy)
}

/// The ELF that we last loaded nearest below `pc`.
pub fn at(board: &Board, pc: u32) -> Option<LoadedElf> {
    let below =
        copies(&board.probe.folder().join(FOLDER)).filter(|(origin, _)| *origin <= board.identity.part.fold(pc));
    below.max_by_key(|(origin, _)| *origin).map(|(_, copy)| copy)
}

fn origin_of(board: &Board, image: &Image) -> Option<u32> {
    image.bytes.spans().map(|span| board.identity.part.fold(span.start)).min()
}

/// The ELF that a dump names by its checksum.
pub fn of_dump(host: &Host, probe_serial: &str, checksum: u32) -> LoadedElf {
    let folder = host.folder_of(&ProbeSerial::as_listed(probe_serial));
    with_checksum(&folder, checksum).unwrap_or(LoadedElf { path: folder.join(FOLDER).join("replaced.elf"), checksum })
}

pub(super) fn with_checksum(probe_folder: &Path, checksum: u32) -> Option<LoadedElf> {
    copies(&probe_folder.join(FOLDER)).map(|(_, copy)| copy).find(|copy| copy.checksum == checksum)
}

pub(super) fn is_copy(probe_folder: &Path, path: &Path) -> bool {
    path.starts_with(probe_folder.join(FOLDER))
}

/// Each with the address where its image begins.
fn copies(folder: &Path) -> impl Iterator<Item = (u32, LoadedElf)> + use<> {
    files::entries(folder).into_iter().filter_map(|path| {
        let name = files::name_of(&path);
        let (origin, checksum) = name.strip_suffix(".elf")?.split_once('-')?;
        let number = |digits| u32::from_str_radix(digits, 16).ok();
        Some((number(origin)?, LoadedElf { path, checksum: number(checksum)? }))
    })
}
