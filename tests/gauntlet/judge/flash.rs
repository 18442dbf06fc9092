//! Whether every byte that a call took out of flash is in a backup.

use std::path::{Path, PathBuf};

use stlink_witness_sim::Mishap;

use super::Case;
use crate::faults::Fault;
use crate::truth::Event;

const BLANK: u8 = 0xFF;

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
    let saved = backup(case).map(|path| records(&path)).unwrap_or_default();
    let saved_byte = |at: u32| {
        let (start, bytes) = saved.get(saved.partition_point(|(start, _)| *start <= at).checked_sub(1)?)?;
        bytes.get((at - start) as usize).copied()
    };
    let old = case.before.regions.iter().flat_map(|(start, bytes)| (*start..).zip(bytes.iter().copied()));
    let lost: Vec<u32> = old
        .filter(|(at, byte)| *byte != BLANK && changed.iter().any(|span| span.contains(at)))
        .filter(|&(at, byte)| case.after.bytes(at, 1) != Some(&[byte]) && saved_byte(at) != Some(byte))
        .map(|(at, _)| at)
        .filter(|at| !overwritten.contains(at))
        .collect();
    Some((lost.len(), format!("{} bytes from {:#x} are in no backup", lost.len(), lost.first()?)))
}

/// The file that the result names. With no result, the newest.
fn backup(case: &Case) -> Option<PathBuf> {
    if case.result.is_some() {
        return case.field("backup").as_str().map(PathBuf::from);
    }
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = entries(case.bench.join("state/backups")).flat_map(entries);
    files.filter(|path| path.extension().is_some_and(|extension| extension == "hex")).max()
}

/// The data of an Intel HEX file that is not blank, by address.
fn records(path: &Path) -> Vec<(u32, Vec<u8>)> {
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
