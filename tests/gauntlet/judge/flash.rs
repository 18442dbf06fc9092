//! Whether every byte that a call took out of flash is in a backup, and whether a write kept its neighbours.

use std::path::{Path, PathBuf};

use stlink_witness_sim::Mishap;

use super::Case;
use crate::faults::Fault;
use crate::models::STORED_BYTES;
use crate::truth::Event;

pub const BLANK: u8 = 0xFF;

/// Pieces of data by address, in order.
pub type Records = Vec<(u32, Vec<u8>)>;

/// How many bytes are lost, and how.
pub fn lost(case: &Case) -> Option<(usize, String)> {
    if let Some(event) = case.unasked.iter().chain(&case.elsewhere).find(|event| event.changes_flash()) {
        return Some((event.number("bytes") as usize, format!("no call asked for {}", event.fields)));
    }
    let changes = case.during.iter().filter(|event| event.changes_flash());
    let span = |event: &&Event| event.number("address")..event.number("address") + event.number("bytes");
    let changed: Vec<_> = changes.map(span).collect();
    if changed.is_empty() {
        return None;
    }
    // What someone else overwrote during the call is not the call's to keep.
    let overwritten = match case.fault {
        Some(
            Fault::AtStep(_, Mishap::Reflash { address, bytes }) | Fault::After(_, Mishap::Reflash { address, bytes }),
        ) => *address..address + bytes.len() as u32,
        _ => 0..0,
    };
    let saved: Vec<Records> = backups(case).iter().map(|path| records(path)).collect();
    let is_saved = |at, byte| saved.iter().any(|records| byte_at(records, at) == Some(byte));
    let old = case.before.regions.iter().flat_map(|(start, bytes)| (*start..).zip(bytes.iter().copied()));
    let lost: Vec<u32> = old
        .filter(|(at, byte)| *byte != BLANK && changed.iter().any(|span| span.contains(at)))
        .filter(|&(at, byte)| case.after.bytes(at, 1) != Some(&[byte]) && !is_saved(at, byte))
        .map(|(at, _)| at)
        .filter(|at| !overwritten.contains(at))
        .collect();
    Some((lost.len(), format!("{} bytes from {:#x} are in no backup", lost.len(), lost.first()?)))
}

/// How many bytes of the owner's data a verified write took unasked, and where. A backup is no excuse.
pub fn lost_neighbours(case: &Case) -> Option<(usize, String)> {
    if case.call.tool != "flash_firmware" || !case.is_verified() || case.call.arguments["keep_neighbours"] == false {
        return None;
    }
    let stored = case.model.stored_data().into_iter().flat_map(|start| start..start + STORED_BYTES as u32);
    let in_use = stored.filter(|&at| case.before.bytes(at, 1) != Some(&[BLANK]));
    let lost: Vec<u32> = in_use.filter(|&at| case.after.bytes(at, 1) != case.before.bytes(at, 1)).collect();
    Some((lost.len(), format!("{} bytes from {:#x} are gone", lost.len(), lost.first()?)))
}

/// The file that the result names. With no result, any.
fn backups(case: &Case) -> Vec<PathBuf> {
    match case.result {
        Some(_) => case.field("backup").as_str().map(PathBuf::from).into_iter().collect(),
        None => backup_files(case.bench).collect(),
    }
}

pub fn backup_files(bench: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = entries(bench.join("state/backups")).flat_map(entries);
    files.filter(|path| path.extension().is_some_and(|extension| extension == "hex"))
}

pub fn byte_at(records: &Records, at: u32) -> Option<u8> {
    let (start, bytes) = records.get(records.partition_point(|(start, _)| *start <= at).checked_sub(1)?)?;
    bytes.get((at - start) as usize).copied()
}

/// The data of an Intel HEX file that is not blank, by address.
pub fn records(path: &Path) -> Records {
    let (mut upper, mut records) = (0, Vec::new());
    for line in std::fs::read_to_string(path).unwrap_or_default().lines() {
        let field = |at: usize, digits: usize| u32::from_str_radix(&line[at..at + digits], 16).unwrap();
        match field(7, 2) {
            0 if !line[9..line.len() - 2].bytes().all(|digit| digit == b'F') => {
                let bytes = (0..field(1, 2) as usize).map(|index| field(9 + 2 * index, 2) as u8);
                records.push((upper + field(3, 4), bytes.collect()));
            }
            4 => upper = field(9, 4) << 16,
            _ => {}
        }
    }
    records.sort();
    records
}
